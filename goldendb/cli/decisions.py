"""The commands that approve and reject runs, and their log."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from goldendb.cli.common import db_option, opened, opened_with_goldens, say
from goldendb.model.hints import command
from goldendb.report.text import coloured, counted, moment, safe, table

if TYPE_CHECKING:
    from goldendb.api.decisions import Decided, Selection

_KINDS = {"output": "golden", "speed": "speed baseline", "known-failure": "known failure"}

message_option = click.option(
    "-m", "--message", "why", default="", metavar="WHY", help="Record this reason in the log."
)


batch_option = click.option(
    "--batch", "batch_id", metavar="ID", help="Use this batch instead of the latest one."
)
group_option = click.option(
    "--group",
    "groups",
    type=int,
    multiple=True,
    metavar="N",
    help="Select the runs of this group, as numbered by `goldendb triage`. You can repeat this option.",
)


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--new", is_flag=True, help="Approve the latest batch's runs that have no golden yet.")
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Approve the latest batch's runs that are new, differ, are stale or got slower.",
)
@group_option
@batch_option
@click.option(
    "--scope",
    type=click.Choice(["target", "backend", "any"]),
    default="target",
    help="Use the golden only for the run's target (such as cuda/sm_90), for every target of its "
    "backend, or for any backend. [default: target]",
)
@click.option("--dry-run", is_flag=True, help="List what would be approved, without changing anything.")
@click.option(
    "--force",
    is_flag=True,
    help="Approve a run even if it is flaky or failed a check. The run must be named by its id.",
)
@message_option
@db_option
def approve(
    ids: tuple[str, ...],
    new: bool,
    everything: bool,
    groups: tuple[int, ...],
    batch_id: str | None,
    scope: str,
    dry_run: bool,
    force: bool,
    why: str,
    db: str | None,
) -> None:
    """Accept runs as the goldens of their cases.

    ID is a run's id, or any unambiguous prefix of it. Instead of ids, you can give --new, --all or --group.
    `goldendb undo` reverts an approval.
    """
    from goldendb.api import decisions

    if sum(map(bool, (ids, new or everything, groups))) != 1:
        raise click.UsageError("Name runs by their ids, or give one of --new, --all and --group.")
    if force and not ids:
        raise click.UsageError("--force needs the ids of the runs.")
    if batch_id and ids:
        raise click.UsageError("--batch can be used only with --new, --all or --group.")
    with opened(db) as session:
        if ids:
            selection = decisions.by_ids(session, ids)
        elif groups:
            selection = decisions.group_runs(session, batch_id, groups)
        else:
            selection = decisions.waiting_runs(session, batch_id, only_new=not everything)
        decided = decisions.approve(session, selection, why, force, scope, dry_run)

    say(_decided_lines("would approve" if dry_run else "approved", selection, decided))
    count = counted(len({choice.run.id for choice in decided.choices}), "run")
    if dry_run:
        click.echo(f"Would approve {count}. Nothing has changed.")
    elif decided.entries:
        click.echo(f"Approved {count}. To revert this: {command('undo')}")
    else:
        click.echo(
            "Nothing to approve: "
            + ("that run is already the golden." if ids else "no matching run needs a decision.")
        )


def _decided_lines(verb: str, selection: "Selection", decided: "Decided") -> Iterator[str]:
    from goldendb.report.summary import warnings_about

    yield from left_out_lines(decided)
    yield from (_line(verb, run.id, run.name, kind, scope) for run, kind, scope in decided.choices)
    yield from caution_lines(decided.cautions)
    yield from warnings_about(selection.batch) if selection.batch else ()


def left_out_lines(decided: "Decided") -> list[str]:
    from goldendb.model.run import short

    return [safe(f"left out {short(run.id)}  {run.name}: {reason}") for run, reason in decided.left_out]


def caution_lines(cautions: Sequence[str]) -> list[str]:
    return [f"{coloured('warning')}: {safe(caution)}" for caution in cautions]


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@group_option
@batch_option
@click.option(
    "-m",
    "--message",
    "why",
    required=True,
    metavar="WHY",
    help="Record what is wrong, or the number of the bug.",
)
@db_option
def reject(
    ids: tuple[str, ...], groups: tuple[int, ...], batch_id: str | None, why: str, db: str | None
) -> None:
    """Record wrong outputs as known failures.

    ID is a run's id, or any unambiguous prefix of it.

    From then on, exactly that output gets the verdict xfail (an expected failure). Any other wrong output
    still fails, and a fix gets the verdict xpass.
    """
    from goldendb.api import decisions

    if bool(ids) == bool(groups) or (ids and batch_id):
        raise click.UsageError("Name runs by their ids, or give --group.")
    with opened(db) as session:
        selection = decisions.by_ids(session, ids) if ids else decisions.group_runs(session, batch_id, groups)
        decided = decisions.reject(session, selection, why)
    say(_decided_lines("rejected", selection, decided))
    if flaky := sum(choice.run.verdict == "flaky" for choice in decided.choices):
        click.echo(
            f"{coloured('warning')}: {counted(flaky, 'flaky run')} may not give that "
            'output again. To allow any wrong output, set xfail = "why" in the case '
            "file, or under [[overrides]] in goldendb.toml."
        )
    if decided.entries:
        click.echo(
            f"Recorded {counted(len(decided.entries), 'known failure')}. To revert this: {command('undo')}"
        )
    else:
        click.echo(
            "Nothing to reject: "
            + ("that failure is already recorded." if ids else "no matching run needs a decision.")
        )


def _line(verb: str, run_id: str, name: str, kind: str, target: str) -> str:
    from goldendb.model.run import short

    return safe(f"{verb} {short(run_id)}  {name}  ({_KINDS[kind]} on {target})")


@click.command()
@message_option
@db_option
def undo(why: str, db: str | None) -> None:
    """Revert the last approve, reject, mv or prune.

    Repeat the command to go further back.
    """
    with opened_with_goldens(db) as session:
        undone = session.goldens.undo(why)
    if undone.moves:
        say(safe(f"moved back {new} -> {old}") for new, old in undone.moves.items())
    elif undone.decision.action == "prune":
        keys = [(c.name, c.scope) for c in undone.changes] or [(e.name, e.target) for e in undone.entries]
        say(safe(f"restored {name}  ({scope})") for name, scope in dict.fromkeys(keys))
    else:
        say(_line("reverted", e.run, e.name, e.kind, e.target) for e in undone.entries)
    say(caution_lines(undone.cautions))


@click.command()
@click.argument("case", required=False)
@click.option(
    "-n",
    "limit",
    type=click.IntRange(1),
    default=50,
    show_default=True,
    help="Show at most this many entries.",
)
@db_option
def log(case: str | None, limit: int, db: str | None) -> None:
    """List past decisions, with who made them, when and why.

    The newest comes first. CASE is a case's name, its file, or part of a name. Without it, all cases are
    listed.
    """
    from goldendb.api import decisions
    from goldendb.model.run import short

    with opened(db) as session:
        entries = decisions.log(session, case, limit + 1)
    rows = [
        (
            moment(e.at),
            f"{action} " * bool(e.undoes) + _KINDS[e.kind],
            short(e.run),
            e.name,
            e.target,
            e.who,
            e.why,
        )
        for e, action in entries[:limit]
    ]
    say(
        table(("when", "what", "run", "case", "target", "who", "why"), rows)
        if rows
        else ["No approvals yet."]
    )
    if len(entries) > limit:
        click.echo("There are older entries; raise -n to see them.")
