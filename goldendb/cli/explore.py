"""`goldendb explore`."""

import sys
from typing import Any

import click

from goldendb.cli.common import BACKEND, db_option, opened, sanitize_option, stopping_as_by_ctrl_c


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--seconds",
    type=float,
    default=30,
    show_default=True,
    metavar="N",
    help="How long to try inputs, for all cases together, once they are built.",
)
@click.option("--inputs", type=int, metavar="N", help="Stop each case after so many inputs.")
@click.option(
    "--against", metavar="REV", help="Compare with the kernels of a git revision, not with goldens."
)
@click.option(
    "--seed", type=int, default=0, show_default=True, metavar="N", help="Another gives other inputs."
)
@click.option(
    "-o",
    "--output",
    default="found",
    show_default=True,
    metavar="FOLDER",
    help="Where to write what is found.",
)
@click.option("--backend", type=BACKEND, help="[default: cuda with a GPU, else cpu]")
@click.option(
    "-k", "keywords", metavar="EXPR", help="Only cases whose names match, as in 'gemm and not n=8'."
)
@click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Worker processes. [default: one a core]"
)
@sanitize_option
@db_option
def explore(
    seconds: float,
    inputs: int | None,
    seed: int,
    output: str,
    backend: str | None,
    db: str | None,
    **options: Any,
) -> None:
    """Compare today's kernels with their goldens' on generated inputs, and write a case for what differs."""
    from goldendb.api import exploration
    from goldendb.api.batches import Request
    from goldendb.cli._exploration import ExplorationDisplay

    request = Request(backends=[backend] if backend else [], **options)
    with stopping_as_by_ctrl_c(), opened(db, create=True) as session, ExplorationDisplay(seconds) as display:
        result = exploration.explore(
            session, request, exploration.Budget(seconds, inputs, seed), output, display
        )
    display.summarize()
    sys.exit(1 if result.found else 0 if result.passed else 2)
