"""Memory on the GPU, and programs loaded on it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import ExitStack, suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pycuda.driver as cuda
from cuda.bindings import driver

from goldendb.backends import Memory
from goldendb.backends.cuda import versions
from goldendb.backends.cuda.errors import checked, translated_errors
from goldendb.backends.cuda.modules import (
    DriverModule,
    Launcher,
    PyCudaModule,
    load_module,
    needs_driver_module,
)
from goldendb.backends.cuda.stopwatch import Stopwatch
from goldendb.backends.cuda.tensor_maps import parameter_bytes
from goldendb.backends.variables import Variables, symbol_spans, without
from goldendb.compilers.cubins import cubins_in
from goldendb.compilers.signature import demangled
from goldendb.model.blob import Blob
from goldendb.model.build import Build
from goldendb.model.dtypes import Array
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.plan import Allocation, Plan

_SPARE_MODULES = 4
_STAGING_BYTES = 64 << 20
# These headers leave dozens of constants among the variables, and each would cost every launch two copies.
_CONSTANT = re.compile(r"(_INTERNAL_\w+::)?(goldendb|cuda::std|thrust|cub)::")


def driver_version() -> versions.Version:
    return versions.driver_version(cuda.get_driver_version())


@cache
def _staging() -> Array:
    """Page-locked, so that the GPU writes to it directly."""
    return np.asarray(cuda.pagelocked_empty(_STAGING_BYTES, np.uint8))


class DeviceMemory:
    def __init__(self, size: int, guard: int = 0, address: int | None = None) -> None:
        self.span = size + 2 * guard
        self._owned = None
        if address is None:
            self._owned = cuda.mem_alloc(max(self.span, 1))
            address = int(self._owned)
        self.start = address
        self.address = self.start + guard

    def write(self, data: Array) -> None:
        with translated_errors("write a buffer"):
            cuda.memcpy_htod(self.start, data)

    def read(self) -> Array:
        data = np.empty(self.span, np.uint8)
        with translated_errors("read a buffer"):
            cuda.memcpy_dtoh(data, self.start)
        return data

    # NVIDIA's bindings take 64-bit sizes where some of PyCUDA's functions take 32.

    def write_at(self, start: int, data: Array) -> None:
        with translated_errors("write a buffer"):
            checked(driver.cuMemcpyHtoD(self.start + start, data.ctypes.data, len(data)))
            cuda.Context.synchronize()  # the bindings may be set to a stream that a launch does not wait for

    def fill(self, start: int, size: int, byte: int) -> None:
        with translated_errors("write a buffer"):
            checked(driver.cuMemsetD8(self.start + start, byte, size))
            cuda.Context.synchronize()

    def read_at(self, start: int, size: int) -> Array:
        with translated_errors("read a buffer"):
            data = _staging()[:size] if size <= _STAGING_BYTES else np.empty(size, np.uint8)
            if size:
                checked(driver.cuMemcpyDtoH(data.ctypes.data, self.start + start, size))
        return data

    def queue_copy_of(self, source: "DeviceMemory", stream: Any) -> None:
        checked(driver.cuMemcpyDtoDAsync(self.start, source.start, self.span, driver.CUstream(stream.handle)))

    def close(self) -> None:
        if self._owned is not None:
            with suppress(cuda.Error):  # after a fault nothing can be freed, and the process is about to end
                self._owned.free()


class CudaProgram(ABC):
    def __init__(self, plan: Plan, stream: Any, stopwatch: Stopwatch) -> None:
        self.timing_method = stopwatch.method
        self.memory: dict[str, Memory] = {}
        self._stream, self._stopwatch = stream, stopwatch
        self._device_copies: list[tuple[DeviceMemory, DeviceMemory]] = []
        self._host_copies: list[tuple[Memory, Array]] = []
        with ExitStack() as resources:
            self._launchers = self._load(plan, resources)
            self._resources = resources.pop_all()

    @abstractmethod
    def _load(self, plan: Plan, resources: ExitStack) -> list[Launcher]: ...

    def _allocate_all(self, plan: Plan, resources: ExitStack) -> None:
        for allocation in plan.allocations:
            self.memory[allocation.name] = memory = self._allocate(allocation)
            resources.callback(memory.close)

    def _address_of(self, name: str) -> int:
        return self.memory[name].address

    def _allocate(self, allocation: Allocation) -> Memory:
        if allocation.texture or allocation.sampler:
            from goldendb.backends.cuda import textures

            return textures.create(allocation, DeviceMemory)
        return DeviceMemory(allocation.size, allocation.guard)

    def _enqueue(self) -> None:
        for launch in self._launchers:
            launch()

    def launch(self, reorder: bool = False) -> None:
        with translated_errors("launch the kernel"):
            self._enqueue()
            cuda.Context.synchronize()  # unlike a stream's, it flushes what the kernel printed

    def checkpoint(self, names: Collection[str]) -> None:
        self._device_copies, self._host_copies = [], []
        with translated_errors("keep a copy of the inputs"):
            for memory in (self.memory[name] for name in names):
                if isinstance(memory, DeviceMemory):
                    self._device_copies.append((memory, self._copy_of(memory)))
                else:
                    self._host_copies.append((memory, memory.read()))

    def _copy_of(self, memory: DeviceMemory) -> DeviceMemory:
        copy = DeviceMemory(memory.span)
        self._resources.callback(copy.close)
        copy.queue_copy_of(memory, self._stream)
        return copy

    def _restore(self) -> None:
        for memory, copy in self._device_copies:
            memory.queue_copy_of(copy, self._stream)

    def time(self, count: int) -> list[float]:
        with translated_errors("time the kernel"):
            if not self._host_copies:
                return self._stopwatch.time(self._restore, self._enqueue, count)
            seconds = []
            for _ in range(count):  # a texture is restored by the host, which cannot be queued
                for memory, data in self._host_copies:
                    memory.write(data)
                seconds += self._stopwatch.time(self._restore, self._enqueue, 1)
            return seconds

    def close(self) -> None:
        self._launchers.clear()
        with suppress(cuda.Error):
            self._resources.close()


class SpareModules:
    """Keeps the latest modules that are out of use, as loading one takes longer than a small launch."""

    def __init__(self) -> None:
        self._modules: list[tuple[object, DriverModule | PyCudaModule]] = []

    def take(self, key: object) -> DriverModule | PyCudaModule | None:
        index = next((i for i, (other, _) in enumerate(self._modules) if other == key), None)
        return None if index is None else self._modules.pop(index)[1]

    def keep(self, key: object, module: DriverModule | PyCudaModule) -> None:
        self._modules.append((key, module))
        if len(self._modules) > _SPARE_MODULES:
            self._modules.pop(0)[1].close()


class BuiltProgram(CudaProgram):
    def __init__(
        self, build: Build, plan: Plan, stream: Any, stopwatch: Stopwatch, spare: SpareModules
    ) -> None:
        if any(dispatch.draw for dispatch in plan.dispatches):
            raise Unsupported("drawing needs the vulkan backend")
        self._build, self._spare = build, spare
        self._initial_copies: dict[DeviceMemory, DeviceMemory] = {}  # of the variables that launches change
        super().__init__(plan, stream, stopwatch)

    def _load(self, plan: Plan, resources: ExitStack) -> list[Launcher]:
        # A module with variables that a launch or the case writes would pass them on to the next case.
        if _writable_symbols(self._build.binary) or any(allocation.symbol for allocation in plan.allocations):
            self._module = _load(self._build, plan, self._stream)
            resources.callback(self._module.close)
        else:
            key = self._build.binary.digest, needs_driver_module(plan.dispatches)
            self._module = self._spare.take(key) or _load(self._build, plan, self._stream)
            resources.callback(self._spare.keep, key, self._module)
        self._allocate_all(plan, resources)
        spans = without(self._writable_spans(), symbol_spans(plan, self._address_of))
        self._variables = Variables(DeviceMemory(len(span), address=span.start) for span in spans)
        return [
            self._module.launcher(
                dispatch, [parameter_bytes(p, self._address_of) for p in dispatch.parameters]
            )
            for dispatch in plan.dispatches
        ]

    def _allocate(self, allocation: Allocation) -> Memory:
        if allocation.symbol:
            return DeviceMemory(allocation.size, address=self._module.variable(allocation.symbol).start)
        return super()._allocate(allocation)

    def _writable_spans(self) -> list[range]:
        spans = []
        for symbol in _writable_symbols(self._build.binary):
            with suppress(cuda.Error):  # a fatbin's code for another GPU may have other variables
                spans.append(self._module.variable(symbol))
        return spans

    def launch(self, reorder: bool = False) -> None:
        self._variables.restore()
        super().launch(reorder)
        self._variables.note_changes()

    def time(self, count: int) -> list[float]:
        with translated_errors("keep a copy of the variables"):
            for variable in self._variables.changing:
                if variable not in self._initial_copies:
                    self._variables.restore([variable])
                    self._initial_copies[variable] = self._copy_of(variable)
        return super().time(count)

    def _restore(self) -> None:
        super()._restore()
        for variable, copy in self._initial_copies.items():
            variable.queue_copy_of(copy, self._stream)


@lru_cache(maxsize=8)
def _writable_symbols(image: Blob) -> set[str]:
    symbols = (symbol for cubin in cubins_in(image.data) for symbol in cubin.writable_symbols)
    return {symbol for symbol in symbols if not _CONSTANT.match(demangled(symbol))}


def _load(build: Build, plan: Plan, stream: Any) -> DriverModule | PyCudaModule:
    try:
        return load_module(build.binary.data, plan.dispatches, stream)
    except cuda.Error as error:
        mismatch = versions.newer_compiler(build.toolchain, driver_version())
        if not mismatch or isinstance(error, cuda.MemoryError):
            raise
        raise CaseError(f"the driver cannot load the build ({error}). {mismatch}") from None
