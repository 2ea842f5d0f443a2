"""`goldendb compile`."""

import sys
from typing import Any

import click

from goldendb.cli.common import (
    against_toolchain_option,
    db_option,
    json_option,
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
    help="Compile to this target. [default: spirv for a shader, and cuda for CUDA C++]",
)
@click.option(
    "--arch",
    default="sm_90",
    show_default=True,
    help="Compile CUDA C++ for this GPU architecture when the target is cuda.",
)
@click.option(
    "--repeat",
    type=click.IntRange(1, 10_000),
    default=5,
    show_default=True,
    metavar="N",
    help="Time this many compiles of each case.",
)
@click.option(
    "--entry",
    "entries",
    multiple=True,
    metavar="NAME",
    help="Compile this entry point of a plain source file. You can repeat this option. [default: the "
    "functions marked [shader] or [numthreads]]",
)
@toolchain_option
@against_toolchain_option
@label_option
@json_option
@db_option
def compile_command(
    target: str | None, arch: str, repeat: int, entries: tuple[str, ...], db: str | None, **options: Any
) -> None:
    """Measure and store compile times.

    PATH is a folder or file of cases in any format, or a plain source file. No device is needed.
    """
    from goldendb.api.compile_times import Compiles, time_compiles
    from goldendb.api.request import Request
    from goldendb.cli._progress import CompileDisplay

    with opened(db, create=True) as session:
        time_compiles(
            session, Request(**options), Compiles(target, arch, repeat, entries), display := CompileDisplay()
        )
    if display.has_only_skips:
        raise UsageError("nothing was compiled: every case was skipped")
    sys.exit(int(display.has_failed))
