"""`goldendb compile`."""

import sys

import click

from goldendb.cli.common import db_option, opened
from goldendb.model.errors import UsageError
from goldendb.model.targets import BACKENDS


@click.command("compile")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--target",
    type=click.Choice([backend.slang_target for backend in BACKENDS.values()]),
    default="spirv",
    show_default=True,
)
@click.option("--repeat", type=click.IntRange(1, 10_000), default=5, show_default=True, metavar="N")
@click.option(
    "--entry",
    "entries",
    multiple=True,
    metavar="NAME",
    help="Of a shader that is no test. [default: those marked [shader]]",
)
@db_option
def compile_command(
    paths: tuple[str, ...], target: str, repeat: int, entries: tuple[str, ...], db: str | None
) -> None:
    """Time the Slang compiler alone, and store the samples.

    PATH holds Slang or HLSL cases of any format, or is a plain shader file. No device is needed.
    """
    from goldendb.api.compile_times import time_shaders
    from goldendb.cli._progress import CompileDisplay
    from goldendb.report.summary import totals

    with opened(db, create=True) as session:
        time_shaders(session, paths, target, repeat, entries, display := CompileDisplay())
    click.echo(f"\n{totals(display.runs)}. For their history: goldendb trends")
    if display.has_only_skips:
        raise UsageError("nothing was compiled: every case was skipped")
    sys.exit(int(display.has_failed))
