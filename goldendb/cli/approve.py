"""The commands that move goldens, and their log."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from goldendb.cli.common import db_option, opened, say
from goldendb.report.text import coloured, counted, moment, safe, table

if TYPE_CHECKING:
    from goldendb.model.run import Approval, Run
    from goldendb.store import Store

_KINDS = {"output": "golden", "speed": "speed baseline", "known-failure": "known failure"}

message_option = click.option(
    "-m", "--message", "why", default="", metavar="WHY", help="The reason, for the log."
)


batch_option = click.option("--batch", "batch_id", metavar="ID", help="In place of the latest batch.")
group_option = click.option(
    "--group", "groups", type=int, multiple=True, metavar="N", help="A group of `triage`. May be repeated."
)


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--new", is_flag=True, help="The latest batch's runs that have no golden.")
@click.option(
    "--all", "everything", is_flag=True, help="Those, and all that differ, are stale or got slower."
)
@group_option
@batch_option
@click.option(
    "--scope",
    type=click.Choice(["target", "backend", "any"]),
    default="target",
    help="What the golden serves: the run's target, every target of its backend, or any. [default: target]",
)
@click.option("--dry-run", is_flag=True, help="List what would be approved, and change nothing.")
@click.option("--force", is_flag=True, help="Approve a named run although it is flaky or failed a check.")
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
    """Make runs the goldens of their cases."""
    from goldendb.api import approving, deciding
    from goldendb.store.runs import load_run

    if sum(map(bool, (ids, new or everything, groups))) != 1:
        raise click.UsageError("Name runs by their ids, or else give one of --new, --all and --group.")
    if force and not ids:
        raise click.UsageError("--force needs the ids of the runs.")
    if batch_id and ids:
        raise click.UsageError("--batch goes with --new, --all or --group.")
    with opened(db) as (store, project):
        if ids:
            chosen = [load_run(store, prefix) for prefix in ids]
        elif groups:
            chosen = _sound(deciding.group_runs(store, project, batch_id, groups))
        else:
            chosen = _sound(deciding.pending_runs(store, project, batch_id, only_new=not everything))
        decisions = approving.planned(store, project, chosen, force, scope)
        goldens = {run.id: run for run, kind, _ in decisions if kind == "output"}
        warnings = caution_lines(store, list(goldens.values()))
        count = counted(len({run.id for run, _, _ in decisions}), "run")
        if dry_run:
            say(_line("would approve", run.id, run.name, kind, target) for run, kind, target in decisions)
            say([*warnings, f"Would approve {count}. Nothing has changed."])
            return
        entries = approving.approve(store, project, chosen, why, force, scope)
    say([*entry_lines("approved", entries), *warnings])
    if entries:
        click.echo(f"Approved {count}. To take that back: goldendb undo")
    else:
        click.echo(
            "Nothing to approve: " + ("that is the golden already." if ids else "no such run is waiting.")
        )


def _sound(runs: "Sequence[Run]") -> "list[Run]":
    from goldendb.model.run import short

    for run in (run for run in runs if run.failed_checks):
        click.echo(
            f"left out {short(run.id)}  {safe(run.name)}: it failed a check, so it needs its id and --force"
        )
    return [run for run in runs if not run.failed_checks]


def caution_lines(store: "Store", runs: "Sequence[Run]") -> list[str]:
    from goldendb.api.deciding import cautions

    return [
        f"{coloured('warning')}: {safe(f'{run.name}: {caution}')}" for run, caution in cautions(store, runs)
    ]


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@group_option
@batch_option
@click.option(
    "-m", "--message", "why", required=True, metavar="WHY", help="What is wrong, or the bug's number."
)
@db_option
def reject(
    ids: tuple[str, ...], groups: tuple[int, ...], batch_id: str | None, why: str, db: str | None
) -> None:
    """Record wrong outputs as known failures.

    From then on that exact output gives xfail. Another wrong output still fails, and a fix gives xpass.
    """
    from goldendb.api import approving, deciding
    from goldendb.store.runs import load_run

    if bool(ids) == bool(groups) or (ids and batch_id):
        raise click.UsageError("Name runs by their ids, or else give --group.")
    with opened(db) as (store, project):
        chosen = [load_run(store, prefix) for prefix in ids] or deciding.group_runs(
            store, project, batch_id, groups
        )
        entries = approving.reject(store, project, chosen, why)
    say(entry_lines("rejected", entries))
    if flaky := sum(run.verdict == "flaky" for run in chosen):
        click.echo(
            f"{coloured('warning')}: {counted(flaky, 'flaky run')} may not give that output again. "
            'xfail = "why" in a case file covers any output.'
        )
    if entries:
        click.echo(f"Recorded {counted(len(entries), 'known failure')}. To take that back: goldendb undo")
    else:
        click.echo(
            "Nothing to reject: " + ("that failure is known already." if ids else "no such run is waiting.")
        )


def entry_lines(verb: str, entries: "Sequence[Approval]") -> list[str]:
    return [_line(verb, e.run, e.name, e.kind, e.target) for e in entries]


def _line(verb: str, run_id: str, name: str, kind: str, target: str) -> str:
    from goldendb.model.run import short

    return safe(f"{verb} {short(run_id)}  {name}  ({_KINDS[kind]} on {target})")


@click.command()
@message_option
@db_option
def undo(why: str, db: str | None) -> None:
    """Take back the latest approval. Repeat to go further back."""
    from goldendb.api import approving

    with opened(db) as (store, project):
        entries = approving.undo(store, project, why)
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
