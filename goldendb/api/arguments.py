"""Converts a kernel's arguments from Python values to the buffers and values of a case."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from goldendb.formats.native.arguments import ArgumentReader
from goldendb.formats.native.dtypes import read_dtype, read_shape
from goldendb.formats.native.spelling import NO_PARAMS
from goldendb.formats.native.tables import ArgumentTable, at, read_table
from goldendb.interop.arrays import to_host
from goldendb.model import tolerance as model
from goldendb.model.blob import Blob
from goldendb.model.case import MAX_BUFFER_BYTES, Access, Buffer, Bytes, Pointer, Return, Value
from goldendb.model.casting import cast, from_numpy
from goldendb.model.dtypes import Array, DType, size_of, word_of
from goldendb.model.errors import CaseError
from goldendb.model.expectations import ExpectedValues


class Tolerance(TypedDict, total=False):
    """How far an output may differ. An element passes within `ulp` units in the last place, or within `atol +
    rtol * |expected|`.
    """

    ulp: int
    atol: float
    rtol: float


@dataclass(frozen=True, eq=False)
class Out:
    """An output buffer. The kernel must write every element, unless `partial` is true."""

    shape: int | Sequence[int]
    dtype: DTypeLike
    _: KW_ONLY
    tolerance: Tolerance | None = None
    expect: Any = None
    expect_tolerance: Tolerance | None = None
    unordered: bool = False
    partial: bool = False


@dataclass(frozen=True, eq=False)
class InOut:
    """A buffer that starts as a copy of `array`, and that the kernel changes."""

    array: Any
    _: KW_ONLY
    tolerance: Tolerance | None = None
    expect: Any = None
    expect_tolerance: Tolerance | None = None
    unordered: bool = False


@dataclass(frozen=True)
class Scratch:
    """A workspace buffer, whose contents are never compared."""

    shape: int | Sequence[int]
    dtype: DTypeLike


@dataclass(frozen=True)
class Address:
    """A pointer into another argument's buffer, at an offset in bytes."""

    buffer: str
    offset: int = 0


def read_argument(name: str, given: Any, symbol: bool = False, is_wide: bool = False) -> Buffer | Value:
    """Converts one argument. With `is_wide`, Python's floats keep their 64 bits."""
    if is_wide and type(given) in (float, complex):
        given = np.asarray(given)[()]
    if isinstance(given, Out | InOut):
        with at("tolerance"):
            tolerance = read_tolerance(given.tolerance)
        if isinstance(given, InOut):
            return buffer_of(name, to_host(given.array)[0], "inout", tolerance, given.unordered, symbol)
        return Buffer(name, *_type(given), "out", None, (), tolerance, given.partial, given.unordered, symbol)
    if isinstance(given, Scratch):
        return Buffer(name, *_type(given), "scratch", symbol=symbol)
    if isinstance(given, list | tuple):
        raise CaseError("a Python list has no dtype. Pass a NumPy array instead")
    value = _pointer(name, given) if given is None or isinstance(given, Address) else _scalar(name, given)
    if value is None:
        return buffer_of(name, to_host(given)[0], symbol=symbol)
    return (
        Buffer(name, value.dtype, (), "in", Bytes(Blob(value.data)), value.pointers, symbol=True)
        if symbol
        else value
    )


def read_expectation(given: Any, buffer: Buffer) -> ExpectedValues | None:
    if not isinstance(given, Out | InOut) or given.expect is None:
        return None
    with at("expect_tolerance"):
        slack = buffer.tolerance if given.expect_tolerance is None else read_tolerance(given.expect_tolerance)
    with at("expect"):
        data = cast(to_host(given.expect)[0], buffer.dtype, buffer.shape, pad=buffer.partial)
    return ExpectedValues(buffer.name, Blob(data, word_of(buffer.dtype)), slack)


def read_return(name: str, given: Mapping[str, Any]) -> Return:
    """Reads the rules for a returned array, given with the keys of a case file's `[returns]`. `expect` may be
    any array.
    """
    with at(f"returns.{name}"):
        if not isinstance(given, Mapping):
            raise CaseError('expected a dict such as {"tolerance": {"rtol": 1e-5}}')
        table = read_table(
            plain({key: value for key, value in given.items() if key != "expect"}), ArgumentTable
        )
        table.expect = None if given.get("expect") is None else to_host(given["expect"])[0]
        return ArgumentReader(NO_PARAMS, Path()).returned(name, table)


def read_tolerance(given: object) -> model.Tolerance:
    if given is not None and not isinstance(given, dict):
        raise CaseError(f'expected a dict such as {{"rtol": 1e-5}} or {{"ulp": 2}}, got {given!r}')
    return ArgumentReader(NO_PARAMS, Path()).tolerance(plain(given)) or model.EXACT


def buffer_of(
    name: str,
    array: Array,
    access: Access = "in",
    tolerance: model.Tolerance = model.EXACT,
    unordered: bool = False,
    symbol: bool = False,
) -> Buffer:
    """Makes a buffer that holds a copy of the array, in C order."""
    dtype = from_numpy(array.dtype)
    _check_size(dtype, array.shape)
    contents = Bytes(Blob(cast(array, dtype, array.shape), word_of(dtype)))
    return Buffer(name, dtype, array.shape, access, contents, (), tolerance, False, unordered, symbol)


def plain(given: Any) -> Any:
    """Converts a value to the types that TOML gives, so that it gets the same checks as a case file's."""
    if isinstance(given, dict):
        return {key: plain(value) for key, value in given.items()}
    if isinstance(given, list | tuple):
        return [plain(item) for item in given]
    return given.tolist() if isinstance(given, np.generic | np.ndarray) else given


def _pointer(name: str, given: Address | None) -> Value:
    with at("offset"):
        pointers = (Pointer(0, given.buffer, NO_PARAMS.integer(plain(given.offset), 0)),) if given else ()
    return Value(name, "uint64", bytes(8), pointers=pointers, is_pointer=True)


def _scalar(name: str, given: Any) -> Value | None:
    """Python's numbers take 32 bits. Where the kernel wants another type, its signature says so."""
    if isinstance(given, np.generic):
        dtype = from_numpy(given.dtype)
    elif isinstance(given, int) and not isinstance(given, bool):
        dtype = "int32" if -(2**31) <= given < 2**31 else "int64" if given < 2**63 else "uint64"
    elif isinstance(given, bool | float | complex):
        dtype = "bool" if isinstance(given, bool) else "float32" if isinstance(given, float) else "complex64"
    else:
        return None
    return Value(name, dtype, cast(given, dtype, ()))


def _type(given: Out | Scratch) -> tuple[DType, tuple[int, ...]]:
    with at("dtype"):
        try:
            # A string means what it does in a case file, where "float" is C's.
            is_named = isinstance(given.dtype, str)
            dtype = read_dtype(given.dtype, NO_PARAMS) if is_named else from_numpy(np.dtype(given.dtype))
        except TypeError:
            raise CaseError(
                f'expected a NumPy dtype or a name such as "float32", got {given.dtype!r}'
            ) from None
    with at("shape"):
        shape = read_shape(plain(given.shape), NO_PARAMS)
    _check_size(dtype, shape)
    return dtype, shape


def _check_size(dtype: DType, shape: tuple[int, ...]) -> None:
    if (size := size_of(dtype, shape)) > MAX_BUFFER_BYTES:
        raise CaseError(f"it takes {size:,} bytes; the limit is {MAX_BUFFER_BYTES >> 30} GiB per buffer")
