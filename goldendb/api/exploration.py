"""Explores cases, for the command line and the library alike."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from goldendb.api.batches import wanted_cases
from goldendb.api.request import PathName, Request
from goldendb.api.session import Session
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import UsageError
from goldendb.pool.machine import Machine
from goldendb.runner.finder import RunOptions
from goldendb.runner.selection import find_files
from goldendb.search.exploration import Budget as Budget
from goldendb.search.exploration import explore_files
from goldendb.search.explorer import Explored as Explored


@dataclass
class Exploration:
    """The outcome of `Database.explore` for each case."""

    cases: list[Explored] = field(default_factory=list)
    seconds: float = 0.0  # that the trials took

    @property
    def found(self) -> list[Explored]:
        """The cases for which a difference or a fault was found."""
        return [case for case in self.cases if case.status == "found"]

    @property
    def passed(self) -> bool:
        """Whether at least one case was explored, nothing was found, and no case had an error."""
        return {case.status for case in self.cases} - {"skip"} == {"clean"}

    def __bool__(self) -> bool:
        return self.passed


class Watcher:
    """Gathers an exploration as it goes. A subclass may also show it."""

    def __init__(self) -> None:
        self.exploration = Exploration()

    def started(self, device: DeviceInfo, cases: Sequence[Explored]) -> None:
        self.exploration.cases = list(cases)

    def advanced(self, seconds: float | None) -> None:
        self.exploration.seconds = seconds or 0.0

    def finished(self, case: Explored) -> None:
        return


def explore(
    session: Session,
    request: Request,
    budget: Budget,
    output: PathName,
    watcher: Watcher | None = None,
) -> Exploration:
    project, folder, watcher = session.project, Path(output), watcher or Watcher()
    request.check(project)
    if not 0 < budget.seconds < math.inf:
        raise UsageError(f"seconds must be a number above 0, not {budget.seconds}")
    if budget.inputs is not None and budget.inputs < 1:
        raise UsageError(f"inputs must be at least 1, not {budget.inputs}")
    if blocker := next((p for p in (folder, *folder.parents) if p.exists() and not p.is_dir()), None):
        raise UsageError(
            f"{blocker} is not a folder, so nothing could be written there. Name another with -o"
        )
    files = find_files(request.paths, project.root)
    backends = request.backends or project.settings.backends[:1]
    options = RunOptions(
        backends,
        wanted_cases(session, request, []),
        against=request.against,
        sanitize=request.sanitizing(session.project),
    )
    # Workers of its own, since a launch may still be under way after Ctrl-C.
    with Machine(request.jobs or project.settings.jobs) as machine, _switching_often():
        if not explore_files(session.goldens, machine, files, options, budget, folder, watcher):
            raise request.no_case()
    return watcher.exploration


@contextmanager
def _switching_often() -> Iterator[None]:
    """A worker idles until the thread that feeds it gets the interpreter, and a trial is shorter than the usual 5 ms."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
