"""The commands that reproduce a stored run."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldendb.cli.common import BACKEND, db_option, opened, say
from goldendb.report.text import counted, indented, safe

if TYPE_CHECKING:
    from goldendb.api.replay import Replayed

_ELEMENTS = 4
_AGREEMENTS = {
    "same": "The outputs are identical to those of {}.",
    "close": "The outputs differ from those of {}, but are within the tolerance.",
    "different": "The outputs differ from those of {}.",
}


@click.command()
@click.argument("run_id", metavar="ID")
@click.option(
    "--backend", type=BACKEND, help="Compile the stored sources for this backend, and run them there."
)
@click.option(
    "--rebuild",
    is_flag=True,
    help="Compile the stored sources with the default compiler instead of using the stored binary.",
)
@click.option("--toolchain", metavar="NAME|KIND=PATH", help="Compile the stored sources with this compiler.")
@click.option(
    "--sanitize", is_flag=True, help="Also check the whole run for data races and invalid memory accesses."
)
@db_option
def replay(
    run_id: str, backend: str | None, rebuild: bool, toolchain: str | None, sanitize: bool, db: str | None
) -> None:
    """Repeat a stored run, using only the database.

    ID is a run's id, or any unambiguous prefix of it.

    This executes code from the database, so use only a database that you trust. The exit status is 0 if the
    run's outputs are reproduced, whether they were right or wrong.
    """
    from goldendb.api.replay import replay_run

    with opened(db) as session:
        replayed = replay_run(session, run_id, backend, rebuild, sanitize, toolchain)
        say(_replay_lines(replayed))
    sys.exit(int(not replayed.succeeded))


def _replay_lines(replayed: "Replayed") -> Iterator[str]:
    from msgspec.structs import replace

    from goldendb.model.run import short
    from goldendb.report.differences import diff_lines
    from goldendb.report.summary import device_line, run_lines

    original, run = replayed.original, replayed.run
    yield device_line(run.device)
    if run.build:
        yield safe(
            f"{'The stored' if run.build_key == original.build_key else 'A new'} build, by {run.build.toolchain}"
        )
        if original.build and original.build.spec and not run.build.spec:
            yield safe(
                f"The original was compiled by {original.build.toolchain}. To choose a compiler: --toolchain"
            )
    yield from run_lines(run)
    if replayed.agreement == "incomparable":
        yield f"No outputs to compare: {short(original.id)} gave {original.verdict}, and its replay {run.verdict}."
    else:
        yield _AGREEMENTS[replayed.agreement].format(short(original.id))
    if replayed.agreement == "different":
        yield from indented(f"Why: {replayed.why}", 2)
        yield from diff_lines(replace(run, expectation="none", repeat_outputs=None), original, _ELEMENTS)
    for report in replayed.reports:
        yield f"{report.tool}: {counted(len(report.findings), 'problem') if report.findings else 'clean'}"
        for finding in report.findings:
            yield from indented(finding.message, 2)
        yield from indented(report.log, 1) if report.findings else ()


@click.command()
@click.argument("run_id", metavar="ID")
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path),
    required=True,
    metavar="DIR",
    help="Write to this folder, which must be new or empty.",
)
@db_option
def repro(run_id: str, folder: Path, db: str | None) -> None:
    """Export a run as a folder for a bug report.

    ID is a run's id, or any unambiguous prefix of it. The folder gets the run's sources, binary, compiler
    command, inputs and expected outputs.
    """
    from goldendb.api.repro import write_repro

    with opened(db) as session:
        written = write_repro(session, run_id, folder)
    click.echo(safe(f"Wrote {folder}. The expected outputs are {written.expected}."))
    click.echo(safe(f"Next: cd {shlex.quote(str(folder))} && {written.command}"))
