"""Runs the cases of many files, and stores the runs as they finish."""

import posixpath
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Protocol, Self

import msgspec

from goldendb.checkout import checked_out
from goldendb.goldens import Goldens
from goldendb.goldens.baselines import Baselines
from goldendb.goldens.revision import Evaluate, RevisionGoldens
from goldendb.model.case import Case, Unchecked
from goldendb.model.device import DeviceInfo
from goldendb.model.run import Batch, Run, new_id
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps, drive, together
from goldendb.project import name_from
from goldendb.runner.cache import Builder
from goldendb.runner.evaluation import Evaluator
from goldendb.runner.finder import CaseFinder, Placed, RunOptions, group_of, open_devices
from goldendb.runner.judge import cross_checked
from goldendb.runner.rivals import OldToolchain
from goldendb.runner.selection import Selected
from goldendb.runner.toolchains import names_of
from goldendb.runner.tuning import checked_across, sharing_bytes
from goldendb.store import Store
from goldendb.store.writer import begin_batch, finish_batch, save_runs

Keep = Callable[[Sequence[Run]], None]  # stores what these runs were compared with


class Observer(Protocol):
    """Is told how a batch is going."""

    def compilers(self, new: str | None, old: str | None) -> None: ...

    def started(self, batch: Batch, devices: Sequence[DeviceInfo], missing: dict[str, str]) -> None: ...

    def found(self, runs: int, files_read: int, files: int) -> None: ...

    def finished(self, run: Run) -> None: ...

    def compared(self, group: Sequence[Run]) -> None: ...

    def passed_over(self, parts: Sequence[Unchecked]) -> None: ...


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
        seen: dict[object, object] = {}

        def member_job(placed: Placed) -> Steps[list[Run]]:
            return [sharing_bytes(run, seen) for run in (yield from job(placed))]

        results = yield from together(map(member_job, members), 2 * readers)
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
            groups.setdefault(group_of(placed), []).append(placed)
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
