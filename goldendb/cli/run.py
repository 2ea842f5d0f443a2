"""`goldendb run`."""

import json
import os
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldendb.cli.common import BACKEND, OUTPUT_FILE, db_option, say, write_file
from goldendb.model.errors import UsageError

if TYPE_CHECKING:
    from goldendb.model.run import Run


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--backend",
    "backends",
    type=BACKEND,
    multiple=True,
    help="May be repeated. [default: cuda with a GPU, else cpu]",
)
@click.option(
    "-k", "keywords", metavar="EXPR", help="Only cases whose names match, as in 'gemm and not n=8'."
)
@click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Worker processes. [default: one a core]"
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    metavar="SECONDS",
    help="For a launch, unless its case sets one. [default: 60]",
)
@click.option(
    "--strict/--no-strict", default=None, help="Fail on cases without a golden. [default: where CI is set]"
)
@click.option("--ignore-conditions", is_flag=True, help="Run cases on backends that their files exclude.")
@click.option("--cross-check", is_flag=True, help="Fail where the backends disagree.")
@click.option("--json", "json_file", type=OUTPUT_FILE, help="Write the verdicts here.")
@click.option("-q", "--quiet", is_flag=True, help="List only the runs that need attention.")
@db_option
def run(
    paths: tuple[str, ...],
    backends: tuple[str, ...],
    keywords: str | None,
    jobs: int | None,
    timeout: float | None,
    strict: bool | None,
    ignore_conditions: bool,
    cross_check: bool,
    json_file: Path | None,
    quiet: bool,
    db: str | None,
) -> None:
    """Run cases, store the runs, and hold them against their goldens."""
    start = time.monotonic()
    from goldendb.runner.machine import Machine, chosen_backends
    from goldendb.runner.project import find_project
    from goldendb.runner.selection import find_files, keyword_filter

    project = find_project()
    files, wanted = find_files(paths), keyword_filter(keywords)
    if cross_check and len(chosen_backends(backends, project)) < 2:
        raise UsageError("--cross-check needs two backends, as in --backend cuda --backend cpu")
    if strict is None:
        strict = _is_ci() if project.settings.strict is None else project.settings.strict

    with Machine(jobs or project.settings.jobs) as machine:
        for backend in chosen_backends(backends, project):
            machine.start(backend)  # the driver starts while the database's libraries load
        from goldendb.api.database import open_store
        from goldendb.cli._progress import BatchDisplay
        from goldendb.report import summary
        from goldendb.runner.batch import RunOptions, run_files

        options = RunOptions(
            backends, wanted, timeout, ignore_conditions=ignore_conditions, cross_check=cross_check
        )
        display = BatchDisplay(quiet)
        try:
            with closing(open_store(project, db, create=True)) as store, display:
                run_files(project, store, machine, files, options, display)
        finally:
            runs = sorted(display.runs, key=lambda run: (run.name, run.device.backend))
            if runs:
                say(
                    [
                        "",
                        f"{summary.totals(runs)} in {time.monotonic() - start:.1f} s",
                        *summary.next_steps(runs),
                    ]
                )
            if json_file and display.batch:
                write_file(json_file, json.dumps(summary.as_json(display.batch, runs), indent=1).encode())
    if not runs:
        raise UsageError(
            f"no case {'matches -k ' + repr(keywords) if keywords else 'was found'} in {', '.join(paths)}"
        )
    sys.exit(exit_status(runs, strict))


def _is_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def exit_status(runs: "list[Run]", strict: bool) -> int:
    from goldendb.compare.verdicts import fails_batch

    if all(run.verdict == "skip" for run in runs):
        raise UsageError("nothing ran: every case was skipped")
    if strict and any(run.verdict == "new" for run in runs):
        click.echo("Cases without a golden fail under --strict, which is the default where CI is set.")
    return int(
        any(fails_batch(run.verdict, run.speed.verdict if run.speed else None, strict) for run in runs)
    )
