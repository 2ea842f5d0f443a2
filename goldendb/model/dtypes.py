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
NARROW = PACKED | {
    name: np.dtype(getattr(ml_dtypes, name)) for name in ("float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu")
}
SCALARS: dict[str, np.dtype[Any]] = {
    **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{name: np.dtype(name) for name in ("bool", "float16", "float32", "float64", "complex64", "complex128")},
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    **NARROW,
}
# Those that NumPy lacks, each with a type of its own that holds all their values.
_WIDER = {SCALARS[n]: np.dtype("int8" if "int" in n else "float32") for n in ("bfloat16", *NARROW)}
_HALF_BYTES = frozenset(PACKED.values())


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
    return _WIDER.get(dtype, dtype).kind == "f"


def is_narrow_float(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize == 1 and is_float(dtype)


def widened(array: Array) -> Array:
    """The same values, in a type that NumPy itself can print and save."""
    return array.astype(_WIDER[array.dtype]) if array.dtype in _WIDER else array


def bit_width(dtype: np.dtype[Any]) -> int:
    return 4 if dtype in _HALF_BYTES else 8 * dtype.itemsize


def sign_bit(dtype: np.dtype[Any]) -> int:
    """Zero for a type that has no negative numbers."""
    is_unsigned = dtype.kind in "bu" or dtype in (NARROW["packed_uint4"], NARROW["float8_e8m0fnu"])
    return 0 if is_unsigned else 1 << bit_width(dtype) - 1


@cache
def finite_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The least and the greatest value."""
    if is_float(dtype):
        return float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max)
    return (0, 1) if dtype.kind == "b" else (int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max))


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
