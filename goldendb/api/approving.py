"""The rules of what may be approved."""

import getpass
import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext

from goldendb.api.names import new_names
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.run import Approval, ApprovalKind, Run, short
from goldendb.project import Project
from goldendb.runner.baselines import Baselines, Decision, baselines_for, goldens_folder
from goldendb.store import Store, approvals, deciding
from goldendb.store.rename import case_paths, rename

SCOPES = ("target", "backend", "any")  # what a golden serves

_WITHOUT_OUTPUTS = {"skip", "error", "crash", "timeout"}


def approver(project: Project) -> str:
    name, email = project.git("config", "user.name"), project.git("config", "user.email")
    if name:
        return f"{name} <{email}>" if email else name
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


def has_outputs(run: Run) -> bool:
    return not any(f.verdict in _WITHOUT_OUTPUTS and f.check != "database" for f in run.findings)


def golden_ids(store: Store, project: Project, cases: Iterable[tuple[str, str]]) -> set[str]:
    """The runs that are the goldens of these cases, each given with a target."""
    baselines = baselines_for(store, project)
    firsts = (_first(_decisions(baselines, *case), "output") for case in set(cases))
    return {decision.run for decision in firsts if decision}


def undecided(store: Store, runs: Sequence[Run], project: Project) -> list[Run]:
    """Those that no standing approval names."""
    if project.settings.goldens:
        baselines = baselines_for(store, project)
        decided = {d.run for run in runs for d in _decisions(baselines, run.name, run.device.target)}
    else:
        decided = approvals.approved_among(store, [run.id for run in runs])
    return [run for run in runs if run.id not in decided]


def approve(
    store: Store, project: Project, runs: Sequence[Run], why: str, force: bool, scope: str = "target"
) -> list[Approval]:
    """All of them or none."""
    decisions = planned(store, project, runs, force, scope)
    return deciding.decide(store, goldens_folder(project), decisions, approver(project), why)


def planned(
    store: Store, project: Project, runs: Sequence[Run], force: bool, scope: str = "target"
) -> list[tuple[Run, ApprovalKind, str]]:
    """Each run with its kind of approval and what that serves. One that is already the golden is left out."""
    if scope not in SCOPES:
        raise UsageError(f"there is no scope {scope!r}. Choose from: {', '.join(SCOPES)}")
    baselines = baselines_for(store, project)
    chosen: dict[tuple[str, str], Run] = {}
    news: list[tuple[Run, ApprovalKind, str]] = []
    for run in _last_tries(runs):
        _check(run, force)
        *narrower, served = approvals.scopes_of(run.device.target)[: SCOPES.index(scope) + 1]
        _claim(chosen, run, served)
        kind = _kind(run) if scope == "target" else "output"
        decisions = _decisions(baselines, run.name, run.device.target)
        # What is more exact would go on deciding for the run's own target, so it moves too.
        targets = [served, *(target for target in narrower if any(d.scope == target for d in decisions))]
        news += [(run, kind, t) for t in targets if not _stands(baselines, decisions, run, kind, t)]
    return news


def reject(store: Store, project: Project, runs: Sequence[Run], why: str) -> list[Approval]:
    """Records each run's exact outputs as a known failure."""
    baselines = baselines_for(store, project)
    chosen: dict[tuple[str, str], Run] = {}
    news: list[tuple[Run, ApprovalKind, str]] = []
    for run in _last_tries(runs):
        if not has_outputs(run):
            raise UsageError(
                f"{short(run.id)} ({run.name}) has no outputs to recognize: its verdict is {run.verdict}. "
                'Declare it in its case file, with xfail = "why"'
            )
        decisions = baselines.decisions(run.name, run.device.target)
        latest = _first(decisions, "output", "known-failure")
        if run.verdict in ("pass", "xpass") or (latest and (latest.kind, latest.run) == ("output", run.id)):
            raise UsageError(
                f"{short(run.id)} ({run.name}) matches its golden. If that is wrong, `undo` its approval"
            )
        _claim(chosen, run, run.device.target)
        if not _stands(baselines, decisions, run, "known-failure", run.device.target):
            news.append((run, "known-failure", run.device.target))
    return deciding.decide(store, goldens_folder(project), news, approver(project), why)


def undo(store: Store, project: Project, why: str) -> list[Approval]:
    """Takes back the latest command's approvals that still stand."""
    folder = goldens_folder(project)
    if entries := deciding.undo_latest(store, folder, approver(project), why):
        return entries
    hint = ". One that was made with another database is taken back with git" if folder else ""
    raise UsageError(f"there is no approval to undo{hint}")


def move(store: Store, project: Project, old: str, new: str) -> dict[str, str]:
    """Gives the cases of a file or folder, or one case, other names. Returns the new by the old."""
    folder = goldens_folder(project)
    with folder.locked() if folder else nullcontext():
        records = [record for _, record in folder.records()] if folder else []
        moves = new_names(project.root, case_paths(store) | {r.case: r.file for r in records}, old, new)
        moving = [record for record in records if record.case in moves]
        if folder:
            taken = [r.case for r in moving if not folder.can_move(r, *moves[r.case])]
        else:
            with store.reading() as connection:
                standing = {(entry.name, entry.target) for entry in approvals.all_standing(connection)}
            taken = [
                name for name, target in standing if name in moves and (moves[name][0], target) in standing
            ]
        if taken:
            raise UsageError(
                f"{moves[min(taken)][0]} has a golden of its own, so nothing was moved. "
                "To replace that, `undo` its approval first"
            )
        rename(store, [(name, *heir) for name, heir in moves.items()], approver(project))
        for record in moving:
            assert folder
            folder.move(record, *moves[record.case])
    return {name: heir for name, (heir, _) in moves.items()}


def _check(run: Run, force: bool) -> None:
    if not has_outputs(run):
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


def _last_tries(runs: Sequence[Run]) -> list[Run]:
    """A batch has two runs of a case on one target where a test was retried."""
    last = {(r.batch, r.name, r.device.target): r.id for r in sorted(runs, key=lambda run: run.finished_at)}
    wanted = set(last.values())
    return list({run.id: run for run in runs if run.id in wanted}.values())


def _claim(chosen: dict[tuple[str, str], Run], run: Run, target: str) -> None:
    if (rival := chosen.setdefault((run.name, target), run)).id != run.id:
        raise UsageError(f"{short(rival.id)} and {short(run.id)} are both runs of {run.name}. Choose one")


def _decisions(baselines: Baselines, name: str, target: str) -> list[Decision]:
    """A damaged record decides nothing, and a new approval replaces it."""
    try:
        return baselines.decisions(name, target)
    except Damaged:
        return []


def _first(decisions: Iterable[Decision], *kinds: str) -> Decision | None:
    return next((decision for decision in decisions if decision.kind in kinds), None)


def _stands(
    baselines: Baselines, decisions: Sequence[Decision], run: Run, kind: ApprovalKind, target: str
) -> bool:
    rivals = ("output", "speed" if kind == "speed" else "known-failure")
    if _first((d for d in decisions if d.scope == target), *rivals) != (kind, run.id, target):
        return False
    try:
        baselines.lookup(run.name, run.device.target)
    except Damaged:  # approving it again writes it again
        return False
    return True
