"""`goldendb bisect`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from goldendb.cli.common import (
    BACKEND,
    TOOLCHAIN,
    db_option,
    no_timing_option,
    opened,
    sanitize_option,
    say,
    stopping_as_by_ctrl_c,
    timeout_option,
)

if TYPE_CHECKING:
    from goldendb.model.run import Run


@click.command()
@click.argument("case", metavar="CASE")
@click.option(
    "--toolchain",
    "toolchains",
    multiple=True,
    metavar=TOOLCHAIN,
    help="Add a compiler to the search. Repeat this option for each, oldest first. With --good, name "
    "at most one, which then compiles every commit.",
)
@click.option(
    "--good", metavar="REV", help="Search the commits after this one, at which the case still worked."
)
@click.option(
    "--bad", metavar="REV", help="End the search at this commit, at which the case is broken. [default: HEAD]"
)
@click.option(
    "--backend", type=BACKEND, help="Run on this backend. [default: cuda if there is an NVIDIA GPU, else cpu]"
)
@timeout_option
@click.option(
    "--repeat",
    type=click.IntRange(1, 1_000_000),
    default=2,
    metavar="N",
    help="Launch the case at least this many times at each step, to catch a flaky result. [default: 2]",
)
@click.option(
    "--ignore-conditions", is_flag=True, help="Run the case even on a backend that its file excludes."
)
@no_timing_option
@sanitize_option
@click.option("--generated", is_flag=True, help="Also show the diff of the generated code.")
@db_option
def bisect(
    case: str,
    toolchains: tuple[str, ...],
    good: str | None,
    bad: str | None,
    backend: str | None,
    generated: bool,
    db: str | None,
    **options: Any,
) -> None:
    """Find the commit or compiler that broke a case.

    CASE is a file with one case, or a single case such as 'k.case.toml[n=8]'. Give --good to search commits,
    or several --toolchain options to search compilers.

    The search looks for whatever differs between the oldest and the newest: changed outputs, a failure, a
    compile error or a slowdown. It needs no golden, and does not change your working tree.
    """
    from goldendb.api import bisection, history
    from goldendb.api.request import Request
    from goldendb.report.bisection import culprit_lines, probe_line
    from goldendb.report.explanation import brief_lines, layer_lines

    def tell(side: str, label: str, run: "Run") -> None:
        say([probe_line(side, label, run)])

    request = Request(paths=[case], backends=[backend] if backend else [], **options)
    with stopping_as_by_ctrl_c(), opened(db, create=True) as session:
        culprit = bisection.bisect(session, request, bisection.Range(toolchains, good, bad), tell)
        diagnosis = history.diagnose(session, culprit.run.id)
        say(["", *culprit_lines(culprit), "", *brief_lines(diagnosis), *layer_lines(diagnosis, generated)])
    sys.exit(int(not culprit.is_certain))
