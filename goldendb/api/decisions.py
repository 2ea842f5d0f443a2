"""Approves and rejects runs: by their ids, or as what a batch has left waiting."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from goldendb.api.session import Session
from goldendb.goldens.cautions import cautions as find_cautions
from goldendb.goldens.rules import doubt_of_test as doubt_of_test
from goldendb.goldens.rules import last_tries as last_tries
from goldendb.goldens.rules import obstacle, plan_approvals, plan_rejections
from goldendb.model.errors import UsageError
from goldendb.model.hints import command
from goldendb.model.outcome import OF_FAILED_TEST
from goldendb.model.run import Approval, Batch, Run, short
from goldendb.store import approvals
from goldendb.store.journal import Choice
from goldendb.triage.groups import triage


@dataclass(frozen=True)
class Selection:
    """The runs that a decision is about."""

    runs: Sequence[Run]
    batch: Batch | None = None  # if they were chosen as a part of it, and not one by one


@dataclass
class Decided:
    choices: Sequence[Choice] = ()
    entries: Sequence[Approval] = ()  # none after a dry run
    left_out: list[tuple[Run, str]] = field(default_factory=list)  # each with the reason
    cautions: list[str] = field(default_factory=list)  # about goldens that test little


def by_ids(session: Session, ids: Sequence[str]) -> Selection:
    return Selection([session.run(prefix) for prefix in ids])


def waiting_runs(session: Session, batch_id: str | None, only_new: bool) -> Selection:
    """Of each case, only the batch's last run counts."""

    def is_wanted(run: Run) -> bool:
        is_new = any(finding.verdict == "new" for finding in run.findings) and run.verdict not in (
            "xfail",
            "diff",
        )
        is_failing = run.verdict in ("fail", "flaky")  # it is left out, but not in silence
        return is_new or ((run.is_pending or is_failing) and not only_new)

    batch = batch_to_decide(session, batch_id)
    return Selection(list(filter(is_wanted, last_tries(session.runs_of(batch.id)))), batch)


def group_runs(session: Session, batch_id: str | None, numbers: Sequence[int]) -> Selection:
    found = triage(session.goldens, batch_to_decide(session, batch_id).id)
    groups = [found.group(number) for number in dict.fromkeys(numbers)]
    for group in groups:
        if not (first := group.members[0].run).gave_outputs:
            raise UsageError(
                f"group {group.number} has no outputs to approve or reject: its verdict is "
                f"{group.verdict}. See: {command('explain ' + short(first.id))}"
            )
    last = {run.id for run in last_tries(found.status.runs)}
    return Selection(
        [m.run for group in groups for m in group.waiting if m.run.id in last], found.status.batch
    )


def batch_to_decide(session: Session, batch_id: str | None) -> Batch:
    """The latest batch, unless one is named. The database serves every branch, so the latest may be another's."""
    batch = session.batch(batch_id)
    if batch_id not in (None, "latest"):
        return batch
    here = session.project.new_batch("")
    if (there := _place(batch)) and there != _place(here):
        raise UsageError(
            f"the latest batch ran {there}, and {session.project.git_problem or 'this checkout is not there'}. "
            "Run the cases again, "
            f"or name that batch: --batch {short(batch.id)}"
        )
    if (session.store.is_shared and batch.host != here.host) or session.is_from_other_checkout(batch):
        raise UsageError(
            f"the latest batch of this shared database, {short(batch.id)}, ran on {batch.host} in another checkout. "
            "Name yours with --batch, or run the cases again"
        )
    return batch


def approve(
    session: Session,
    selection: Selection,
    why: str,
    force: bool = False,
    scope: str = "target",
    dry_run: bool = False,
) -> Decided:
    """Makes the runs their cases' baselines, in one decision."""
    goldens, decided = session.goldens, Decided()

    def plan() -> Sequence[Choice]:
        runs = _undecided(session, selection, decided, sound_only=not force)
        decided.choices = plan_approvals(goldens, runs, force, scope)
        return decided.choices

    if dry_run:
        plan()
    else:
        decided.entries = goldens.commit("approve", plan, why)
    decided.cautions = cautions(
        session, list({c.run.id: c.run for c in decided.choices if c.kind == "output"}.values())
    )
    return decided


def reject(session: Session, selection: Selection, why: str) -> Decided:
    """Records each run's exact outputs as a known failure, in one decision."""
    goldens, decided = session.goldens, Decided()

    def plan() -> Sequence[Choice]:
        decided.choices = plan_rejections(goldens, _undecided(session, selection, decided, sound_only=False))
        return decided.choices

    decided.entries = goldens.commit("reject", plan, why)
    return decided


def cautions(session: Session, runs: Sequence[Run]) -> list[str]:
    slower = (
        f"{run.name}: it is also {run.speed}" for run in runs if run.speed and run.speed.verdict == "slower"
    )
    doubted = (f"{run.name}: {OF_FAILED_TEST.message}" for run in runs if OF_FAILED_TEST in run.findings)
    return [*find_cautions(session.store, runs), *slower, *doubted]


def log(session: Session, case: str | None, limit: int) -> list[tuple[Approval, str]]:
    return approvals.log(session.store, session.require_cases(case) if case else None, limit)


def _undecided(session: Session, selection: Selection, decided: Decided, sound_only: bool) -> Sequence[Run]:
    """A run that was named is always taken. Of a batch's, those that are left out are noted in `decided`."""
    if (batch := selection.batch) is None:
        return selection.runs
    goldens, taken, decided.left_out = session.goldens, [], []
    for run in selection.runs:
        if (state := goldens.state(run, batch.is_against)) in ("approved", "rejected"):
            continue
        if sound_only and run.failed_checks:
            decided.left_out.append((run, "it failed a check. To approve it anyway, give its id and --force"))
        elif reason := obstacle(goldens, run, batch, state):
            decided.left_out.append((run, reason))
        else:
            taken.append(run)
    return taken


def _place(batch: Batch) -> str | None:
    if batch.git_branch:
        return f"on the branch {batch.git_branch}"
    return f"at the commit {short(batch.git_commit)}" if batch.git_commit else None
