"""`goldendb run`."""

import sys
from typing import Any

import click

from goldendb.cli._help import SectionedCommand
from goldendb.cli.common import (
    BACKEND,
    OUTPUT_FILE,
    against_toolchain_option,
    db_option,
    jobs_option,
    json_option,
    keywords_option,
    label_option,
    no_timing_option,
    rebuild_option,
    sanitize_option,
    say,
    stopping_as_by_ctrl_c,
    timeout_option,
    toolchain_option,
)
from goldendb.model.errors import UsageError
from goldendb.report.text import safe

_SECTIONS = {
    "Choosing cases": ("-k", "--last-failed", "--shard", "--ignore-conditions"),
    "Building and running": ("--backend", "--toolchain", "--rebuild", "--jobs", "--scheduler", "--timeout"),
    "Checking": ("--strict", "--sanitize", "--repeat", "--no-timing", "--expected-failures"),
    "Other comparisons": ("--against", "--against-toolchain", "--cross-check"),
    "Output": ("--quiet", "--unchecked", "--json", "--junit", "--markdown"),
}


@click.command(cls=SectionedCommand, sections=_SECTIONS)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--backend",
    "backends",
    type=BACKEND,
    multiple=True,
    help="Run on this backend. You can repeat this option. [default: cuda if there is an NVIDIA GPU, "
    "else cpu]",
)
@keywords_option
@click.option("--shard", metavar="I/N", help="Split the cases into N parts and run only part I, as in 2/4.")
@click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster whose scheduler has this address."
)
@click.option("--last-failed", is_flag=True, help="Leave out the cases that succeeded when they last ran.")
@jobs_option
@timeout_option
@click.option(
    "--repeat",
    type=click.IntRange(1, 1_000_000),
    default=2,
    metavar="N",
    help="Launch each case at least this many times and compare the outputs, to find flaky cases. "
    "[default and minimum: 2]",
)
@click.option(
    "--strict/--no-strict",
    default=None,
    help="Treat a case that has no golden as a failure. [default: strict if the environment variable "
    "CI is set]",
)
@click.option(
    "--ignore-conditions", is_flag=True, help="Run cases even on the backends that their files exclude."
)
@click.option(
    "--cross-check",
    is_flag=True,
    help="Compare the backends with each other, and fail where they disagree. This needs at least two "
    "--backend options.",
)
@click.option(
    "--against",
    metavar="REV",
    help="Compare with the cases as they were at this git revision instead of with the goldens.",
)
@toolchain_option
@against_toolchain_option
@no_timing_option
@click.option(
    "--expected-failures",
    multiple=True,
    metavar="FILE",
    help="Read a list of cases that are known to fail, such as slang-test's. You can repeat this option.",
)
@label_option
@rebuild_option
@sanitize_option
@json_option
@click.option("--junit", type=OUTPUT_FILE, help="Write the results to this file as JUnit XML.")
@click.option(
    "--markdown", type=OUTPUT_FILE, help="Write a Markdown summary for a pull request to this file."
)
@click.option("-q", "--quiet", is_flag=True, help="List only the runs that need attention.")
@click.option(
    "--unchecked", is_flag=True, help="List the test lines, reference images and files that no case checks."
)
@db_option
def run(quiet: bool, unchecked: bool, db: str | None, **options: Any) -> None:
    """Run cases and compare the results with their goldens.

    PATH is a folder, a file of cases, or a single case such as 'k.case.toml[n=8]'. Every run is stored in the
    database.

    The exit status is 0 if nothing failed, 1 if a case failed or got slower, and 2 if the command could not
    be carried out or every case was skipped.
    """
    from goldendb.api.batches import run_command
    from goldendb.api.request import Request
    from goldendb.cli._progress import BatchDisplay
    from goldendb.report.rivals import NOTHING_COMPARED

    sys.setswitchinterval(0.0005)  # a worker idles until the thread that feeds it gets the interpreter
    with stopping_as_by_ctrl_c():
        run_command(Request(**options), db, display := BatchDisplay(quiet, unchecked))
    say(map(safe, display.notes))
    if not display.runs:
        say(["None of these cases failed when it last ran."])
    elif display.has_only_skips:
        raise UsageError("nothing ran: every case was skipped")
    elif display.has_compared_nothing:
        raise UsageError(NOTHING_COMPARED)
    elif display.strict and any(run.verdict == "new" for run in display.runs):
        say(["Cases without a golden fail under --strict, which is the default where CI is set."])
    sys.exit(int(display.has_failed))
