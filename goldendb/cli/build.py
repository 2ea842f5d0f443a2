"""`goldendb build`."""

import sys
from typing import Any

import click

from goldendb.cli.common import OUTPUT_FILE, db_option, opened, say, stopping_as_by_ctrl_c, toolchain_option
from goldendb.model.errors import UsageError
from goldendb.report.text import safe


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--target",
    "targets",
    multiple=True,
    required=True,
    metavar="TARGET",
    help="Such as cuda/sm_90, cpu or vulkan. May be repeated.",
)
@click.option(
    "-k", "keywords", metavar="EXPR", help="Only cases whose names match, as in 'gemm and not n=8'."
)
@click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Workers. [default: one a core]"
)
@toolchain_option
@click.option("--rebuild", is_flag=True, help="Compile every case again, whatever the cache holds.")
@click.option("--json", type=OUTPUT_FILE, help="Write the outcomes as JSON.")
@db_option
def build(targets: tuple[str, ...], db: str | None, **options: Any) -> None:
    """Compile and bind cases for a target, with no device.

    It reports registers and spills against the golden's. Nothing is run, so nothing can be approved.
    """
    from goldendb.api.batches import Request
    from goldendb.api.building import build_cases
    from goldendb.api.files import empty_files
    from goldendb.report.builds import bound_lines, summary_lines

    empty_files(options["json"])
    notes: list[str] = []
    with stopping_as_by_ctrl_c(), opened(db, create=True) as session:
        results = build_cases(
            session, Request(**options), targets, lambda one: say(bound_lines(one, len(targets) > 1)), notes
        )
    say([*summary_lines(results), *map(safe, notes)])
    outcomes = {bound.outcome for bound in results}
    if outcomes == {"skip"}:
        raise UsageError("nothing was built: every case was skipped")
    sys.exit(int("error" in outcomes))
