"""Which runs a decision is about, and what to know before making it."""

from collections.abc import Iterator, Sequence

from goldendb.api.approving import has_outputs, undecided
from goldendb.compare.kinds import is_all_zero
from goldendb.compare.outputs import compare
from goldendb.model.blob import Blob
from goldendb.model.errors import UsageError
from goldendb.model.outcome import Output
from goldendb.model.run import Run, short
from goldendb.model.tolerance import EXACT
from goldendb.report.groups import require_batch, triage
from goldendb.runner.project import Project
from goldendb.store import Store
from goldendb.store.runs import load_batch_runs, load_run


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


def cautions(store: Store, run: Run) -> Iterator[str]:
    """The outputs that, as goldens, would not notice a kernel that wrote only zeros."""
    whole = run if run.case else load_run(store, run.id)
    if not whole.case:
        return
    for output in (output for output in whole.outputs or () if output.data.size):
        tolerance = whole.case.buffer(output.name).tolerance
        if is_all_zero(output):
            yield f"{output.name} is all zero"
        elif tolerance != EXACT:
            zeros = Output(output.name, output.dtype, output.shape, Blob(bytes(output.data.size)))
            if not compare(output, zeros, tolerance, by_writes=False):
                yield f"zeros would pass for {output.name}, within its tolerance ({tolerance})"
