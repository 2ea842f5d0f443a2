"""`goldendb compile`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldendb.cli.common import db_option, opened, say
from goldendb.model.errors import UsageError
from goldendb.model.targets import BACKENDS
from goldendb.report.text import duration

if TYPE_CHECKING:
    from goldendb.model.run import Run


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
    from goldendb.api.compile_times import compile_device, shader_cases
    from goldendb.pool.machine import Machine
    from goldendb.report.summary import device_line, totals
    from goldendb.runner.compile_times import time_compiles

    runs: list[Run] = []

    def show(run: "Run") -> None:
        runs.append(run)
        say(_lines(run))

    # One worker, so that the compiles do not slow each other.
    with opened(db, create=True) as (store, project), Machine(1) as machine:
        device = compile_device(machine, target)
        cases = shader_cases(project, [Path(path) for path in paths], target, entries)
        if not cases:
            raise UsageError(f"there is no Slang or HLSL kernel in {', '.join(paths)}")
        click.echo(device_line(device))
        time_compiles(store, machine, project.new_batch("compile"), cases, device, repeat, show)
    click.echo(f"\n{totals(runs)}. For their history: goldendb trends")
    if all(run.verdict == "skip" for run in runs):
        raise UsageError("nothing was compiled: every case was skipped")
    sys.exit(any(run.verdict == "error" for run in runs))


def _lines(run: "Run") -> list[str]:
    from goldendb.report.summary import run_lines

    lines = run_lines(run)
    if whole := run.timing("compile"):
        stages = [t.metric for t in run.timings if t is not whole]
        parts = [
            f"{stage.removeprefix('compile.')} {duration(run.median_seconds(stage))}" for stage in stages
        ]
        spread = f"{duration(min(whole.seconds))} to {duration(max(whole.seconds))}"
        lines[0] += f"{duration(run.median_seconds('compile'))} ({'; '.join([spread, *parts])})"
    return lines
