"""Calls a library's entries by the convention of `compilers/include/goldendb/launch.h`."""

import ctypes
import platform
import re
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path

from goldendb.backends import Memory
from goldendb.backends.cpu.memory import FencedMemory, HostMemory, libc
from goldendb.model.build import Build
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import Array
from goldendb.model.errors import CaseError, KernelFault, Unsupported
from goldendb.model.plan import Allocation, Dispatch, Plan

_ERRORS = {1: KernelFault, 2: Unsupported, 3: CaseError}
_ALIGNMENT = 64


class _Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("cooperative", ctypes.c_uint),
        ("reorder", ctypes.c_uint),
        ("parameters", ctypes.POINTER(ctypes.c_void_p)),
        ("message", ctypes.c_char * 512),
    )


def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "", re.M)
    return model[1] if model else platform.machine()


class CpuDevice:
    uuid = None

    def __init__(self) -> None:
        self.info = DeviceInfo("cpu", platform.machine(), processor_name(), " ".join(platform.libc_ver()))

    def load(self, build: Build, plan: Plan) -> "CpuProgram":
        return CpuProgram(build, plan)


class CpuProgram:
    timing_method = "thread-time"

    def __init__(self, build: Build, plan: Plan) -> None:
        if any(dispatch.cluster for dispatch in plan.dispatches):
            raise Unsupported("thread block clusters do not run on the cpu backend")
        if any(dispatch.draw for dispatch in plan.dispatches):
            raise Unsupported("drawing needs the vulkan backend")
        self.memory: dict[str, Memory] = {}
        self._checkpoint: dict[str, Array] = {}
        with ExitStack() as resources:
            self._library = _load_library(build.binary.data, resources)
            for allocation in plan.allocations:
                self.memory[allocation.name] = memory = self._allocate(allocation)
                resources.callback(memory.close)
            self._calls = [self._prepare(dispatch) for dispatch in plan.dispatches]
            self._resources = resources.pop_all()

    def _allocate(self, allocation: Allocation) -> Memory:
        if allocation.texture or allocation.sampler:
            from goldendb.backends.cpu import textures

            return textures.create(allocation)
        if allocation.symbol:
            locate = self._library[allocation.symbol]
            locate.restype = ctypes.c_void_p
            return HostMemory(locate(), allocation.size)
        return FencedMemory(allocation.size, allocation.guard)

    def _prepare(self, dispatch: Dispatch) -> Callable[[bool], None]:
        function = self._library[dispatch.symbol]
        values = [p.resolve(lambda name: self.memory[name].address) for p in dispatch.parameters]
        arguments = [_aligned(value) for value in values]
        addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        launch = _Launch(
            dispatch.grid, dispatch.block, dispatch.shared_bytes, dispatch.cooperative, 0, addresses
        )

        def call(reorder: bool) -> None:
            for argument, value in zip(arguments, values, strict=True):
                argument.raw = value
            launch.reorder = reorder
            if status := function(ctypes.byref(launch)):
                raise _ERRORS[status](launch.message.decode(errors="replace"))

        return call

    def launch(self, reorder: bool = False) -> None:
        for call in self._calls:
            call(reorder)

    def checkpoint(self, names: Collection[str]) -> None:
        self._checkpoint = {name: self.memory[name].read() for name in names}

    def time(self, count: int) -> list[float]:
        samples = []
        for _ in range(count):
            for name, data in self._checkpoint.items():
                self.memory[name].write(data)
            # The kernel runs on this thread, whose own clock stops while other processes have the core.
            start = time.thread_time_ns()
            self.launch()
            samples.append((time.thread_time_ns() - start) / 1e9)
        return samples

    def close(self) -> None:
        self._resources.close()


def _aligned(value: bytes) -> "ctypes.Array[ctypes.c_char]":
    room = ctypes.create_string_buffer(len(value) + _ALIGNMENT)
    return (ctypes.c_char * len(value)).from_buffer(room, -ctypes.addressof(room) % _ALIGNMENT)


def _load_library(binary: bytes, resources: ExitStack) -> ctypes.CDLL:
    # The file stays while it is loaded, for the loader takes a reused inode for the same library.
    file = resources.enter_context(tempfile.NamedTemporaryFile(prefix="goldendb-", suffix=".so"))  # noqa: SIM115
    file.write(binary)
    file.flush()
    try:
        library = ctypes.CDLL(file.name)
    except OSError as error:
        raise CaseError(f"the build cannot be loaded: {str(error).replace(file.name + ': ', '')}") from None
    resources.callback(libc.dlclose, ctypes.c_void_p(library._handle))
    return library
