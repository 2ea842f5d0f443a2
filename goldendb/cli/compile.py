"""`goldendb compile`."""

import sys
from typing import Any

import click

from goldendb.cli.common import (
    OUTPUT_FILE,
    against_toolchain_option,
    db_option,
    label_option,
    opened,
    toolchain_option,
)
from goldendb.model.errors import UsageError
from goldendb.model.targets import BACKENDS


@click.command("compile")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--target",
    type=click.Choice([backend.slang_target for backend in BACKENDS.values()]),
    help="[default: spirv for a shader, and cuda for CUDA C++]",
)
@click.option("--arch", default="sm_90", show_default=True, help="For CUDA C++ on the cuda target.")
@click.option("--repeat", type=click.IntRange(1, 10_000), default=5, show_default=True, metavar="N")
@click.option(
    "--entry",
    "entries",
    multiple=True,
    metavar="NAME",
    help="Of a source that is no test. [default: those marked [shader]]",
)
@toolchain_option
@against_toolchain_option
@label_option
@click.option("--json", type=OUTPUT_FILE, help="Write the verdicts as JSON.")
@db_option
def compile_command(
    target: str | None, arch: str, repeat: int, entries: tuple[str, ...], db: str | None, **options: Any
) -> None:
    """Time a compiler alone, and store the samples.

    PATH holds cases of any format, or is a plain source file. No device is needed.
    """
    from goldendb.api.batches import Request
    from goldendb.api.compile_times import Compiles, time_compiles
    from goldendb.cli._progress import CompileDisplay

    with opened(db, create=True) as session:
        time_compiles(
            session, Request(**options), Compiles(target, arch, repeat, entries), display := CompileDisplay()
        )
    if display.has_only_skips:
        raise UsageError("nothing was compiled: every case was skipped")
    sys.exit(int(display.has_failed))
