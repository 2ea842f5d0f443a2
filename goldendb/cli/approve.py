"""The commands that move goldens, and their log."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from goldendb.cli.common import db_option, opened, say
from goldendb.model.errors import UsageError
from goldendb.report.text import counted, moment, safe, table

if TYPE_CHECKING:
    from goldendb.model.run import Approval, Run
    from goldendb.store import Store

_KINDS = {"output": "golden", "speed": "speed baseline", "known-failure": "known failure"}

message_option = click.option(
    "-m", "--message", "why", default="", metavar="WHY", help="The reason, for the log."
)


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--new", is_flag=True, help="The latest batch's runs that have no golden.")
@click.option(
    "--all", "everything", is_flag=True, help="Those, and all that differ, are stale or got slower."
)
@click.option("--force", is_flag=True, help="Approve a named run although it is flaky or failed a check.")
@message_option
@db_option
def approve(ids: tuple[str, ...], new: bool, everything: bool, force: bool, why: str, db: str | None) -> None:
    """Make runs the goldens of their cases."""
    from goldendb.api import approving
    from goldendb.store.runs import load_run

    if bool(ids) == (new or everything):
        raise click.UsageError("Name runs by their ids, or else give --new or --all.")
    if force and not ids:
        raise click.UsageError("--force needs the ids of the runs.")
    with opened(db) as (store, project):
        chosen = [load_run(store, prefix) for prefix in ids] or _pending(store, only_new=not everything)
        entries = approving.approve(store, project, chosen, why, force)
    say(entry_lines("approved", entries))
    if entries:
        click.echo(f"Approved {counted(len(entries), 'run')}. To take that back: goldendb undo")
    else:
        click.echo(
            "Nothing to approve: " + ("that is the golden already." if ids else "no such run is waiting.")
        )


def _pending(store: "Store", only_new: bool) -> "list[Run]":
    from goldendb.api.approving import undecided
    from goldendb.model.run import short
    from goldendb.store.runs import load_batch, load_batch_runs

    batch = load_batch(store)
    if batch is None:
        raise UsageError("nothing has run yet. Start with: goldendb run PATH")
    chosen = []
    for run in undecided(store, load_batch_runs(store, batch.id)):
        is_new = any(finding.verdict == "new" for finding in run.findings) and run.verdict != "xfail"
        if not (is_new or (run.is_pending and not only_new)):
            continue
        if run.failed_checks:
            click.echo(
                f"left out {short(run.id)}  {safe(run.name)}: it failed a check, so it needs its id and --force"
            )
        else:
            chosen.append(run)
    return chosen


def entry_lines(verb: str, entries: "Sequence[Approval]") -> list[str]:
    from goldendb.model.run import short

    return [safe(f"{verb} {short(e.run)}  {e.name}  ({_KINDS[e.kind]} on {e.target})") for e in entries]


@click.command()
@message_option
@db_option
def undo(why: str, db: str | None) -> None:
    """Take back the latest approval. Repeat to go further back."""
    from goldendb.api.approving import approver
    from goldendb.store.approvals import undo_latest

    with opened(db) as (store, project):
        entries = undo_latest(store, approver(project), why)
    if not entries:
        raise UsageError("there is no approval to undo")
    say(entry_lines("took back", entries))


@click.command()
@click.argument("case", required=False)
@click.option("-n", "limit", type=click.IntRange(1), default=50, show_default=True, help="How many entries.")
@db_option
def log(case: str | None, limit: int, db: str | None) -> None:
    """List the approvals, newest first: who, when and why."""
    from goldendb.api.database import require_cases
    from goldendb.model.run import short
    from goldendb.store import approvals

    with opened(db) as (store, project):
        entries = approvals.log(store, require_cases(store, project, case) if case else None, limit + 1)
    rows = [
        (
            moment(e.at),
            "undo " * bool(e.undoes) + _KINDS[e.kind],
            short(e.run),
            e.name,
            e.target,
            e.who,
            e.why,
        )
        for e in entries[:limit]
    ]
    say(
        table(("when", "what", "run", "case", "target", "who", "why"), rows)
        if rows
        else ["No approvals yet."]
    )
    if len(entries) > limit:
        click.echo("There are older entries; raise -n to see them.")
