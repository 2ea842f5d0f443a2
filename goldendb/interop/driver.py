"""The few calls of CUDA's driver that we need, by ctypes, since a PyTorch or CuPy user has no PyCUDA."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

import numpy as np

from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import Array
from goldendb.model.errors import DeviceUnavailable, GoldenDBError

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_POINTER_CONTEXT, _POINTER_DEVICE = 1, 9


class DriverError(GoldenDBError):
    pass


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise DeviceUnavailable("NVIDIA's driver (libcuda) is not installed") from None
    if status := library.cuInit(0):
        raise DeviceUnavailable(
            f"CUDA could not be initialized (error {status}). See whether `nvidia-smi` lists a GPU"
        )
    return library


def call(name: str, *arguments: object) -> None:
    if not hasattr(_library(), name):
        raise DeviceUnavailable(f"the NVIDIA driver lacks {name}. Update it to 555 or later")
    if status := getattr(_library(), name)(*arguments):
        text = ctypes.c_char_p()
        _library().cuGetErrorString(status, byref(text))
        raise DriverError(f"{name}: {(text.value or b'unknown error').decode()}")


def ask(name: str, kind: Any, *arguments: object) -> Any:
    """For a function that answers through its first parameter."""
    answer = kind()
    call(name, byref(answer), *arguments)
    return answer.value


@contextmanager
def context_of(address: int = 0, ordinal: int | None = None) -> Iterator[c_void_p]:
    """Makes current the context that owns the address, or else the device's, or else keeps the current one."""
    context = None
    if address:
        # Memory from a stream's pool belongs to a device, and to no context.
        ordinal = ask("cuPointerGetAttribute", c_int, _POINTER_DEVICE, c_uint64(address))
        with suppress(DriverError):
            context = ask("cuPointerGetAttribute", c_void_p, _POINTER_CONTEXT, c_uint64(address))
    elif ordinal is None:
        context = ask("cuCtxGetCurrent", c_void_p)
    handle = c_void_p(context or _primary_context(ordinal or 0))
    call("cuCtxPushCurrent_v2", handle)
    try:
        yield handle
    finally:
        ask("cuCtxPopCurrent_v2", c_void_p)


@cache
def _primary_context(ordinal: int) -> int:
    return int(ask("cuDevicePrimaryCtxRetain", c_void_p, ask("cuDeviceGet", c_int, ordinal)))


def attribute(number: int) -> int:
    """Of the current context's device."""
    return int(ask("cuDeviceGetAttribute", c_int, number, ask("cuCtxGetDevice", c_int)))


def current_device() -> DeviceInfo:
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), ask("cuCtxGetDevice", c_int))
    version = ask("cuDriverGetVersion", c_int)
    architecture = f"sm_{attribute(_CAPABILITY_MAJOR)}{attribute(_CAPABILITY_MINOR)}"
    return DeviceInfo(
        "cuda", architecture, name.value.decode(), f"CUDA {version // 1000}.{version % 1000 // 10}"
    )


def current_uuid() -> str:
    """Of the current context's device, in hex."""
    uuid = ctypes.create_string_buffer(16)
    call("cuDeviceGetUuid_v2", uuid, ask("cuCtxGetDevice", c_int))
    return uuid.raw.hex()


def synchronize() -> None:
    """Waits for every stream."""
    call("cuCtxSynchronize")


def read(address: int, size: int) -> Array:
    data = np.empty(size, np.uint8)
    if size:
        call("cuMemcpy", c_void_p(data.ctypes.data), c_uint64(address), c_size_t(size))
    return data


def allocation_at(address: int) -> tuple[int, int] | None:
    """The start and size of the allocation that holds an address."""
    start, size = c_uint64(), c_size_t()
    try:
        call("cuMemGetAddressRange_v2", byref(start), byref(size), c_uint64(address))
    except DriverError:
        return None
    return start.value, size.value


def variable(module: int, name: str) -> tuple[int, int]:
    """The address and size of a module's `__device__` or `__constant__` variable."""
    start, size = c_uint64(), c_size_t()
    call("cuModuleGetGlobal_v2", byref(start), byref(size), c_void_p(module), name.encode())
    return start.value, size.value


def is_building_graph(stream: int) -> bool:
    status = c_int()
    call("cuStreamIsCapturing", c_void_p(stream), byref(status))
    return bool(status.value)
