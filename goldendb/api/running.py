"""Runs cases for the library and the pytest fixture, by the command line's own `run_files`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from goldendb.api.case import Case
from goldendb.api.result import Result, Results
from goldendb.formats.native.tables import unknown
from goldendb.model import case as model
from goldendb.model.case import MAX_TIMEOUT_SECONDS
from goldendb.model.errors import UsageError
from goldendb.model.run import Batch, Run
from goldendb.model.targets import BACKENDS
from goldendb.pool.machine import chosen_backends, warm_machine
from goldendb.project import Project
from goldendb.runner.batch import Observer, RunOptions, run_files
from goldendb.runner.selection import Selected, find_files, keyword_filter
from goldendb.store import Store

PathName = str | os.PathLike[str]


@dataclass(frozen=True)
class Launcher:
    store: Store
    project: Project
    batch: Batch | None = None  # without one, each call makes its own

    def run(
        self, case: Case | PathName, naming: Callable[[str], str], backend: str | None, timeout: float | None
    ) -> Results:
        """On one backend. `naming` gives a `Case` its name in the database; a file's cases have their own."""
        # The first of the project's backends is named outright, and the machine's default is left implied.
        backends = [backend] if backend else self.project.settings.backends[:1]
        if isinstance(case, Case):
            return self._run(
                [case._built(naming(case.name), self.project.root)], _options(backends, None, timeout)
            )
        return self.run_all([case], backends, None, timeout)

    def run_all(
        self, paths: Sequence[PathName], backends: Sequence[str], keywords: str | None, timeout: float | None
    ) -> Results:
        names = [os.fspath(path) for path in paths]
        results = self._run(find_files(names), _options(backends, keywords, timeout))
        if len(results) == 0:
            matching = f"matches {keywords!r}" if keywords else "was found"
            raise UsageError(f"no case {matching} in {', '.join(names) or 'no path at all'}")
        return results

    def default_backend(self) -> str:
        return chosen_backends((), self.project)[0]

    def _run(self, sources: Sequence[Selected | model.Case], options: RunOptions) -> Results:
        gathered = _Gatherer()
        with warm_machine(self.project.settings.jobs) as machine:
            run_files(self.project, self.store, machine, sources, options, gathered, self.batch)
        runs = sorted(gathered.runs, key=lambda run: (run.name, run.device.backend))
        return Results(Result(self.store, self.project, run) for run in runs)


def only(results: Results) -> Result:
    if len(results) > 1:
        raise UsageError(
            f"that is {len(results)} cases. Name one, as in {results[0].case!r}, or use run_all for them all"
        )
    return results[0]


def check_backend(backend: str) -> str:
    if backend not in BACKENDS:
        raise UsageError(str(unknown("backend", str(backend), BACKENDS)))
    return backend


def _options(backends: Sequence[str], keywords: str | None, timeout: float | None) -> RunOptions:
    if timeout is not None and not 0 < timeout <= MAX_TIMEOUT_SECONDS:
        raise UsageError(f"timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS} seconds, not {timeout}")
    named = [backends] if isinstance(backends, str) else backends
    return RunOptions(list(map(check_backend, named)), keyword_filter(keywords), timeout)


class _Gatherer(Observer):
    def __init__(self) -> None:
        self.runs: list[Run] = []

    def finished(self, run: Run) -> None:
        self.runs.append(run.without_payloads())
