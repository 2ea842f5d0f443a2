"""The commands that say why runs failed."""

import click

from goldendb.cli.approve import batch_option, message_option
from goldendb.cli.common import db_option, opened, say

_RUNS_SHOWN = 3


@click.command()
@click.argument("run_id", metavar="ID")
@click.option(
    "--generated", is_flag=True, help="Also show the diff of the PTX, or of the code that Slang wrote."
)
@db_option
def explain(run_id: str, generated: bool, db: str | None) -> None:
    """Say why and how a run differs from its golden."""
    from goldendb.report.explanation import brief_lines, layer_lines
    from goldendb.triage.diagnosis import diagnose

    with opened(db) as (store, _):
        diagnosis = diagnose(store, run_id)
        say([*brief_lines(diagnosis), *layer_lines(diagnosis, generated)])


@click.command()
@batch_option
@click.option("--all", "everything", is_flag=True, help="List every run of each group.")
@db_option
def triage(batch_id: str | None, everything: bool, db: str | None) -> None:
    """Group the latest batch's failures by cause and kind, worst first."""
    from goldendb.report.explanation import triage_lines
    from goldendb.triage import groups

    with opened(db) as (store, _):
        say(triage_lines(groups.triage(store, batch_id), None if everything else _RUNS_SHOWN))


@click.command()
@batch_option
@click.option("--group", "number", type=int, metavar="N", help="Only this group of `triage`.")
@message_option
@db_option
def review(batch_id: str | None, number: int | None, why: str, db: str | None) -> None:
    """Step through the waiting runs: approve, reject or skip each."""
    from goldendb.cli._review import Review
    from goldendb.triage import groups

    with opened(db) as (store, project):
        found = groups.triage(store, batch_id)
        Review(store, project, found.groups if number is None else [found.group(number)], why).hold()
