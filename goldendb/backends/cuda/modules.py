"""A loaded cubin, and launches of its kernels."""

import ctypes
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import pycuda.driver as cuda
from cuda.bindings import driver

from goldendb.backends.cuda.errors import checked
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.plan import Dispatch
from goldendb.model.recording import KernelLaunch

Launcher = Callable[[], None]

_Attribute = driver.CUfunction_attribute


class DriverModule:
    """Through NVIDIA's bindings, for what PyCUDA lacks: parameter layouts, clusters, cooperative launches."""

    def __init__(self, cubin: bytes, stream: Any) -> None:
        self._handle = checked(driver.cuModuleLoadData(cubin))
        self._stream = stream

    def _function(self, dispatch: Dispatch) -> Any:
        return checked(driver.cuModuleGetFunction(self._handle, dispatch.symbol.encode()))

    def variable(self, symbol: str) -> range:
        address, size = map(int, checked(driver.cuModuleGetGlobal(self._handle, symbol.encode())))
        return range(address, address + size)

    def pack(self, dispatch: Dispatch, arguments: Sequence[bytes]) -> bytes:
        """The arguments at the offsets that the kernel reads them from. Checks that the launch can work."""
        function = self._function(dispatch)
        infos = (driver.cuFuncGetParamInfo(function, index) for index in itertools.count())
        layout = [info[1:] for info in itertools.takewhile(lambda info: not info[0], infos)]
        sizes, given = [size for _, size in layout], [len(argument) for argument in arguments]
        if sizes != given:
            raise CaseError(f"the kernel takes arguments of {sizes} bytes, but is given {given}")
        packed = bytearray()
        for (offset, _), argument in zip(layout, arguments, strict=True):
            packed = packed.ljust(offset, b"\0") + argument
        _check_resources(function, dispatch)
        return bytes(packed)

    def launcher(self, dispatch: Dispatch, arguments: Sequence[bytes]) -> Launcher:
        self.pack(dispatch, arguments)
        function = self._function(dispatch)
        dynamic_shared = _Attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(driver.cuFuncSetAttribute(function, dynamic_shared, dispatch.shared_bytes))
        config = launch_config(dispatch, self._stream.handle)
        storage = [ctypes.create_string_buffer(argument, len(argument)) for argument in arguments]

        def launch() -> None:
            addresses = (ctypes.c_void_p * len(storage))(*map(ctypes.addressof, storage))
            checked(driver.cuLaunchKernelEx(config, function, ctypes.addressof(addresses), 0))

        return launch

    def close(self) -> None:
        driver.cuModuleUnload(self._handle)


class PyCudaModule:
    def __init__(self, cubin: bytes, stream: Any) -> None:
        self._module = cuda.module_from_buffer(cubin)
        self._stream = stream
        # PyCUDA does not reveal a function's handle, so questions go to a second copy.
        self._twin = DriverModule(cubin, stream)

    def variable(self, symbol: str) -> range:
        address, size = map(int, self._module.get_global(symbol))
        return range(address, address + size)

    def launcher(self, dispatch: Dispatch, arguments: Sequence[bytes]) -> Launcher:
        packed = self._twin.pack(dispatch, arguments)
        function = self._module.get_function(dispatch.symbol)
        if dispatch.shared_bytes:
            function.set_attribute(
                cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, dispatch.shared_bytes
            )
        function.prepare([f"{len(packed)}s"])
        return lambda: function.prepared_async_call(
            dispatch.grid, dispatch.block, self._stream, packed, shared_size=dispatch.shared_bytes
        )

    def close(self) -> None:
        self._twin.close()
        del self._module


def needs_driver_module(dispatches: Sequence[Dispatch]) -> bool:
    """With a tensor map, the driver aligns the parameters itself."""
    return any(d.cluster or d.cooperative or any(p.tensor_map for p in d.parameters) for d in dispatches)


def load_module(cubin: bytes, dispatches: Sequence[Dispatch], stream: Any) -> DriverModule | PyCudaModule:
    return (DriverModule if needs_driver_module(dispatches) else PyCudaModule)(cubin, stream)


def _check_resources(function: Any, dispatch: Dispatch) -> None:
    """The driver would only say "invalid argument"."""
    threads = dispatch.block[0] * dispatch.block[1] * dispatch.block[2]
    most = checked(driver.cuFuncGetAttribute(_Attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function))
    if threads > most:
        raise CaseError(
            f"a block has {threads} threads, but registers or __launch_bounds__ allow only {most}"
        )
    device = cuda.Context.get_device()
    if dispatch.shared_bytes:
        static = checked(driver.cuFuncGetAttribute(_Attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function))
        limit = device.get_attribute(cuda.device_attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        if (needed := static + dispatch.shared_bytes) > limit:
            raise CaseError(f"a block needs {needed} bytes of shared memory, but this GPU has {limit}")
    if dispatch.cluster and device.compute_capability() < (9, 0):
        raise Unsupported("thread block clusters need sm_90 or later")


def launch_config(dispatch: Dispatch | KernelLaunch, stream: int, overlaps: bool = False) -> Any:
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = dispatch.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = dispatch.block
    config.sharedMemBytes = dispatch.shared_bytes
    config.hStream = driver.CUstream(stream)
    attributes = []
    if dispatch.cluster:
        cluster = driver.CUlaunchAttribute()
        cluster.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        dimensions = cluster.value.clusterDim
        dimensions.x, dimensions.y, dimensions.z = dispatch.cluster
        attributes.append(cluster)
    if dispatch.cooperative:
        cooperative = driver.CUlaunchAttribute()
        cooperative.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        cooperative.value.cooperative = 1
        attributes.append(cooperative)
    if overlaps:
        early = driver.CUlaunchAttribute()
        early.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        early.value.programmaticStreamSerializationAllowed = 1
        attributes.append(early)
    if attributes:
        config.attrs = attributes
    config.numAttrs = len(attributes)
    return config
