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
    help="Write the cases to this folder. Existing files are never replaced.",
)
@click.option(
    "-k", "kernels", metavar="EXPR", help="Capture only the kernels whose names match, as in 'blur or scan'."
)
@click.option(
    "--per-kernel",
    type=click.IntRange(1),
    default=4,
    show_default=True,
    metavar="N",
    help="Keep at most this many cases for each kernel.",
)
@click.option(
    "--max-mib",
    type=click.FloatRange(0, 4096, min_open=True),
    default=64,
    show_default=True,
    metavar="MIB",
    help="Leave out any launch whose buffers are larger than this many MiB.",
)
def capture(
    command: tuple[str, ...], folder: Path, kernels: str | None, per_kernel: int, max_mib: float
) -> None:
    """Run a CUDA program and save its kernel launches as cases.

    COMMAND is the program and its arguments, as in `goldendb capture -o cases -- python train.py`.
    """
    from goldendb.capturing.command import capture_command

    status, captured = capture_command(command, folder, kernels, per_kernel, max_mib)
    # Standard output is the program's alone.
    click.echo(repr(captured), err=True)
    if captured.cases:
        click.echo(safe(f"Next: goldendb run {shlex.quote(str(folder))}"), err=True)
    sys.exit(status or (0 if captured.cases else 2))
