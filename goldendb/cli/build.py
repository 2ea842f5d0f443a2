"""`goldendb build`."""

import sys
from typing import Any

import click

from goldendb.cli.common import (
    db_option,
    jobs_option,
    json_option,
    keywords_option,
    opened,
    rebuild_option,
    say,
    stopping_as_by_ctrl_c,
    toolchain_option,
)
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
    help="Compile for this target, such as cuda/sm_90, cpu or vulkan. You can repeat this option.",
)
@keywords_option
@jobs_option
@toolchain_option
@rebuild_option
@json_option
@db_option
def build(targets: tuple[str, ...], db: str | None, **options: Any) -> None:
    """Compile cases and check their arguments, without a device.

    PATH is a folder, a file of cases, or a single case such as 'k.case.toml[n=8]'.

    Register use and spills are compared with those of the golden. Nothing is run, so there is nothing to
    approve.
    """
    from goldendb.api.building import build_cases
    from goldendb.api.files import empty_files
    from goldendb.api.request import Request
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
