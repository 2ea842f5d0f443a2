"""`goldendb capture`."""

import shlex
import sys
from pathlib import Path

import click

from goldendb.report.text import safe


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the cases. No file in it is replaced.",
)
@click.option("-k", "kernels", metavar="EXPR", help="Only kernels whose names match, as in 'blur or scan'.")
@click.option(
    "--per-kernel",
    type=click.IntRange(1),
    default=4,
    show_default=True,
    metavar="N",
    help="Cases to keep of each.",
)
@click.option(
    "--max-mib",
    type=click.FloatRange(0, 4096, min_open=True),
    default=64,
    show_default=True,
    metavar="MIB",
    help="Leave out a launch whose buffers take more.",
)
def capture(
    command: tuple[str, ...], folder: Path, kernels: str | None, per_kernel: int, max_mib: float
) -> None:
    """Run a CUDA program, and write its kernel launches as cases."""
    from goldendb.capturing.command import capture_command

    status, captured = capture_command(command, folder, kernels, per_kernel, max_mib)
    # Standard output is the program's alone.
    click.echo(repr(captured), err=True)
    if captured.cases:
        click.echo(safe(f"Next: goldendb run {shlex.quote(str(folder))}"), err=True)
    sys.exit(status or (0 if captured.cases else 2))
