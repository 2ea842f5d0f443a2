"""Brings any library's array to the host."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from goldendb.interop import driver
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import Array
from goldendb.model.errors import CaseError
from goldendb.model.masks import as_array, has_mask
from goldendb.model.tensors import TORCH_FLOAT4 as TORCH_FLOAT4
from goldendb.model.tensors import from_torch

_DLPACK_CUDA = (2, 13)  # device and managed memory
_EXACT_INTEGERS = 2**53  # float64 holds all of those below this


@dataclass(frozen=True)
class Strided:
    """Where an array's elements lie."""

    address: int  # of its first element, which with a negative stride is not the lowest
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None

    @property
    def span(self) -> tuple[int, int]:
        """The lowest address, and the bytes from there to the end of the highest element."""
        if not self.strides or 0 in self.shape:
            return self.address, prod(self.shape) * self.dtype.itemsize
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        below = sum(reach for reach in reaches if reach < 0)
        return self.address + below, sum(map(abs, reaches)) + self.dtype.itemsize

    def over(self, memory: Array) -> Array:
        """The elements, given a copy of the span."""
        return np.ndarray(self.shape, self.dtype, memory, self.address - self.span[0], self.strides or None)


def on_device(array: Any) -> Strided | None:
    """By the CUDA array interface, which PyCUDA, CuPy, Numba, PyTorch and JAX all offer."""
    interface = getattr(array, "__cuda_array_interface__", None)
    if not interface:
        return None
    # The interface cannot name bfloat16, and PyCUDA's leaves out a struct's fields.
    dtype = getattr(array, "dtype", None)
    dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(interface["typestr"])
    strides = interface.get("strides")
    return Strided(interface["data"][0] or 0, dtype, tuple(interface["shape"]), strides and tuple(strides))


def to_host(array: Any) -> tuple[Array, DeviceInfo | None]:
    """The values once all queued work is done, and the GPU that held them. A mask is kept."""
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        gpu = _settled_gpu(array.device.index) if array.is_cuda else None
        return from_torch(array, torch), gpu
    if strided := on_device(array):
        if array.__cuda_array_interface__.get("mask") is not None:
            raise CaseError(f"this {type(array).__name__} has a mask on the GPU. Pass a NumPy masked array")
        with driver.context_of(strided.address):
            driver.synchronize()
            return strided.over(driver.read(*strided.span)), driver.current_device()
    try:
        kind, ordinal = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (None, None)
        gpu = _settled_gpu(ordinal) if kind in _DLPACK_CUDA else None
        if kind is None or hasattr(array, "__array__"):  # which, unlike NumPy's DLPack, carries bfloat16
            return as_array(array), gpu
        return (np.from_dlpack(array) if kind == 1 else np.from_dlpack(array, device="cpu")), gpu
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise CaseError(f"this {type(array).__name__} cannot be read as an array: {error}") from None


def unrounded(given: Any, array: Array) -> Array:
    """`array` is `given` on the host. Where making one type of its parts rounded an integer, a table becomes records."""
    if array.dtype.kind not in "fc" or not (parts := _parts(given)):
        return array
    if not (abs(array) >= _EXACT_INTEGERS).any() or not any(map(_has_inexact_integer, parts)):
        return array
    names = [str(name) for name in _column_names(given)]
    if has_mask(array) or len(set(names) - {""}) != len(parts):
        raise CaseError(
            f"as one array of {array.dtype}, this {type(given).__name__} would have its integers rounded. "
            "Check its parts one by one, or pass a NumPy array of the type that you mean"
        )
    columns = list(map(as_array, parts))
    fields = [(name, column.dtype) for name, column in zip(names, columns, strict=True)]
    return np.asarray(np.rec.fromarrays(columns, dtype=fields))


def _column_names(given: Any) -> list[Any]:
    """Of a table of Arrow, pandas, Polars or Dask."""
    return list(given.column_names if hasattr(given, "column_names") else getattr(given, "columns", ()))


def _parts(given: Any) -> Sequence[Any]:
    """A list's items, or a table's columns."""
    if isinstance(given, list | tuple):
        return given
    if (names := _column_names(given)) and hasattr(given, "items"):  # pandas' names may repeat
        return [column for _, column in given.items()]
    return [given[name] for name in names]


def _has_inexact_integer(given: Any) -> bool:
    if parts := _parts(given):
        return any(map(_has_inexact_integer, parts))
    values = as_array(given)
    return values.dtype.kind in "iu" and any(float(n) != n for n in np.ma.compressed(values).tolist())


def _settled_gpu(ordinal: int | None) -> DeviceInfo:
    with driver.context_of(ordinal=ordinal):
        driver.synchronize()
        return driver.current_device()
