"""Runs the cases of many files, and stores the runs as they finish."""

import dataclasses
import posixpath
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

import msgspec

from goldendb.checkout import checked_out
from goldendb.formats import read_cases, unchecked_parts
from goldendb.formats.context import ReadContext
from goldendb.goldens import Goldens
from goldendb.goldens.baselines import Baselines
from goldendb.goldens.revision import Evaluate, RevisionGoldens
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import Case, Unchecked, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import DeviceUnavailable, UsageError
from goldendb.model.overrides import Override
from goldendb.model.run import Batch, Run, new_id
from goldendb.model.text import escaped, listed
from goldendb.pool.machine import Machine, chosen_backends
from goldendb.pool.steps import Steps, drive, together
from goldendb.project import Project, name_from
from goldendb.runner.cache import Builder
from goldendb.runner.evaluation import Evaluator
from goldendb.runner.judge import cross_checked
from goldendb.runner.read_ahead import Readings, read_files
from goldendb.runner.rivals import OldToolchain, case_among
from goldendb.runner.sanitizing import Sanitize
from goldendb.runner.selection import Selected
from goldendb.runner.toolchains import names_of
from goldendb.runner.tuning import checked_across
from goldendb.store import Store
from goldendb.store.writer import begin_batch, finish_batch, save_runs

Placed = list[tuple[Case | Unrunnable, DeviceInfo]]  # one case, as each backend reads it
Keep = Callable[[Sequence[Run]], None]  # stores what these runs were compared with


@dataclass(frozen=True)
class RunOptions:
    backends: Sequence[str] = ()
    wanted: Callable[[Case | Unrunnable], bool] = lambda _: True
    timeout: float | None = None
    launches: int = 2
    ignore_conditions: bool = False
    cross_check: bool = False
    against: str | None = None  # a git revision, whose cases stand in for the goldens
    rebuild: bool = False
    needed: Callable[[Placed], bool] = lambda _: True
    sanitize: Sanitize = "usual"
    folders: Sequence[Path] = ()  # in which the files were sought
    toolchain: ToolchainSpec | None = None
    timed: bool = True
    against_toolchain: ToolchainSpec | None = None  # whose runs stand in for the goldens
    labels: Mapping[str, str] | None = None
    expected_failures: Sequence[Override] = ()

    def context(self, project: Project, device: DeviceInfo) -> ReadContext:
        return project.context(device, self.ignore_conditions, self.toolchain, self.expected_failures)


class Observer(Protocol):
    """Is told how a batch is going."""

    def compilers(self, new: str | None, old: str | None) -> None: ...

    def started(self, batch: Batch, devices: Sequence[DeviceInfo], missing: dict[str, str]) -> None: ...

    def found(self, runs: int, files_read: int, files: int) -> None: ...

    def finished(self, run: Run) -> None: ...

    def compared(self, group: Sequence[Run]) -> None: ...

    def passed_over(self, parts: Sequence[Unchecked]) -> None: ...


def open_devices(
    machine: Machine, options: RunOptions, project: Project
) -> tuple[list[DeviceInfo], dict[str, str]]:
    """A stand-in for each missing device, whose cases are then skipped, and the reasons."""
    devices, missing = [], {}
    for backend in chosen_backends(options.backends, project):
        device = machine.device(backend)
        if isinstance(device, str):
            if not (options.backends or project.settings.backends):
                # Falling back would turn a broken GPU machine's CI green.
                raise DeviceUnavailable(
                    f"this machine's GPU cannot be used: {device}. Or run with --backend cpu"
                )
            missing[backend] = device
            device = DeviceInfo.missing(backend)
        devices.append(device)
    return devices, missing


def stands_for_file(case: Case | Unrunnable) -> bool:
    """Whether it may take the place of variants that could not be read."""
    return isinstance(case, Unrunnable) and not case.variant


@dataclass
class CaseFinder:
    project: Project
    options: RunOptions
    devices: Sequence[DeviceInfo]
    missing: dict[str, str] = field(default_factory=dict)
    baselines: Baselines | None = None
    incomplete: set[str] = field(default_factory=set)  # the groups of which a case was not selected

    @cached_property
    def _contexts(self) -> list[ReadContext]:
        return [self.options.context(self.project, device) for device in self.devices]

    @cached_property
    def _old_contexts(self) -> dict[DeviceInfo, ReadContext]:
        return {
            c.device: dataclasses.replace(c, toolchain=self.options.against_toolchain) for c in self._contexts
        }

    def require_variants(self, sources: Sequence[Selected | Case]) -> None:
        """Refuses a named variant that its file lacks."""
        for file in (source for source in sources if isinstance(source, Selected) and source.variants):
            cases = [case for context in self._contexts for case in read_cases(file.path, context)]
            found = dict.fromkeys(case.variant for case in cases)
            if (absent := file.variants - found.keys()) and not any(map(stands_for_file, cases)):
                names = listed([f"[{variant}]" for variant in found if variant], 8)
                raise UsageError(
                    f"{self._contexts[0].relative(file.path)} has no case [{min(absent)}]. "
                    f"Its variants are: {names or 'none'}"
                )

    def cases(self, sources: Sequence[Selected | Case], jobs: int) -> Iterator[list[Placed]]:
        """Those of each source in turn."""
        paths = [source.path for source in sources if isinstance(source, Selected)]
        with closing(read_files(paths, self._contexts, jobs)) as readings:
            for source in sources:
                if isinstance(source, Case):
                    yield self._placed([[source]] * len(self.devices))
                else:
                    read = zip(next(readings), self._contexts, strict=True)
                    found = (cases or self._lost(source, context) for cases, context in read)
                    yield self._placed([[c for c in cases if self._is_wanted(c, source)] for cases in found])

    def for_old_toolchain(self, case: Case | Unrunnable, device: DeviceInfo) -> Case | Unrunnable:
        """A test's lines and its overrides may depend on the compiler."""
        if isinstance(case, Unrunnable) or not (file := self.project.root / case.path).is_file():
            return case
        return case_among(read_cases(file, self._old_contexts[device]), case.path, case.variant)

    def is_wanted_whole(self, path: Path) -> bool:
        return self.options.wanted(Unrunnable(self._contexts[0].relative(path), "", "skip", ""))

    def unchecked(self, path: Path) -> list[Unchecked]:
        """What no backend of the batch has a case for."""
        first, *others = (unchecked_parts(path, context) for context in self._contexts)
        return [part for part in first if all(part.line in {p.line for p in parts} for parts in others)]

    def _lost(self, file: Selected, context: ReadContext) -> list[Case | Unrunnable]:
        """A file without tests is passed over, as a module is, unless it has had some."""
        path = escaped(context.relative(file.path))
        has_had = self.baselines and self.baselines.has_cases(path, context.device)
        return [Unrunnable(path, "", "skip", "the file has no test any more")] if has_had else []

    def _is_wanted(self, case: Case | Unrunnable, file: Selected) -> bool:
        is_named = file.is_whole or case.variant in file.variants or stands_for_file(case)
        is_wanted = is_named and self.options.wanted(case)
        if not is_wanted and isinstance(case, Case) and case.tuning:
            self.incomplete.add(case.group)
        return is_wanted

    def _placed(self, readings: Readings) -> list[Placed]:
        by_name: dict[str, Placed] = {}
        for device, cases in zip(self.devices, readings, strict=True):
            for case in cases:
                is_error = isinstance(case, Unrunnable) and case.verdict == "error"
                if device.backend in self.missing and not is_error:
                    case = Unrunnable(case.path, case.variant, "skip", self.missing[device.backend])
                by_name.setdefault(case.name, []).append((case, device))
        needed = {_group_of(placed) for placed in by_name.values() if self.options.needed(placed)}
        return [placed for placed in by_name.values() if _group_of(placed) in needed]


def _group_of(placed: Placed) -> tuple[str, bool]:
    """Its name, and whether `same_across` made it."""
    tuned = next((case for case, _ in placed if isinstance(case, Case) and case.tuning), None)
    return (tuned.group, True) if tuned else (placed[0][0].name, False)


def run_files(
    goldens: Goldens,
    machine: Machine,
    files: Sequence[Selected | Case],
    options: RunOptions,
    observer: Observer,
    into: Batch | None = None,
) -> list[str]:
    """The runs make a batch of their own, which is marked as finished at the end, unless they go `into` another.

    Gives the files that have cases only at the revision of `--against`.
    """
    project, store = goldens.project, goldens.store
    batch = into or msgspec.structs.replace(project.new_batch("run", options.labels), finished=False)
    timeout, builder = options.timeout or project.settings.timeout, Builder(machine, store, options.rebuild)
    then = msgspec.structs.replace(batch, id=new_id(), command="against", finished=True, labels={})
    baselines: Baselines | None = None if options.against_toolchain else goldens
    lost: list[str] = []
    with ExitStack() as stack:
        if options.against:
            checkout = stack.enter_context(checked_out(project, options.against, options.toolchain))
            then = msgspec.structs.replace(then, git_commit=checkout.commit, git_branch=None, git_dirty=False)
            old = Evaluator(
                machine, builder, then.id, timeout, checkout.tree, timed=False, toolchain=options.toolchain
            )
            baselines = RevisionGoldens(store, checkout, then, old.evaluate, options.ignore_conditions)
            batch = msgspec.structs.replace(batch, against=checkout.commit)
        evaluator = Evaluator(
            *(machine, builder, batch.id, timeout, project.tree, options.launches, baselines),
            slowdown_percent=project.settings.slowdown_percent if options.timed else None,
            sanitize=options.sanitize,
            timed=options.timed,
            toolchain=options.toolchain,
        )
        finder = CaseFinder(project, options, *open_devices(machine, options, project), baselines)
        finder.require_variants(files)
        backends = [device.backend for device in finder.devices if device.exists]
        names = names_of(machine, options.toolchain, options.against_toolchain, backends)
        evaluate: Evaluate = evaluator.evaluate
        keep = baselines.copy_into_history if baselines else None
        if options.against_toolchain:
            batch = msgspec.structs.replace(
                batch, against_toolchain=names[1] or str(options.against_toolchain)
            )
            rival = OldToolchain(evaluator, options.against_toolchain, then, finder.for_old_toolchain)
            evaluate, keep = rival.evaluate, rival.copy_into_history
        begin_batch(store, batch)
        observer.compilers(*names)
        observer.started(batch, finder.devices, finder.missing)
        jobs = stack.enter_context(closing(_jobs(evaluate, machine.jobs, finder, files, observer)))
        record(store, batch, jobs, machine, observer.finished, keep)
        if options.against:
            paths = [name_from(project.root, file.path) for file in files if isinstance(file, Selected)]
            lost = checkout.lost_files(options.folders, paths, finder.devices[0])
    if into is None:
        finish_batch(store, batch.id)
    return lost


def _jobs(
    evaluate: Evaluate, readers: int, finder: CaseFinder, files: Sequence[Selected | Case], observer: Observer
) -> Generator[Steps[list[Run]], None, None]:
    def job(placed: Placed) -> Steps[list[Run]]:
        runs = []
        for case, device in placed:
            runs.append((yield from evaluate(case, device)))
        return cross_checked(runs) if finder.options.cross_check else runs

    def group_job(name: str, members: list[Placed]) -> Steps[list[Run]]:
        """None has its verdict until all have run."""
        results = yield from together(map(job, members), 2 * readers)
        runs = checked_across([run for runs in results for run in runs], name not in finder.incomplete)
        observer.compared(runs)
        return runs

    count, unchecked, imported = 0, list[Unchecked](), set[str]()
    for files_read, (file, cases) in enumerate(zip(files, finder.cases(files, readers), strict=True), 1):
        count += sum(map(len, cases))
        observer.found(count, files_read, len(files))
        kernels = [case.kernel for placed in cases for case, _ in placed if isinstance(case, Case)]
        imported.update(posixpath.join(kernel.base, name) for kernel in kernels for name in kernel.files)
        if isinstance(file, Selected) and file.is_whole and (cases or finder.is_wanted_whole(file.path)):
            unchecked += finder.unchecked(file.path)
        groups: dict[tuple[str, bool], list[Placed]] = {}
        for placed in cases:
            groups.setdefault(_group_of(placed), []).append(placed)
        for (name, is_tuned), members in groups.items():
            yield group_job(name, members) if is_tuned else job(*members)
    observer.passed_over([part for part in unchecked if part.line or part.path not in imported])


def record(
    store: Store,
    batch: Batch,
    jobs: Iterator[Steps[list[Run]]],
    machine: Machine,
    announce: Callable[[Run], None],
    keep: Keep | None = None,
) -> None:
    with Recorder(store, batch, announce, keep) as recorder:
        for runs in drive(jobs, width=3 * machine.jobs + 4):
            recorder.add(runs or [])


_EVERY_SECONDS = 0.25
_MAX_PENDING_BYTES = 32 << 20


class Recorder:
    """A run is announced only once it is stored. Leaving the block, by Ctrl-C too, stores the rest."""

    def __init__(
        self, store: Store, batch: Batch, announce: Callable[[Run], None], keep: Keep | None
    ) -> None:
        self._store, self._batch, self._announce, self._keep = store, batch, announce, keep
        self._pending: list[Run] = []
        self._pending_bytes = 0
        self._flushed_at = time.monotonic()

    def add(self, runs: list[Run]) -> None:
        self._pending += runs
        self._pending_bytes += sum(buffer.size for run in runs if run.case for buffer in run.case.buffers)
        if time.monotonic() - self._flushed_at > _EVERY_SECONDS or self._pending_bytes > _MAX_PENDING_BYTES:
            self._flush()

    def _flush(self) -> None:
        with _uninterrupted():
            runs, self._pending, self._pending_bytes = self._pending, [], 0
            if runs and self._keep:
                self._keep(runs)
            if runs:
                save_runs(self._store, self._batch, runs)
            for run in runs:
                self._announce(run)
        self._flushed_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C, and other requests to stop, back until the block has ended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupts: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: interrupts.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) is not None  # a handler from outside Python could not be put back
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    for interrupt in interrupts:
        signal.raise_signal(interrupt)
