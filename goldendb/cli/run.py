"""`goldendb run`."""

import sys
from typing import Any

import click

from goldendb.cli.common import (
    BACKEND,
    OUTPUT_FILE,
    against_toolchain_option,
    db_option,
    label_option,
    no_timing_option,
    sanitize_option,
    say,
    stopping_as_by_ctrl_c,
    timeout_option,
    toolchain_option,
)
from goldendb.model.errors import UsageError
from goldendb.report.text import safe


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--backend",
    "backends",
    type=BACKEND,
    multiple=True,
    help="May be repeated. [default: cuda with a GPU, else cpu]",
)
@click.option(
    "-k", "keywords", metavar="EXPR", help="Only cases whose names match, as in 'gemm and not n=8'."
)
@click.option("--shard", metavar="I/N", help="Only this part of the cases, as in 2/4.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--last-failed", is_flag=True, help="Leave out the cases that were fine when they last ran.")
@click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Worker processes. [default: one a core]"
)
@timeout_option
@click.option(
    "--repeat",
    type=click.IntRange(1, 1_000_000),
    default=2,
    metavar="N",
    help="Launches to compare, in search of flaky cases. [default and least: 2]",
)
@click.option(
    "--strict/--no-strict", default=None, help="Fail on cases without a golden. [default: where CI is set]"
)
@click.option("--ignore-conditions", is_flag=True, help="Run cases on backends that their files exclude.")
@click.option("--cross-check", is_flag=True, help="Fail where the backends disagree.")
@click.option(
    "--against",
    metavar="REV",
    help="Compare with the cases as they were at a git revision, not with goldens.",
)
@toolchain_option
@against_toolchain_option
@no_timing_option
@click.option(
    "--expected-failures",
    multiple=True,
    metavar="FILE",
    help="A list of cases that are known to fail, such as slang-test's. May be repeated.",
)
@label_option
@click.option("--rebuild", is_flag=True, help="Compile every case again, whatever the cache holds.")
@sanitize_option
@click.option("--json", type=OUTPUT_FILE, help="Write the verdicts as JSON.")
@click.option("--junit", type=OUTPUT_FILE, help="Write them as JUnit XML.")
@click.option("--markdown", type=OUTPUT_FILE, help="Write a summary for a pull request.")
@click.option("-q", "--quiet", is_flag=True, help="List only the runs that need attention.")
@click.option("--unchecked", is_flag=True, help="List the lines, pictures and files that no case checks.")
@db_option
def run(quiet: bool, unchecked: bool, db: str | None, **options: Any) -> None:
    """Run cases, store the runs, and compare them with their goldens."""
    from goldendb.api.batches import Request, run_command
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
