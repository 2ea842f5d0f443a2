"""`goldendb init`."""

import os
import shlex
from pathlib import Path

import click

from goldendb.cli.common import OUTPUT_FILE, db_option, write_file
from goldendb.model.errors import UsageError
from goldendb.report.text import safe


@click.command()
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--entry", metavar="NAME", help="Only this kernel. [default: a case file for each]")
@click.option("-o", "--output", type=OUTPUT_FILE, help="[default: NAME.case.toml beside the source]")
@db_option
def init(source: Path, entry: str | None, output: Path | None, db: str | None) -> None:
    """Draft a case file from a CUDA kernel's signature."""
    from goldendb.formats.native.draft import Drafter
    from goldendb.project import find_project

    drafter = Drafter(source, find_project().root)
    kernels = drafter.kernels(entry)
    if output and len(kernels) > 1:
        raise UsageError(f"{source} has {', '.join(k.name for k in kernels)}. Choose one with --entry")
    several = len(drafter.kernels(None)) > 1
    stems = [
        f"{source.stem}.{kernel.name.replace('::', '.')}" if several else source.stem for kernel in kernels
    ]
    drafts = {
        output or source.with_name(f"{stem}.case.toml"): k for stem, k in zip(stems, kernels, strict=True)
    }
    for path in drafts:
        if path.exists():
            raise UsageError(f"{path} exists, and is left as it is. Choose another name with -o")
    for path, kernel in drafts.items():
        write_file(
            path, drafter.draft(kernel, Path(os.path.relpath(source, path.parent)).as_posix()).encode()
        )
        click.echo(safe(f"Wrote {path}"))
    click.echo(
        safe(
            f"Its sizes and values are guesses. Check them, then: goldendb run {shlex.join(map(str, drafts))}"
        )
    )
