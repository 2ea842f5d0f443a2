"""The rules of what may be approved or rejected."""

from collections.abc import Sequence

from goldendb.goldens.base import Goldens, State
from goldendb.goldens.baselines import Baseline
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.hints import command, override, takes_overrides
from goldendb.model.outcome import COLLECTED, OF_FAILED_TEST, OF_XFAIL_TEST
from goldendb.model.run import Batch, Run, short
from goldendb.model.targets import Target
from goldendb.store.journal import Choice

SCOPES = ("target", "backend", "any")  # what a golden serves


def last_tries(runs: Sequence[Run]) -> list[Run]:
    """Keeps the last run of each case and target in a batch, which has several if a test was retried."""
    last = {(r.batch, r.name, r.device.target): r.id for r in sorted(runs, key=lambda run: run.finished_at)}
    wanted = set(last.values())
    return list({run.id: run for run in runs if run.id in wanted}.values())


def doubt_of_test(run: Run) -> str | None:
    """What its pytest test has against it. A new result may fail a test just by being new, as in `assert result`."""
    if OF_XFAIL_TEST in run.findings:
        return "its test is marked xfail, so its result is known to be wrong"
    return OF_FAILED_TEST.message if OF_FAILED_TEST in run.findings and run.verdict != "new" else None


def obstacle(goldens: Goldens, run: Run, batch: Batch, state: State) -> str | None:
    """Why a waiting run is not to be decided along with others, but only by its id."""
    if COLLECTED in run.findings:
        return "`gc` has dropped its outputs. Run it again"
    if doubt := doubt_of_test(run):
        return f"{doubt}. To approve or reject it, give its id"
    if batch.command == "bisect":
        return "it was run by `bisect`. To approve or reject it, give its id"
    if batch.is_against and goldens.may_have_golden(run):
        what, flag = ("a revision", "--against") if batch.against else ("a toolchain", "--against-toolchain")
        return f"it was compared with {what}, and not with its golden. Run it again without {flag}"
    if state == "outdated":
        return "its golden has changed since it ran. Run it again"
    return None


def plan_approvals(goldens: Goldens, runs: Sequence[Run], force: bool, scope: str = "target") -> list[Choice]:
    """Returns the approvals to record for these runs. A run that is already the golden is left out."""
    if scope not in SCOPES:
        raise UsageError(f"there is no scope {scope!r}. Choose from: {', '.join(SCOPES)}")
    chosen: dict[tuple[str, str], Run] = {}
    choices = []
    for run in last_tries(runs):
        _check(run, force)
        *narrower, served = Target.parse(run.device.target).scopes[: SCOPES.index(scope) + 1]
        _claim(chosen, run, served)
        if _is_about_speed(run, _golden(goldens, run), narrower):
            wanted = [Choice(run, "speed", run.device.target)]
        else:
            # What is more exact would go on deciding for the run's own target, so it moves too.
            exact = [scope for scope in narrower if _entries(goldens, run, scope) != []]
            wanted = [Choice(run, "output", scope) for scope in (served, *exact)]
        choices += [choice for choice in wanted if not _stands(goldens, choice)]
    return choices


def plan_rejections(goldens: Goldens, runs: Sequence[Run]) -> list[Choice]:
    chosen: dict[tuple[str, str], Run] = {}
    choices = []
    for run in last_tries(runs):
        if not run.gave_outputs:
            # A case file's own xfail does not cover a compile error.
            is_declarable = not takes_overrides(run.path) and not (run.build and run.build.failure)
            remedy = (
                'add xfail = "why" to its case file' if is_declarable else override(run.name, 'xfail = "why"')
            )
            raise UsageError(
                f"{short(run.id)} ({run.name}) has no outputs to record as a known failure: its verdict "
                f"is {run.verdict}. To mark it as an expected failure, {remedy}"
            )
        golden = _golden(goldens, run)
        if run.verdict in ("pass", "xpass") or (golden and golden.run == run.id):
            raise UsageError(
                f"{short(run.id)} ({run.name}) matches its golden. If that is wrong, `undo` its approval"
            )
        _claim(chosen, run, run.device.target)
        if not _stands(goldens, choice := Choice(run, "known-failure", run.device.target)):
            choices.append(choice)
    return choices


def _check(run: Run, force: bool) -> None:
    if not run.gave_outputs:
        raise UsageError(
            f"{short(run.id)} ({run.name}) has no outputs to approve: its verdict is {run.verdict}"
        )
    if run.failed_checks and not force:
        raise UsageError(
            f"{short(run.id)} ({run.name}) failed a check: "
            f"{run.failed_checks[0].message}\nTo approve it anyway: "
            + command(f"approve {short(run.id)} --force")
        )


def _is_about_speed(run: Run, golden: Baseline | None, narrower: Sequence[str]) -> bool:
    """A change of speed leaves the golden where it is, so that drift within tolerance cannot add up.

    That needs the golden that the run passed against to stand still, and for a scope that is wide enough.
    """
    has_changed = run.verdict == "pass" and run.speed is not None and run.speed.verdict != "same"
    return has_changed and golden is not None and golden.run == run.golden and golden.scope not in narrower


def _claim(chosen: dict[tuple[str, str], Run], run: Run, scope: str) -> None:
    if (rival := chosen.setdefault((run.name, scope), run)).id != run.id:
        raise UsageError(f"{short(rival.id)} and {short(run.id)} are both runs of {run.name}. Choose one")


def _golden(goldens: Goldens, run: Run) -> Baseline | None:
    try:
        return goldens.lookup(run).golden
    except Damaged:
        return None


def _entries(goldens: Goldens, run: Run, scope: str) -> list[Baseline] | None:
    """Returns the case's approvals in this scope, or None for a damaged record, which a new approval replaces."""
    try:
        return goldens.relatives.entries_for(run, scope)
    except Damaged:
        return None


def _stands(goldens: Goldens, choice: Choice) -> bool:
    rivals = ("output", "speed" if choice.kind == "speed" else "known-failure")
    first = next((e for e in _entries(goldens, choice.run, choice.scope) or () if e.kind in rivals), None)
    if first is None or (first.kind, first.run) != (choice.kind, choice.run.id):
        return False
    try:
        first.outputs()
    except Damaged:  # approving it again writes it again
        return False
    return True
