"""`goldendb init`."""

import shlex
from pathlib import Path

import click

from goldendb.cli.common import OUTPUT_FILE, db_option
from goldendb.report.text import safe


@click.command()
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--entry", metavar="NAME", help="Only this kernel. [default: a case file for each]")
@click.option("-o", "--output", type=OUTPUT_FILE, help="[default: NAME.case.toml beside the source]")
@db_option
def init(source: Path, entry: str | None, output: Path | None, db: str | None) -> None:
    """Draft a case file from a CUDA kernel's signature."""
    from goldendb.api.drafts import write_drafts

    drafts = []
    for path in write_drafts(source, entry, output):
        drafts.append(path)
        click.echo(safe(f"Wrote {path}"))
    click.echo(
        safe(
            f"Its sizes and values are guesses. Check them, then: goldendb run {shlex.join(map(str, drafts))}"
        )
    )
