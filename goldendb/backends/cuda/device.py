"""The GPU, its memory, and programs loaded on it."""

import atexit
from collections.abc import Collection
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import pycuda.driver as cuda
from cuda.bindings import driver

from goldendb.backends import Memory
from goldendb.backends.cuda import versions
from goldendb.backends.cuda.errors import checked, translated_errors
from goldendb.backends.cuda.health import Health
from goldendb.backends.cuda.modules import DriverModule, PyCudaModule, load_module
from goldendb.backends.cuda.stopwatch import Stopwatch
from goldendb.model.build import Build
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import Array
from goldendb.model.errors import CaseError, DeviceUnavailable, Unsupported
from goldendb.model.plan import Allocation, Plan

_OLDEST_DRIVER = (12, 4)  # for cuFuncGetParamInfo
_FEATURES_SINCE = {
    (5, 0): "hardware-device double int16 int64 bindless atomic-float atomic-int64 realtime-clock wave-ops",
    (6, 0): "half",
    (8, 0): "bfloat16",
    (8, 9): "fp8",
}


class CudaDevice:
    def __init__(self) -> None:
        try:
            cuda.init()
            if _driver_version() < _OLDEST_DRIVER:
                raise DeviceUnavailable(
                    "the NVIDIA driver is older than CUDA 12.4. Update it to 550 or later"
                )
            device = cuda.Device(0)
            # NVIDIA's bindings share the primary context.
            self._context = device.retain_primary_context()
            self._context.push()
            atexit.register(cuda.Context.pop)
            self.uuid = _current_uuid()
            self._stream = cuda.Stream()
            self._stopwatch = Stopwatch(device, self._stream)
        except cuda.Error as error:
            raise DeviceUnavailable(f"{error}. {_start_up_remedy()}") from None
        capability = device.compute_capability()
        features = " ".join(names for since, names in _FEATURES_SINCE.items() if capability >= since)
        architecture = "sm_{}{}".format(*capability)
        self._health = Health(device.pci_bus_id())
        release = _driver_name(self._health.driver_version)
        self.info = DeviceInfo("cuda", architecture, device.name(), release, tuple(features.split()))

    def load(self, build: Build, plan: Plan) -> "CudaProgram":
        with translated_errors("load the case"):
            return CudaProgram(build, plan, self._stream, self._stopwatch)

    def throttling(self) -> str | None:
        return self._health.throttling()


def _current_uuid() -> str:
    # The second version tells MIG instances apart. Since CUDA 13 it has the plain name.
    get_uuid = getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid)
    return bytes(checked(get_uuid(checked(driver.cuCtxGetDevice()))).bytes).hex()


def _driver_version() -> versions.Version:
    return versions.driver_version(cuda.get_driver_version())


def _start_up_remedy() -> str:
    with suppress(cuda.Error):  # a toolkit's stub of the driver does not even tell its version
        if mismatch := versions.newer_pycuda(cuda.get_version()[:2], _driver_version()):
            return mismatch
    return "See whether `nvidia-smi` lists a free GPU"


def _driver_name(release: str | None) -> str:
    name = "CUDA {}.{}".format(*_driver_version())
    return f"{release} ({name})" if release else name


def _load(build: Build, plan: Plan, stream: Any) -> DriverModule | PyCudaModule:
    try:
        return load_module(build.binary.data, plan.dispatches, stream)
    except cuda.Error as error:
        mismatch = versions.newer_compiler(build.toolchain, _driver_version())
        if not mismatch or isinstance(error, cuda.MemoryError):
            raise
        raise CaseError(f"the driver cannot load the build ({error}). {mismatch}") from None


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

    def close(self) -> None:
        if self._owned is not None:
            self._owned.free()


class CudaProgram:
    def __init__(self, build: Build, plan: Plan, stream: Any, stopwatch: Stopwatch) -> None:
        if any(dispatch.draw for dispatch in plan.dispatches):
            raise Unsupported("drawing needs the vulkan backend")
        self.timing_method = stopwatch.method
        self.memory: dict[str, Memory] = {}
        self._stream, self._stopwatch = stream, stopwatch
        self._device_copies: list[tuple[DeviceMemory, DeviceMemory]] = []
        self._host_copies: list[tuple[Memory, Array]] = []
        with ExitStack() as resources:
            self._module = _load(build, plan, stream)
            resources.callback(self._module.close)
            for allocation in plan.allocations:
                self.memory[allocation.name] = memory = self._allocate(allocation)
                resources.callback(memory.close)
            self._launchers = [
                self._module.launcher(dispatch, [p.resolve(self._address_of) for p in dispatch.parameters])
                for dispatch in plan.dispatches
            ]
            self._resources = resources.pop_all()

    def _address_of(self, name: str) -> int:
        return self.memory[name].address

    def _allocate(self, allocation: Allocation) -> Memory:
        if allocation.texture or allocation.sampler:
            from goldendb.backends.cuda import textures

            return textures.create(allocation)
        if allocation.symbol:
            return DeviceMemory(allocation.size, address=self._module.variable(allocation.symbol))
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
                    copy = DeviceMemory(memory.span)
                    self._resources.callback(copy.close)
                    cuda.memcpy_dtod_async(copy.start, memory.start, memory.span, self._stream)
                    self._device_copies.append((memory, copy))
                else:
                    self._host_copies.append((memory, memory.read()))

    def _restore(self) -> None:
        for memory, copy in self._device_copies:
            cuda.memcpy_dtod_async(memory.start, copy.start, memory.span, self._stream)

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
        with suppress(cuda.Error):  # after a fault nothing can be freed, and the process is about to end
            self._resources.close()
