"""The commands that look after a database and its goldens."""

import sys
from typing import TYPE_CHECKING

import click

from goldendb.cli.common import db_option, opened, opened_with_goldens, say
from goldendb.model.hints import command
from goldendb.report.text import coloured, counted, moment, safe

if TYPE_CHECKING:
    from goldendb.model.run import Approval

_MOST_BATCHES = 32  # that `merge` lists: the latest


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SRC...")
@db_option
def merge(sources: tuple[str, ...], db: str | None) -> None:
    """Copy the runs and decisions of other databases into this one.

    SRC is the path or URL of a database. The exit status is 1 if the approvals conflict.
    """
    from goldendb.api import upkeep
    from goldendb.model.run import short

    conflicts = []
    for name, merged in upkeep.merge(sources, db):
        click.echo(
            safe(
                f"Added {counted(merged.runs, 'run')} and {counted(merged.approvals, 'approval')} from {name}"
            )
        )
        say(f"  batch {short(batch)}" for batch in merged.batches[-_MOST_BATCHES:])
        for conflict in merged.conflicts:
            conflicts.append(conflict)
            click.echo(safe(f"conflict: {conflict.stands.name} on {conflict.stands.target}"))
            say([_side("kept:     ", conflict.stands), _side("overruled:", conflict.overruled)])
        say(
            f"{coloured('warning')}: "
            + safe(
                f"the speed baseline of {e.name} on {e.target} now comes from "
                f"different code: {short(e.run)}, by {e.who}"
            )
            for e in merged.speed_baselines
        )
    if conflicts:
        click.echo(
            f"{counted(len(conflicts), 'conflict')}: the approval with the narrower scope was "
            "kept, or the later one if the scopes are equal. Compare the two with "
            f"`{command('diff ID ID')}`, and approve the one that is right."
        )
        sys.exit(1)


def _side(title: str, entry: "Approval") -> str:
    from goldendb.model.run import short

    why = f": {entry.why}" if entry.why else ""
    return safe(f"  {title} {short(entry.run)} as {entry.kind}, by {entry.who} at {moment(entry.at)}{why}")


@click.command()
@click.argument("old")
@click.argument("new")
@db_option
def mv(old: str, new: str, db: str | None) -> None:
    """Keep the history and goldens of a renamed file, folder or case.

    OLD is the former name and NEW is the new one. Your own files are not moved: use `git mv` for those,
    before or after this command.
    """
    with opened_with_goldens(db) as session:
        moved = session.goldens.move(old, new)
    say(safe(f"{before} -> {after}") for before, after in moved.items())
    click.echo(
        f"Moved the history and goldens of {counted(len(moved), 'case')}. To revert this: {command('undo')}"
    )


@click.command()
@click.option("--delete", is_flag=True, help="Remove those goldens. Their runs stay in the history.")
@db_option
def prune(delete: bool, db: str | None) -> None:
    """List or remove the goldens of cases that no longer exist."""
    from goldendb.api import upkeep

    with opened_with_goldens(db) as session:
        gone = upkeep.prune(session, delete)
    say(safe(f"{'removed' if delete else 'gone'}  {case.name}  ({case.target})") for case in gone)
    if not gone:
        click.echo("Every golden belongs to a case that still exists.")
    elif delete:
        click.echo(f"To revert this: {command('undo')}")
    else:
        click.echo(
            f"If a case was renamed: {command('mv OLD NEW')}. To remove them all: {command('prune --delete')}"
        )


@click.command()
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(0, 36500),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="Delete only from the runs that are older than this many days.",
)
@click.option("--dry-run", is_flag=True, help="Report how much would be deleted, without changing anything.")
@db_option
def gc(days: int, dry_run: bool, db: str | None) -> None:
    """Free space by deleting the sources, binaries and buffers of old runs.

    Verdicts and timings are kept, and so is every run that was ever approved.
    """
    from goldendb.api import upkeep

    with opened(db) as session:
        dropped = upkeep.gc(session, days, dry_run)
    click.echo(
        f"{'Would drop' if dry_run else 'Dropped'} the sources, binaries and buffers of "
        f"{counted(dropped.runs, 'run')} older than {counted(days, 'day')}: {dropped.bytes / 1e6:,.1f} "
        "MB."
    )


@click.command()
@db_option
def check(db: str | None) -> None:
    """Check the database and the goldens folder for damage.

    Every checksum and reference is verified. The exit status is 1 if anything is damaged.
    """
    from goldendb.api import upkeep

    with opened_with_goldens(db) as session:
        found, folder = upkeep.check(session), session.goldens.folder_name
    say(safe(f"damage: {problem}") for problem in found.problems)
    scope = [counted(found.runs, "run"), counted(found.blobs, "blob")]
    scope += [f"{counted(found.records, 'record')} in {folder}"] * bool(folder)
    verdict = counted(len(found.problems), "problem") if found.problems else "no damage"
    click.echo(safe(f"Checked {', '.join(scope)}: {verdict}."))
    if found.problems:
        click.echo(
            "Running a case again repairs its stored bytes, if it produces the "
            "same bytes. Otherwise, restore a backup."
        )
        sys.exit(1)
