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
    "--toolchain", "toolchains", multiple=True, metavar=TOOLCHAIN, help="Repeat it, the oldest first."
)
@click.option("--good", metavar="REV", help="Search the commits after this one.")
@click.option("--bad", metavar="REV", help="The last commit to search. [default: HEAD]")
@click.option("--backend", type=BACKEND, help="[default: as for run]")
@timeout_option
@click.option(
    "--repeat",
    type=click.IntRange(1, 1_000_000),
    default=2,
    metavar="N",
    help="Launches to compare. [default: 2]",
)
@click.option("--ignore-conditions", is_flag=True, help="Run the case where its file excludes it.")
@no_timing_option
@sanitize_option
@click.option("--generated", is_flag=True, help="End with the diff of the generated code too.")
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
    """Find the toolchain or commit that broke a case.

    It seeks whatever sets the newest apart from the oldest: other outputs, a failure, a compile error or a slowdown.
    It needs no golden, and does not touch the work tree.
    """
    from goldendb.api import bisection, history
    from goldendb.api.batches import Request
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
