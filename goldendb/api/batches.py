"""Runs a batch, for the command line, the library and the pytest fixture alike.

It loads the database's libraries late, so that the workers can start meanwhile.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldendb.api.files import empty_files, write_file
from goldendb.api.request import Request
from goldendb.compare.verdicts import fails_batch
from goldendb.model.case import Case, Unchecked, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.hints import naming_database
from goldendb.model.run import Batch, Run
from goldendb.model.text import listed
from goldendb.pool.cluster import Cluster
from goldendb.pool.machine import Machine, chosen_backends, warm_machine
from goldendb.project import Project, find_project, under_root
from goldendb.report.coverage import unchecked_lines
from goldendb.report.rivals import change_lines, compares_nothing, compile_time
from goldendb.runner.selection import Selected, find_files, keyword_filter, shard_filter

if TYPE_CHECKING:
    from goldendb.api.session import Session


@dataclass
class Progress:
    """Gathers a batch as it runs. A subclass may also show it."""

    batch: Batch | None = None
    runs: list[Run] = field(default_factory=list)  # without payloads, and by name once it has ended
    strict: bool = False
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    has_left_out: bool = False  # cases that `last_failed` knows to be fine
    unchecked: list[Unchecked] = field(default_factory=list)
    groups: list[list[Run]] = field(default_factory=list)  # of `same_across`, without payloads
    threshold: float = 0.0  # for the compile time over all cases, in percent
    began: float = field(default_factory=time.monotonic)

    def compilers(self, new: str | None, old: str | None) -> None:
        """Their names, where any was chosen."""
        if old and new == old:
            self.notes.append("warning: the two toolchains are the same build of the compiler")

    def started(self, batch: Batch, devices: Sequence[DeviceInfo], missing: dict[str, str]) -> None:
        """`missing` says why a backend has no device."""
        self.batch = batch

    def found(self, runs: int, files_read: int, files: int) -> None:
        """Files are read while cases run, so the total is known only at the end."""

    def finished(self, run: Run) -> None:
        self.runs.append(run.without_payloads())

    def compared(self, group: Sequence[Run]) -> None:
        self.groups.append([run.without_payloads() for run in group])

    def passed_over(self, parts: Sequence[Unchecked]) -> None:
        self.unchecked += parts

    def ended(self, batch: Batch) -> None:
        """Also when it was interrupted."""

    def summary_lines(self, batch: Batch, names_unchecked: bool = False) -> list[str]:
        """What the totals do not say."""
        changes = change_lines(self.runs, self.threshold) if batch.against_toolchain else ()
        return [*changes, *unchecked_lines(self.unchecked, names_unchecked)]

    @property
    def has_only_skips(self) -> bool:
        return {run.verdict for run in self.runs} == {"skip"} and not self.has_left_out

    @property
    def has_compared_nothing(self) -> bool:
        """Whether an old toolchain gave no outputs at all, as one that is broken would."""
        return self.batch is not None and not self.has_failed and compares_nothing(self.batch, self.runs)

    @property
    def has_failed(self) -> bool:
        if (mean := compile_time(self.runs)) and mean.verdict(self.threshold) == "slower":
            return True
        return any(fails_batch(run, self.strict) for run in self.runs)


def run_command(request: Request, location: str | None, progress: Progress) -> None:
    """With a database and workers of its own."""
    empty_files(request.json, request.junit, request.markdown)
    project = find_project()
    request.check(project)
    files = find_files(request.paths, project.root, links := list[Path]())
    with _machine(request, project) as machine:
        for backend in chosen_backends(request.backends_in(project), project):
            machine.start(backend)
            if request.toolchain is None:
                machine.toolchain("cuda", backend)
        from goldendb.api.session import open_session
        from goldendb.goldens.orphans import rename_hints

        with open_session(location, True, project) as session:
            _run(session, machine, request, files, links, progress, None)
            progress.notes += [f"warning: {problem}"] if (problem := project.git_problem) else []
            if not request.has_stand_in:
                progress.notes += session.creation(progress.runs)
                progress.notes += unused_goldens(session, progress.runs)
                progress.notes += rename_hints(session.goldens, progress.runs)


def unused_goldens(session: "Session", runs: Sequence[Run]) -> list[str]:
    """Warns where a case has goldens that it was not compared with."""
    from goldendb.goldens.orphans import lost_goldens

    return [
        *session.unused_goldens(runs, "run goldendb in that folder"),
        *lost_goldens(session.goldens, runs),
    ]


def run_in(
    session: "Session", request: Request, cases: Sequence[Case] = (), batch: Batch | None = None
) -> Progress:
    """Runs the request's paths and `cases` on this process's workers. The runs join `batch`, or make a new one."""
    empty_files(request.json, request.junit, request.markdown)
    progress = Progress()
    request.check(session.project)
    files = find_files(request.paths, session.project.root, links := list[Path]())
    is_usual = request.scheduler is None and request.jobs is None
    with (
        warm_machine(session.project.settings.jobs)
        if is_usual
        else _machine(request, session.project) as machine
    ):
        _run(session, machine, request, [*files, *cases], links, progress, batch)
    return progress


def default_backend(project: Project) -> str:
    return chosen_backends((), project)[0]


def _machine(request: Request, project: Project) -> AbstractContextManager[Machine]:
    jobs = request.jobs or project.settings.jobs
    return Machine(jobs) if request.scheduler is None else Cluster(request.scheduler, jobs)


def wanted_cases(
    session: "Session", request: Request, notes: list[str]
) -> Callable[[Case | Unrunnable], bool]:
    """By -k and --shard. A file that cannot be read has no variants to match, so its goldens' names stand in."""
    from goldendb.runner.finder import stands_for_file

    matches, is_in_shard = keyword_filter(request.keywords), shard_filter(request.shard)
    matching_files = cache(lambda: {e.path for e in session.goldens.approvals() if matches(e.name)})

    def is_wanted(case: Case | Unrunnable) -> bool:
        if not is_in_shard(case.group):
            return False
        if matches(case.name) or (stands_for_file(case) and case.path in matching_files()):
            return True
        if isinstance(case, Unrunnable) and stands_for_file(case) and case.verdict == "error":
            note = f"warning: {case.path} cannot be read, so -k could not be matched against its cases"
            notes.extend([note] * (note not in notes))
        return False

    return is_wanted


def _run(
    session: "Session",
    machine: Machine,
    request: Request,
    sources: Sequence[Selected | Case],
    links: Sequence[Path],
    progress: Progress,
    batch: Batch | None,
) -> None:
    from goldendb.formats.expected_failures import read_lists
    from goldendb.runner.batch import run_files
    from goldendb.runner.finder import RunOptions
    from goldendb.runner.last_failed import LastFailed
    from goldendb.runner.unused_overrides import unused_overrides

    project = session.project
    progress.strict, progress.threshold = request.is_strict(project), project.settings.slowdown_percent
    sanitize, last_failed = request.sanitizing(project), None
    new, old = request.toolchains(project)
    if request.last_failed:
        last_failed = LastFailed(
            session.goldens, progress.strict, request.has_stand_in, sanitize, machine, new
        )
    folders = [folder for path in request.paths if (folder := under_root(project.root, path)).is_dir()]
    options = RunOptions(
        request.backends_in(project),
        wanted_cases(session, request, progress.notes),
        request.timeout,
        max(request.repeat, 2),
        request.ignore_conditions,
        request.cross_check,
        request.against,
        request.rebuild,
        last_failed.wants if last_failed else lambda _: True,
        sanitize,
        folders,
        toolchain=new,
        timed=request.timing,
        against_toolchain=old,
        labels=request.labels,
        expected_failures=read_lists(request.expected_failures, project.root),
    )
    with reporting(request, progress):
        lost = run_files(session.goldens, machine, sources, options, progress, batch)
    if lost:
        progress.notes.append(
            f"warning: these cases exist only at {request.against}, so they were not compared: {listed(lost)}"
        )
    files = [source.path for source in sources if isinstance(source, Selected)]
    progress.notes += session.passed_over([k for k in links if not any(f.is_relative_to(k) for f in files)])
    progress.notes += [] if request.has_stand_in else session.left_out(folders)
    progress.notes += unused_overrides(project, options, progress.runs) if files else []
    progress.has_left_out = bool(last_failed and last_failed.has_left_out)
    if not progress.runs and not progress.has_left_out:
        hint = (
            "" if files else ". A case file's name ends in .case.toml. To draft one: goldendb init KERNEL.cu"
        )
        raise request.no_case(hint)


@contextmanager
def reporting(request: Request, progress: Progress) -> Iterator[None]:
    """The files are written for an interrupted batch too, and say so."""
    finished = False
    try:
        yield
        finished = True
    finally:
        progress.runs.sort(key=lambda run: (run.name, run.device.backend))
        progress.seconds = time.monotonic() - progress.began
        if progress.batch:
            batch = replace(progress.batch, finished=finished)
            try:
                progress.ended(batch)
            finally:  # the terminal may have gone
                with naming_database(None):  # they are read on other machines
                    _write_reports(request, batch, progress)


def _write_reports(request: Request, batch: Batch, progress: Progress) -> None:
    runs = progress.runs
    if request.json:
        from goldendb.report.summary import as_json

        write_file(
            Path(request.json), json.dumps(as_json(batch, runs, progress.unchecked), indent=1).encode()
        )
    if request.junit:
        from goldendb.report.junit import junit

        write_file(Path(request.junit), junit(batch, runs, progress.strict, progress.threshold))
    if request.markdown:
        from goldendb.report.markdown import batch_markdown

        write_file(
            Path(request.markdown), batch_markdown(batch, runs, progress.summary_lines(batch)).encode()
        )
