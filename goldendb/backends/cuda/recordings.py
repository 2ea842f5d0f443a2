"""Repeats a recording: its launches, copies and memsets, in order and on one stream."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import zstandard
from cuda.bindings import driver

from goldendb.backends.cuda.errors import checked, translated_errors
from goldendb.backends.cuda.modules import Launcher, launch_config
from goldendb.backends.cuda.program import CudaProgram, DeviceMemory
from goldendb.backends.cuda.stopwatch import Stopwatch
from goldendb.model.dtypes import Array, to_numpy
from goldendb.model.plan import Plan
from goldendb.model.recording import Address, Copy, KernelLaunch, Recording, Region, Returned, Step

_Attribute = driver.CUfunction_attribute
_MEMSETS = {1: driver.cuMemsetD8Async, 2: driver.cuMemsetD16Async, 4: driver.cuMemsetD32Async}
_MOST_TIMED_STEPS = 200
_BUFFER_POINTER, _BUFFER_SIZE = 1, 2  # the keys of a launch's `extra`


class RecordedProgram(CudaProgram):
    def __init__(self, recording: Recording, plan: Plan, stream: Any, stopwatch: Stopwatch) -> None:
        self._recording = recording
        self._regions: dict[str, DeviceMemory] = {}
        self._resets: list[Launcher] = []  # put back what a region held before the call
        super().__init__(plan, stream, stopwatch)

    def _load(self, plan: Plan, resources: ExitStack) -> list[Launcher]:
        modules = []
        for cubin in self._recording.modules:
            modules.append(checked(driver.cuModuleLoadData(zstandard.decompress(cubin.data))))
            resources.callback(driver.cuModuleUnload, modules[-1])
        self._allocate_all(plan, resources)
        for region in self._recording.regions:
            address = None
            if region.variable:
                module, symbol = region.variable
                address = int(checked(driver.cuModuleGetGlobal(modules[module], symbol.encode()))[0])
            self._regions[region.name] = memory = DeviceMemory(region.size, address=address)
            resources.callback(memory.close)
        self._resets = [
            reset for region in self._recording.regions if (reset := self._reset(region, resources))
        ]
        return [self._launcher(step, modules) for step in self._recording.steps]

    def _address_of(self, name: str) -> int:
        return (self._regions.get(name) or self.memory[name]).address

    def _at(self, address: Address) -> int:
        return self._address_of(address.target) + address.offset

    def _queued(self, function: Callable[..., Any], *arguments: int) -> Launcher:
        stream = driver.CUstream(self._stream.handle)
        return lambda: checked(function(*arguments, stream))

    def _reset(self, region: Region, resources: ExitStack) -> Launcher | None:
        address = self._address_of(region.name)
        if region.contents:
            copy = DeviceMemory(region.size)
            resources.callback(copy.close)
            copy.write(np.frombuffer(region.contents.resolve(self._address_of), np.uint8))
            return self._queued(driver.cuMemcpyDtoDAsync, address, copy.address, region.size)
        is_zero = not (region.is_fresh or region.variable)
        return self._queued(_MEMSETS[1], address, 0, region.size) if is_zero else None

    def _launcher(self, step: Step, modules: list[Any]) -> Launcher:
        if isinstance(step, KernelLaunch):
            return self._kernel_launcher(step, modules[step.module])
        if isinstance(step, Copy):
            return self._queued(
                driver.cuMemcpyDtoDAsync, self._at(step.destination), self._at(step.source), step.size
            )
        return self._queued(_MEMSETS[step.width], self._at(step.destination), step.value, step.count)

    def _kernel_launcher(self, step: KernelLaunch, module: Any) -> Launcher:
        function = checked(driver.cuModuleGetFunction(module, step.symbol.encode()))
        allow = partial(driver.cuFuncSetAttribute, function)
        shared = _Attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        if step.shared_bytes > checked(driver.cuFuncGetAttribute(shared, function)):
            checked(allow(shared, step.shared_bytes))
        if step.carveout is not None:
            checked(allow(_Attribute.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, step.carveout))
        if step.cluster:
            checked(allow(_Attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1))
        config = launch_config(step, self._stream.handle, step.overlaps)
        data = step.parameters.resolve(self._address_of)
        packed, size = ctypes.create_string_buffer(data, len(data)), ctypes.c_size_t(len(data))

        def launch() -> None:
            words = _BUFFER_POINTER, ctypes.addressof(packed), _BUFFER_SIZE, ctypes.addressof(size), 0
            extra = (ctypes.c_void_p * len(words))(*words)
            checked(driver.cuLaunchKernelEx(config, function, 0, ctypes.addressof(extra) if data else 0))

        return launch

    def _restore(self) -> None:
        super()._restore()
        for reset in self._resets:
            reset()

    def call(self, reorder: bool, poison: int) -> dict[str, Array]:
        with translated_errors("repeat the recording"):
            for region in (region for region in self._recording.regions if region.is_fresh):
                self._queued(_MEMSETS[1], self._address_of(region.name), poison, region.size)()
            for reset in self._resets:
                reset()
        self.launch()
        return {array.name: self._read(array) for array in self._recording.returned}

    def _read(self, array: Returned) -> Array:
        dtype, target = to_numpy(array.dtype), array.first.target
        if not target:
            return np.empty(array.shape, dtype)
        memory = self._regions.get(target) or self.memory[target]
        assert isinstance(memory, DeviceMemory)
        offset = self._at(array.first) - memory.start
        return np.ndarray(array.shape, dtype, memory.read(), offset, array.strides)

    def time_steps(self, count: int) -> list[list[float]]:
        """Each finds the caches as the steps before it left them."""
        if not 1 < len(self._launchers) <= _MOST_TIMED_STEPS:
            return []
        with translated_errors("time the kernel"):
            return self._stopwatch.time_each(self._restore, self._launchers, count)
