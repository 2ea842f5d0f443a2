"""Element types, and their NumPy equivalents."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from goldendb.model.base import Data

Array = NDArray[Any]

# A device holds two of these in a byte. `int4` and `uint4` are CUDA's vectors.
PACKED: dict[str, np.dtype[Any]] = {
    "float4_e2m1fn": np.dtype(ml_dtypes.float4_e2m1fn),
    "packed_int4": np.dtype(ml_dtypes.int4),
    "packed_uint4": np.dtype(ml_dtypes.uint4),
}
SCALARS: dict[str, np.dtype[Any]] = {
    **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{name: np.dtype(name) for name in ("bool", "float16", "float32", "float64", "complex64", "complex128")},
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
}


class Field(Data, frozen=True):
    name: str
    dtype: "DType"
    offset: int
    shape: tuple[int, ...] = ()


class Record(Data, frozen=True):
    """A struct. Bytes that no field covers are padding, which is never compared."""

    fields: tuple[Field, ...]
    size: int


DType = str | Record  # a string is a key of SCALARS


@cache
def to_numpy(dtype: DType) -> np.dtype[Any]:
    if isinstance(dtype, str):
        return SCALARS[dtype]
    return np.dtype(
        {
            "names": [field.name for field in dtype.fields],
            "formats": [(to_numpy(field.dtype), field.shape) for field in dtype.fields],
            "offsets": [field.offset for field in dtype.fields],
            "itemsize": dtype.size,
        }
    )


def size_of(dtype: DType, shape: Sequence[int] = ()) -> int:
    return to_numpy(dtype).itemsize * prod(shape)


def alignment_of(dtype: DType) -> int:
    """As in CUDA C++, where a complex number is aligned to its whole size."""
    if isinstance(dtype, str):
        return size_of(dtype)
    return max((alignment_of(field.dtype) for field in dtype.fields), default=1)


def word_of(dtype: DType) -> int:
    """The size of the numbers that the type is made of."""
    return min(alignment_of(dtype), 8)


def is_packed(dtype: DType) -> bool:
    return dtype in PACKED


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype == SCALARS["bfloat16"]


def has_floats(dtype: DType) -> bool:
    return any(is_float(leaf.dtype) for _, leaf in leaves(np.zeros(0, to_numpy(dtype))))


def describe(dtype: DType, shape: Sequence[int] = ()) -> str:
    """For example `float32[4, 8]` or `{pos: float32[3], id: int32}`."""
    if isinstance(dtype, Record):
        dtype = "{" + ", ".join(f"{f.name}: {describe(f.dtype, f.shape)}" for f in dtype.fields) + "}"
    return dtype + (str(list(shape)) if shape else "")


def view(data: bytes | Array, dtype: DType, shape: Sequence[int]) -> Array:
    return np.frombuffer(data, to_numpy(dtype)).reshape(shape)


def leaves(array: Array, path: str = "") -> Iterator[tuple[str, Array]]:
    """Views of the real numbers within an array, each under its field's path, such as `.pos` or `.imag`."""
    if array.dtype.names:
        for name in array.dtype.names:
            yield from leaves(array[name], f"{path}.{name}")
    elif array.dtype.kind == "c":
        yield f"{path}.real", array.real
        yield f"{path}.imag", array.imag
    else:
        yield path, array


def bits_of(array: Array) -> Array:
    return array.view(f"u{array.dtype.itemsize}")


def without_padding(data: bytes | Array, dtype: DType) -> bytes:
    """The same elements, with zeros in their padding."""
    if isinstance(dtype, str):
        return bytes(data)
    source = np.frombuffer(data, to_numpy(dtype))
    clean = np.zeros(source.nbytes, np.uint8)
    for (_, target), (_, values) in zip(leaves(clean.view(source.dtype)), leaves(source), strict=True):
        bits_of(target)[...] = bits_of(values)
    return clean.tobytes()
