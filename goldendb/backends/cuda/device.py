"""The GPU as a device."""

import atexit
from contextlib import suppress

import pycuda.driver as cuda
from cuda.bindings import driver

from goldendb.backends.cuda import versions
from goldendb.backends.cuda.errors import checked, translated_errors
from goldendb.backends.cuda.health import Health
from goldendb.backends.cuda.program import (
    BuiltProgram,
    CudaProgram,
    DeviceMemory,
    SpareModules,
    driver_version,
)
from goldendb.backends.cuda.stopwatch import Stopwatch
from goldendb.model.build import Build
from goldendb.model.device import DeviceInfo, cuda_features
from goldendb.model.errors import DeviceUnavailable
from goldendb.model.plan import Plan
from goldendb.model.recording import Recording

_OLDEST_DRIVER = (12, 4)  # for cuFuncGetParamInfo


class CudaDevice:
    def __init__(self) -> None:
        try:
            cuda.init()
            if driver_version() < _OLDEST_DRIVER:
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
            # Small buffers share a block, which the driver would otherwise map and unmap for every case.
            self._anchor = cuda.mem_alloc(1)
        except cuda.Error as error:
            raise DeviceUnavailable(f"{error}. {_start_up_remedy()}") from None
        self._spare = SpareModules()
        capability = device.compute_capability()
        architecture = "sm_{}{}".format(*capability)
        self._health = Health(device.pci_bus_id())
        release = _driver_name(self._health.driver_version)
        self.info = DeviceInfo("cuda", architecture, device.name(), release, cuda_features(capability))

    def load(self, build: Build | Recording, plan: Plan) -> CudaProgram:
        with translated_errors("load the case"):
            if isinstance(build, Build):
                return BuiltProgram(build, plan, self._stream, self._stopwatch, self._spare)
            from goldendb.backends.cuda.recordings import RecordedProgram

            return RecordedProgram(build, plan, self._stream, self._stopwatch)

    def allocate(self, size: int, guard: int) -> DeviceMemory:
        with translated_errors("load the case"):
            return DeviceMemory(size, guard)

    @property
    def stream(self) -> int:
        return int(self._stream.handle)

    def synchronize(self) -> None:
        with translated_errors("wait for the function"):
            cuda.Context.synchronize()

    def throttling(self) -> str | None:
        return self._health.throttling()


def _current_uuid() -> str:
    # The second version tells MIG instances apart. Since CUDA 13 it has the plain name.
    get_uuid = getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid)
    return bytes(checked(get_uuid(checked(driver.cuCtxGetDevice()))).bytes).hex()


def _start_up_remedy() -> str:
    with suppress(cuda.Error):  # a toolkit's stub of the driver does not even tell its version
        if mismatch := versions.newer_pycuda(cuda.get_version()[:2], driver_version()):
            return mismatch
    return "See whether `nvidia-smi` lists a free GPU"


def _driver_name(release: str | None) -> str:
    name = "CUDA {}.{}".format(*driver_version())
    return f"{release} ({name})" if release else name
