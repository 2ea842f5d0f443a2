"""The rules of what may be approved."""

import getpass
import os
from collections.abc import Sequence

from goldendb.model.errors import UsageError
from goldendb.model.run import Approval, ApprovalKind, Run, short
from goldendb.runner.project import Project
from goldendb.store import Store, approvals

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


def undecided(store: Store, runs: Sequence[Run]) -> list[Run]:
    """Those that no standing approval names."""
    decided = approvals.approved_among(store, [run.id for run in runs])
    return [run for run in runs if run.id not in decided]


def approve(store: Store, project: Project, runs: Sequence[Run], why: str, force: bool) -> list[Approval]:
    """All of them or none. A run that is already the golden adds no entry."""
    chosen: dict[tuple[str, str], Run] = {}
    for run in runs:
        _check(run, force)
        if (rival := chosen.setdefault((run.name, run.device.target), run)).id != run.id:
            raise UsageError(
                f"{short(rival.id)} and {short(run.id)} are both runs of {run.name}. Approve one"
            )
    decisions = [(run, _kind(run)) for run in chosen.values()]
    news = [(run, kind) for run, kind in decisions if not _stands(store, run, kind)]
    return approvals.append(store, news, approver(project), why)


def reject(store: Store, project: Project, runs: Sequence[Run], why: str) -> list[Approval]:
    """Records each run's exact outputs as a known failure."""
    for run in runs:
        if not has_outputs(run):
            raise UsageError(
                f"{short(run.id)} ({run.name}) has no outputs to recognize: its verdict is {run.verdict}. "
                'Declare it in its case file, with xfail = "why"'
            )
        if run.verdict in ("pass", "xpass") or _stands(store, run, "output"):
            raise UsageError(
                f"{short(run.id)} ({run.name}) matches its golden. If that is wrong, `undo` its approval"
            )
    news: list[tuple[Run, ApprovalKind]] = [
        (r, "known-failure") for r in runs if not _stands(store, r, "known-failure")
    ]
    return approvals.append(store, news, approver(project), why)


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


def _stands(store: Store, run: Run, kind: ApprovalKind) -> bool:
    entries = approvals.standing(store, run.name, run.device.target)
    rivals = ("output", "speed" if kind == "speed" else "known-failure")
    return next(((e.run, e.kind) for e in entries if e.kind in rivals), None) == (run.id, kind)
