"""Calls a case's function on goldendb's own buffers, in a worker that holds nothing but users' code."""

import ctypes
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Protocol

from goldendb import tracing
from goldendb.backends import Host, Memory
from goldendb.backends.library import LibraryEntry, load_library
from goldendb.binding import bind
from goldendb.interop.arrays import Strided
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import Array
from goldendb.model.errors import NotRecorded, Unsupported
from goldendb.model.kernel import LIBRARY, PYTHON
from goldendb.model.plan import POISONS, STREAM, Plan
from goldendb.model.recording import Recording
from goldendb.model.targets import BACKENDS
from goldendb.tracing.journal import Buffer
from goldendb.worker import supervision, tasks
from goldendb.worker.functions.files import Home, used_files
from goldendb.worker.loaded_case import LoadedCase

Call = Callable[[bool, int], Mapping[str, Array]]  # as `Calls.call`
AddressOf = Callable[[str], int]


class Function(Protocol):
    backend: str  # whose memory it gets
    shows_errors: bool  # whether we see one that it has taken from the runtime and passes on

    def bind(self, plan: Plan, address_of: AddressOf, resources: ExitStack) -> Call: ...

    def locate_returned(self) -> dict[str, Strided]:
        """The arrays of the latest call that lie on the GPU."""

    def toolchain(self) -> str:
        """What it has run with, for a function that was not built here."""


@dataclass(frozen=True)
class Called:
    trial: tasks.Trial
    recording: Recording | str | None  # unverified; or why there is none; or None where none is wanted
    files: dict[str, str]  # the digests of those that it used in place, by their paths
    toolchain: str


def call_function(
    case: Case,
    build: Build,
    backend: str,
    home: Home | None,
    timeout: float,
    launches: int,
    timed: bool,
    most_bytes: int,
) -> Called:
    """A recording keeps the contents of memory from before the call, up to `most_bytes` an allocation."""
    if not BACKENDS[backend].cuda_compiler:
        raise Unsupported(f"a function does not run on the {backend} backend")
    device = tasks.device(backend)
    supervision.stage("starting the recorder", tasks.COMPILE_SECONDS)
    recorder = tracing.recorder() if device.uuid else None
    _exit_plainly()
    function = _function(case, build, backend, home)
    host = _FunctionDevice(tasks.device(function.backend), device, function, recorder)  # type: ignore[arg-type]
    recording: Recording | str | None = None

    def record(loaded: LoadedCase) -> None:
        nonlocal recording
        assert isinstance(loaded.program, _FunctionProgram)
        loaded.prepare_timing()
        supervision.stage(supervision.KERNEL, timeout)
        try:
            recording = loaded.program.record(most_bytes)
        except NotRecorded as reason:
            recording = str(reason)

    bound = bind(tasks.resolve(case), build, backend)
    trial = tasks.try_case(
        host, build, bound, timeout, launches, timed and not recorder, record if recorder else None
    )
    return Called(trial, recording, used_files(home) if home else {}, function.toolchain())


@cache
def _exit_plainly() -> None:
    """A function's `exit` must give its status and its last words. PyCUDA's own handler would abort."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # the handlers run in reverse order
        libc.on_exit(libc["_exit"], None)
        libc["__cxa_atexit"](libc.fflush, None, None)


def _function(case: Case, build: Build, backend: str, home: Home | None) -> Function:
    if case.kernel.language == PYTHON and home:
        from goldendb.worker.functions.python import PythonFunction

        return PythonFunction(case, backend, home)
    if case.kernel.language == LIBRARY and home:
        from goldendb.worker.functions.binary import BinaryFunction

        return BinaryFunction(case, backend, home)
    return _BuiltFunction(build, backend)


@dataclass
class _BuiltFunction:
    """Each case loads its own copy, so that it gets no other's static variables."""

    build: Build
    backend: str
    shows_errors: bool = True

    def bind(self, plan: Plan, address_of: AddressOf, resources: ExitStack) -> Call:
        return LibraryEntry(load_library(self.build.binary.data, resources), plan.dispatches[0], address_of)

    def locate_returned(self) -> dict[str, Strided]:
        return {}

    def toolchain(self) -> str:
        return self.build.toolchain


@dataclass(frozen=True)
class _FunctionDevice:
    memory: Host
    device: Host
    function: Function
    recorder: tracing.Recorder | str | None

    @property
    def info(self) -> DeviceInfo:
        return self.device.info

    @property
    def uuid(self) -> str | None:
        return self.device.uuid

    def load(self, build: Build | Recording, plan: Plan) -> "_FunctionProgram":
        return _FunctionProgram(self, plan)


class _FunctionProgram:
    timing_method = "callable-wall"

    def __init__(self, on: _FunctionDevice, plan: Plan) -> None:
        self._on, self._allocations = on, plan.allocations
        self._checkpoint: dict[str, Array] = {}
        self.memory: dict[str, Memory] = {}
        with ExitStack() as resources:
            for allocation in plan.allocations:
                self.memory[allocation.name] = memory = on.memory.allocate(allocation.size, allocation.guard)
                resources.callback(memory.close)
            self._call = on.function.bind(plan, self._address_of, resources)
            self._resources = resources.pop_all()

    def _address_of(self, name: str) -> int:
        return self._on.device.stream if name == STREAM else self.memory[name].address

    def call(self, reorder: bool, poison: int) -> Mapping[str, Array]:
        recorder, device = self._on.recorder, self._on.device
        device.synchronize()  # a copy to the GPU may not have arrived, and the function's streams would not wait
        try:
            with (
                recorder.watching(poison, self._on.function.shows_errors)
                if isinstance(recorder, tracing.Recorder)
                else nullcontext()
            ):
                return self._call(reorder, poison)
        finally:
            device.synchronize()  # a fault is the cause of whatever else went wrong

    def launch(self, reorder: bool = False) -> None:
        self.call(reorder, POISONS[0])

    def record(self, most_bytes: int) -> Recording:
        on = self._on
        if not isinstance(on.recorder, tracing.Recorder):
            raise NotRecorded(on.recorder)
        if on.memory is not on.device:
            raise NotRecorded(
                'it gets NumPy arrays, which are not on the GPU. Set arrays = "torch" or "cupy"'
            )

        def call() -> dict[str, Strided]:
            self.launch()
            return on.function.locate_returned()

        buffers = {
            a.name: Buffer((address := self.memory[a.name].address) - a.guard, a.size + 2 * a.guard, address)
            for a in self._allocations
        }
        return on.recorder.record(call, buffers, most_bytes)

    def checkpoint(self, names: Collection[str]) -> None:
        self._checkpoint = {} if self._on.recorder else {name: self.memory[name].read() for name in names}

    def time(self, count: int) -> list[float]:
        samples = []
        for _ in range(count):
            for name, data in self._checkpoint.items():
                self.memory[name].write(data)
            start = time.perf_counter()
            self.call(False, -1)
            samples.append(time.perf_counter() - start)
        return samples

    def close(self) -> None:
        self._resources.close()
