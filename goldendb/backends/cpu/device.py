"""The host as a device, and programs loaded on it."""

import ctypes
import platform
import re
import time
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from goldendb.backends import Memory
from goldendb.backends.cpu.memory import FencedMemory, HostMemory
from goldendb.backends.cpu.segments import writable_memory
from goldendb.backends.library import LibraryEntry, load_library
from goldendb.backends.variables import Variables, symbol_spans
from goldendb.model.build import Build
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import Array
from goldendb.model.errors import Unsupported
from goldendb.model.plan import POISONS, STREAM, Allocation, Plan
from goldendb.model.recording import Recording


def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "", re.M)
    return model[1] if model else platform.machine()


class CpuDevice:
    uuid = None
    stream = 0

    def __init__(self) -> None:
        self.info = DeviceInfo("cpu", platform.machine(), processor_name(), " ".join(platform.libc_ver()))

    def load(self, build: Build | Recording, plan: Plan) -> "CpuProgram":
        assert isinstance(build, Build)
        return CpuProgram(build, plan)

    def allocate(self, size: int, guard: int) -> Memory:
        return FencedMemory(size, guard)

    def synchronize(self) -> None:
        pass


class CpuProgram:
    timing_method = "thread-time"

    def __init__(self, build: Build, plan: Plan, watch: int = 0) -> None:
        """A sanitized build needs the address of a `Watch`."""
        if any(dispatch.cluster for dispatch in plan.dispatches):
            raise Unsupported("thread block clusters do not run on the cpu backend")
        if any(dispatch.draw for dispatch in plan.dispatches):
            raise Unsupported("drawing needs the vulkan backend")
        self.memory: dict[str, Memory] = {}
        self._checkpoint: dict[str, Array] = {}
        with ExitStack() as resources:
            self._library = load_library(build.binary.data, resources)
            for allocation in plan.allocations:
                self.memory[allocation.name] = memory = self._allocate(allocation)
                resources.callback(memory.close)
            symbols = symbol_spans(plan, self._address_of)
            self._variables = Variables(writable_memory(self._library, build.binary.data, symbols))
            self._calls = [
                LibraryEntry(self._library, dispatch, self._address_of, watch) for dispatch in plan.dispatches
            ]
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

    def _address_of(self, name: str) -> int:
        return 0 if name == STREAM else self.memory[name].address

    def call(self, reorder: bool, poison: int) -> dict[str, Array]:
        return {name: array for call in self._calls for name, array in call(reorder, poison).items()}

    def launch(self, reorder: bool = False) -> None:
        self._variables.restore()
        self.call(reorder, POISONS[0])
        self._variables.note_changes()

    def checkpoint(self, names: Collection[str]) -> None:
        self._checkpoint = {name: self.memory[name].read() for name in names}

    def time(self, count: int) -> list[float]:
        samples = []
        for _ in range(count):
            for name, data in self._checkpoint.items():
                self.memory[name].write(data)
            self._variables.restore(self._variables.changing)
            # The kernel runs on this thread, whose own clock stops while other processes have the core.
            start = time.thread_time_ns()
            self.call(False, POISONS[0])
            samples.append((time.thread_time_ns() - start) / 1e9)
        return samples

    def close(self) -> None:
        self._resources.close()
