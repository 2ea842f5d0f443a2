"""Which runs a decision is about, and what to know before making it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from goldendb.api.approving import has_outputs, undecided
from goldendb.compare.outputs import columns, is_all_zero
from goldendb.model.blob import Blob
from goldendb.model.case import Case
from goldendb.model.errors import UsageError
from goldendb.model.outcome import Output
from goldendb.model.run import Run, short
from goldendb.model.tolerance import EXACT, Tolerance
from goldendb.project import Project
from goldendb.store import Store, history
from goldendb.store.runs import load_batch_runs
from goldendb.triage.groups import require_batch, triage


def pending_runs(store: Store, project: Project, batch_id: str | None, only_new: bool) -> list[Run]:
    def is_wanted(run: Run) -> bool:
        is_new = any(finding.verdict == "new" for finding in run.findings) and run.verdict != "xfail"
        return is_new or (run.is_pending and not only_new)

    runs = load_batch_runs(store, require_batch(store, batch_id).id)
    return undecided(store, list(filter(is_wanted, runs)), project)


def group_runs(store: Store, project: Project, batch_id: str | None, numbers: Sequence[int]) -> list[Run]:
    """The waiting runs of these groups of `triage`."""
    found = triage(store, batch_id)
    groups = [found.group(number) for number in dict.fromkeys(numbers)]
    for group in groups:
        if not has_outputs(first := group.members[0].run):
            raise UsageError(
                f"group {group.number} has no outputs to decide on: its verdict is {group.verdict}. "
                f"See: goldendb explain {short(first.id)}"
            )
    return undecided(store, [member.run for group in groups for member in group.members], project)


def cautions(store: Store, runs: Sequence[Run]) -> Iterator[tuple[Run, str]]:
    """The outputs that, as goldens, would not notice a kernel that wrote only zeros."""
    documents = history.case_and_outputs(store, [run.id for run in runs])
    for run in (run for run in runs if run.id in documents):
        case_digest, outputs_digest = documents[run.id]
        case = store.load(case_digest, Case)
        for output in store.load(outputs_digest, tuple[Output, ...]):
            if caution := _caution(output, case.buffer(output.name).tolerance):
                yield run, caution


def _caution(output: Output, tolerance: Tolerance) -> str | None:
    if not output.data.size:
        return None
    output = replace(output, data=Blob(output.data.data))  # read once
    if is_all_zero(output):
        return f"{output.name} is all zero"
    if tolerance == EXACT:
        return None
    fields = columns(output, replace(output, data=Blob(bytes(output.data.size))), by_writes=False)
    if any(next(field.differing(tolerance), None) is not None for field in fields):
        return None
    return f"zeros would pass for {output.name}, within its tolerance ({tolerance})"
