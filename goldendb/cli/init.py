"""`goldendb init`."""

import os
import shlex
from pathlib import Path

import click

from goldendb.cli.common import OUTPUT_FILE, db_option
from goldendb.report.text import safe


@click.command()
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--entry",
    metavar="NAME",
    help="Draft only this kernel or host function, as in 'scale<float, 4>'. [default: all of them]",
)
@click.option(
    "-I",
    "folders",
    metavar="FOLDER",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    help="Search this folder for headers. You can repeat this option.",
)
@click.option(
    "-D",
    "macros",
    metavar="NAME[=VALUE]",
    multiple=True,
    help="Define a preprocessor macro. You can repeat this option.",
)
@click.option(
    "--backend",
    type=click.Choice(["cpu", "cuda"]),
    help="Run the drafts on this backend. [default: cuda if there is an NVIDIA GPU, else cpu]",
)
@click.option(
    "-o",
    "--output",
    type=OUTPUT_FILE,
    help="Write the case to this file. [default: NAME.case.toml beside the source]",
)
@db_option
def init(
    source: Path,
    entry: str | None,
    folders: tuple[str, ...],
    macros: tuple[str, ...],
    backend: str | None,
    output: Path | None,
    db: str | None,
) -> None:
    """Draft case files for the kernels in a CUDA source file.

    SOURCE is a CUDA C++ file. A case file is written for each kernel and for each host function that launches
    kernels, and each draft is run once to check it.
    """
    from goldendb.api.drafts import write_drafts

    options = [*(f"-I{folder}" for folder in folders), *(f"-D{macro}" for macro in macros)]
    paths = []
    for drafted in write_drafts(source, entry, output, options, backend, lambda line: click.echo(safe(line))):
        path = os.path.relpath(drafted.path)
        paths += [path] * drafted.is_written
        click.echo(safe(f"{'Wrote' if drafted.is_written else 'Did not write'} {path}: {drafted.verdict}"))
        for note in drafted.notes:
            click.echo(safe(f"  {note}"))
    click.echo(safe(f"Check that the inputs suit the kernel, then run: goldendb run {shlex.join(paths)}"))
