"""`goldendb run`."""

import json
import os
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from goldendb.cli.common import BACKEND, OUTPUT_FILE, db_option, say, write_file
from goldendb.model.errors import UsageError
from goldendb.report.text import safe

if TYPE_CHECKING:
    from goldendb.model.run import Batch, Run
    from goldendb.project import Project
    from goldendb.runner.batch import RunOptions
    from goldendb.runner.selection import Predicate
    from goldendb.store import Store


@dataclass(frozen=True)
class _Request:
    paths: tuple[str, ...]
    backends: tuple[str, ...]
    keywords: str | None
    last_failed: bool
    shard: str | None
    scheduler: str | None
    jobs: int | None
    timeout: float | None
    repeat: int
    strict: bool | None
    ignore_conditions: bool
    cross_check: bool
    against: str | None
    rebuild: bool
    json_file: Path | None
    junit_file: Path | None
    markdown_file: Path | None
    quiet: bool
    db: str | None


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
@click.option("--shard", metavar="I/N", help="Only this part of the cases, as in 2/4.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--last-failed", is_flag=True, help="Only cases that failed when they last ran.")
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
    "--repeat",
    type=click.IntRange(1, 1_000_000),
    default=2,
    metavar="N",
    help="Launches to compare, in search of flaky cases. [default and least: 2]",
)
@click.option(
    "--strict/--no-strict", default=None, help="Fail on cases without a golden. [default: where CI is set]"
)
@click.option("--ignore-conditions", is_flag=True, help="Run cases on backends that their files exclude.")
@click.option("--cross-check", is_flag=True, help="Fail where the backends disagree.")
@click.option(
    "--against",
    metavar="REV",
    help="Compare with the cases as they were at a git revision, not with goldens.",
)
@click.option("--rebuild", is_flag=True, help="Compile every case again, whatever the cache holds.")
@click.option("--json", "json_file", type=OUTPUT_FILE, help="Write the verdicts as JSON.")
@click.option("--junit", "junit_file", type=OUTPUT_FILE, help="Write them as JUnit XML.")
@click.option("--markdown", "markdown_file", type=OUTPUT_FILE, help="Write a summary for a pull request.")
@click.option("-q", "--quiet", is_flag=True, help="List only the runs that need attention.")
@db_option
def run(**given: Any) -> None:
    """Run cases, store the runs, and hold them against their goldens."""
    request, start = _Request(**given), time.monotonic()
    from goldendb.pool.cluster import machine_for
    from goldendb.pool.machine import chosen_backends
    from goldendb.project import find_project
    from goldendb.runner.selection import find_files, keyword_filter, shard_filter

    sys.setswitchinterval(0.0005)  # a worker idles until the thread that feeds it gets the interpreter
    project = find_project()
    files, filters = (
        find_files(request.paths),
        [keyword_filter(request.keywords), shard_filter(request.shard)],
    )
    backends, strict = chosen_backends(request.backends, project), _is_strict(request, project)
    if request.cross_check and len(backends) < 2:
        raise UsageError("--cross-check needs two backends, as in --backend cuda --backend cpu")

    with machine_for(request.scheduler, request.jobs or project.settings.jobs) as machine:
        for backend in backends:
            # The driver and the compiler start while the database's libraries load.
            machine.start(backend)
            machine.toolchain("cuda", backend)
        from goldendb.api.database import open_store
        from goldendb.api.upkeep import rename_hints
        from goldendb.cli._progress import BatchDisplay
        from goldendb.runner.batch import run_files

        with closing(open_store(project, request.db, create=True)) as store:
            display = BatchDisplay(request.quiet)
            try:
                with display:
                    run_files(
                        project, store, machine, files, _options(request, filters, store, strict), display
                    )
            finally:
                runs = sorted(display.runs, key=lambda run: (run.name, run.device.backend))
                if display.batch:
                    _report(request, display.batch, runs, strict, time.monotonic() - start)
            if not request.against:
                say(map(safe, rename_hints(store, project, runs)))
    sys.exit(_exit_status(request, runs, strict))


def _is_strict(request: _Request, project: "Project") -> bool:
    if request.strict is not None or request.against:  # nobody can approve a case into an old revision
        return bool(request.strict)
    if project.settings.strict is not None:
        return project.settings.strict
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def _options(request: _Request, filters: "list[Predicate]", store: "Store", strict: bool) -> "RunOptions":
    from goldendb.api.last_failed import last_failed
    from goldendb.runner.batch import RunOptions

    if request.last_failed:
        failed = last_failed(store, strict)
        # A file that could not be read failed under its path alone.
        filters = [*filters, lambda name: name in failed or name.rpartition("[")[0] in failed]
    return RunOptions(
        request.backends,
        lambda name: all(wanted(name) for wanted in filters),
        request.timeout,
        max(request.repeat, 2),
        request.ignore_conditions,
        request.cross_check,
        request.against,
        request.rebuild,
    )


def _report(request: _Request, batch: "Batch", runs: "list[Run]", strict: bool, seconds: float) -> None:
    from goldendb.report import summary

    if runs:
        steps = [step for step in summary.next_steps(runs) if not (request.against and "approve" in step)]
        say(["", f"{summary.totals(runs)} in {seconds:.1f} s", *steps])
    if request.json_file:
        write_file(request.json_file, json.dumps(summary.as_json(batch, runs), indent=1).encode())
    if request.junit_file:
        from goldendb.report.junit import junit

        write_file(request.junit_file, junit(batch, runs, strict))
    if request.markdown_file:
        from goldendb.report.markdown import batch_markdown

        write_file(request.markdown_file, batch_markdown(batch, runs).encode())


def _exit_status(request: _Request, runs: "list[Run]", strict: bool) -> int:
    from goldendb.compare.verdicts import fails_batch

    if not runs and request.last_failed:
        say(["None of these cases failed when it last ran."])
        return 0
    if not runs:
        which = f"matches -k {request.keywords!r}" if request.keywords else "was found"
        shard = f"shard {request.shard} of " if request.shard else ""
        raise UsageError(f"no case {which} in {shard}{', '.join(request.paths)}")
    if all(run.verdict == "skip" for run in runs):
        raise UsageError("nothing ran: every case was skipped")
    if strict and any(run.verdict == "new" for run in runs):
        say(["Cases without a golden fail under --strict, which is the default where CI is set."])
    return int(
        any(fails_batch(run.verdict, run.speed.verdict if run.speed else None, strict) for run in runs)
    )
