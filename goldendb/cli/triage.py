"""The commands that say why runs failed."""

import click

from goldendb.cli.common import db_option, opened, say
from goldendb.cli.decisions import batch_option, message_option

_RUNS_SHOWN = 3


@click.command()
@click.argument("run_id", metavar="ID")
@click.option(
    "--generated",
    is_flag=True,
    help="Also show the diff of the PTX, the SPIR-V, or the code that Slang wrote.",
)
@click.option("--all-edits", is_flag=True, help="Also show the edits to code that the kernel does not use.")
@db_option
def explain(run_id: str, generated: bool, all_edits: bool, db: str | None) -> None:
    """Explain how and why a run differs from its golden.

    ID is a run's id, or any unambiguous prefix of it.
    """
    from goldendb.api import history
    from goldendb.report.explanation import brief_lines, layer_lines

    with opened(db) as session:
        diagnosis = history.diagnose(session, run_id)
        say([*brief_lines(diagnosis), *layer_lines(diagnosis, generated, all_edits=all_edits)])


@click.command()
@batch_option
@click.option(
    "--all", "everything", is_flag=True, help="List every run of each group, not only the first few."
)
@db_option
def triage(batch_id: str | None, everything: bool, db: str | None) -> None:
    """Group the latest batch's failures by cause, worst first."""
    from goldendb.api import history
    from goldendb.report.explanation import triage_lines

    with opened(db) as session:
        say(triage_lines(history.triage(session, batch_id), None if everything else _RUNS_SHOWN))


@click.command()
@batch_option
@click.option(
    "--group",
    "number",
    type=int,
    metavar="N",
    help="Review only this group, as numbered by `goldendb triage`.",
)
@message_option
@db_option
def review(batch_id: str | None, number: int | None, why: str, db: str | None) -> None:
    """Approve, reject or skip each undecided run interactively."""
    from goldendb.api import decisions, history
    from goldendb.cli._review import Review
    from goldendb.report.summary import status_warnings

    with opened(db) as session:
        found = history.triage(session, decisions.batch_to_decide(session, batch_id).id)
        say(status_warnings(found.status))
        Review(
            session, found.status.batch, found.groups if number is None else [found.group(number)], why
        ).hold()
