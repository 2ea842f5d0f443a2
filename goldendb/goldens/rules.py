"""The rules of what may be approved or rejected."""

from collections.abc import Sequence

from goldendb.goldens.base import Goldens, State
from goldendb.goldens.baselines import Baseline, Standing
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.outcome import COLLECTED, OF_XFAIL_TEST
from goldendb.model.run import ApprovalKind, Batch, Run, short
from goldendb.model.targets import Target
from goldendb.store.journal import Choice

SCOPES = ("target", "backend", "any")  # what a golden serves


def last_tries(runs: Sequence[Run]) -> list[Run]:
    """A batch has several runs of a case on one target where a test was retried."""
    last = {(r.batch, r.name, r.device.target): r.id for r in sorted(runs, key=lambda run: run.finished_at)}
    wanted = set(last.values())
    return list({run.id: run for run in runs if run.id in wanted}.values())


def obstacle(goldens: Goldens, run: Run, batch: Batch, state: State) -> str | None:
    """Why a waiting run is not to be decided along with others, but only by its id."""
    if COLLECTED in run.findings:
        return "`gc` has dropped its outputs. Run it again"
    if OF_XFAIL_TEST in run.findings:
        return "its test is marked xfail, so its result is known to be wrong. Name it to decide on it"
    if batch.against and goldens.may_have_golden(run):
        return "it was compared with a revision, and not with its golden. Run it again without --against"
    if state == "outdated":
        return "its golden has changed since it ran. Run it again"
    return None


def plan_approvals(goldens: Goldens, runs: Sequence[Run], force: bool, scope: str = "target") -> list[Choice]:
    """A run that is the golden already is left out."""
    if scope not in SCOPES:
        raise UsageError(f"there is no scope {scope!r}. Choose from: {', '.join(SCOPES)}")
    chosen: dict[tuple[str, str], Run] = {}
    choices = []
    for run in last_tries(runs):
        _check(run, force)
        *narrower, served = Target.parse(run.device.target).scopes[: SCOPES.index(scope) + 1]
        _claim(chosen, run, served)
        entries = _entries(goldens, run)
        kind = _kind(run) if scope == "target" else "output"
        # What is more exact would go on deciding for the run's own target, so it moves too.
        scopes = [served, *(exact for exact in narrower if any(entry.scope == exact for entry in entries))]
        choices += [choice for s in scopes if not _stands(entries, choice := Choice(run, kind, s))]
    return choices


def plan_rejections(goldens: Goldens, runs: Sequence[Run]) -> list[Choice]:
    chosen: dict[tuple[str, str], Run] = {}
    choices = []
    for run in last_tries(runs):
        if not run.gave_outputs:
            raise UsageError(
                f"{short(run.id)} ({run.name}) has no outputs to recognize: its verdict is {run.verdict}. "
                'Declare it in its case file, with xfail = "why"'
            )
        entries = _entries(goldens, run)
        golden = Standing.of(entries).golden
        if run.verdict in ("pass", "xpass") or (golden and golden.run == run.id):
            raise UsageError(
                f"{short(run.id)} ({run.name}) matches its golden. If that is wrong, `undo` its approval"
            )
        _claim(chosen, run, run.device.target)
        if not _stands(entries, choice := Choice(run, "known-failure", run.device.target)):
            choices.append(choice)
    return choices


def _check(run: Run, force: bool) -> None:
    if not run.gave_outputs:
        raise UsageError(
            f"{short(run.id)} ({run.name}) has no outputs to approve: its verdict is {run.verdict}"
        )
    if run.failed_checks and not force:
        raise UsageError(
            f"{short(run.id)} ({run.name}) failed a check: {run.failed_checks[0].message}\n"
            f"To approve it all the same: goldendb approve {short(run.id)} --force"
        )


def _kind(run: Run) -> ApprovalKind:
    """A change of speed leaves the golden where it is, so that drift within tolerance cannot add up."""
    is_about_speed = run.verdict == "pass" and run.speed is not None and run.speed.verdict != "same"
    return "speed" if is_about_speed else "output"


def _claim(chosen: dict[tuple[str, str], Run], run: Run, scope: str) -> None:
    if (rival := chosen.setdefault((run.name, scope), run)).id != run.id:
        raise UsageError(f"{short(rival.id)} and {short(run.id)} are both runs of {run.name}. Choose one")


def _entries(goldens: Goldens, run: Run) -> list[Baseline]:
    """A damaged record decides nothing, and a new approval replaces it."""
    try:
        return goldens.entries(run.name, Target.parse(run.device.target).scopes)
    except Damaged:
        return []


def _stands(entries: Sequence[Baseline], choice: Choice) -> bool:
    rivals = ("output", "speed" if choice.kind == "speed" else "known-failure")
    first = next((entry for entry in entries if entry.scope == choice.scope and entry.kind in rivals), None)
    if first is None or (first.kind, first.run) != (choice.kind, choice.run.id):
        return False
    try:
        first.outputs()
    except Damaged:  # approving it again writes it again
        return False
    return True
