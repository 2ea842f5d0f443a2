"""`goldendb explore`."""

import sys
from typing import Any

import click

from goldendb.cli.common import (
    BACKEND,
    db_option,
    jobs_option,
    keywords_option,
    opened,
    sanitize_option,
    stopping_as_by_ctrl_c,
)


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--seconds",
    type=float,
    default=30,
    show_default=True,
    metavar="N",
    help="Try inputs for this many seconds, shared among all cases. Compile time does not count.",
)
@click.option("--inputs", type=int, metavar="N", help="Stop each case after this many inputs.")
@click.option(
    "--against",
    metavar="REV",
    help="Compare with the kernels of this git revision instead of with the goldens.",
)
@click.option(
    "--seed",
    type=int,
    default=0,
    show_default=True,
    metavar="N",
    help="Generate inputs from this random seed. A different seed gives different inputs.",
)
@click.option(
    "-o",
    "--output",
    default="found",
    show_default=True,
    metavar="FOLDER",
    help="Write the cases that are found to this folder.",
)
@click.option(
    "--backend", type=BACKEND, help="Run on this backend. [default: cuda if there is an NVIDIA GPU, else cpu]"
)
@keywords_option
@jobs_option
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
    """Search for inputs on which a kernel differs from its golden.

    The current kernel and the golden's kernel are both run on generated inputs, and a case file is written
    for each difference found. PATH is a folder, a file of cases, or a single case such as 'k.case.toml[n=8]'.
    """
    from goldendb.api import exploration
    from goldendb.api.request import Request
    from goldendb.cli._exploration import ExplorationDisplay

    request = Request(backends=[backend] if backend else [], **options)
    with stopping_as_by_ctrl_c(), opened(db, create=True) as session, ExplorationDisplay(seconds) as display:
        result = exploration.explore(
            session, request, exploration.Budget(seconds, inputs, seed), output, display
        )
    display.summarize()
    sys.exit(1 if result.found else 0 if result.passed else 2)
