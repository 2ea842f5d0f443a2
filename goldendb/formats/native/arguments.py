"""Reads one entry of `[args]` or `[symbols]`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

import numpy as np

from goldendb.formats.native import literals, npy
from goldendb.formats.native.dtypes import OfSource, names_source_type, read_dtype, read_shape
from goldendb.formats.native.params import Params
from goldendb.formats.native.tables import (
    ArgumentTable,
    RandomTable,
    Table,
    ToleranceTable,
    at,
    read_table,
    unknown,
)
from goldendb.model import casting
from goldendb.model.blob import Blob
from goldendb.model.case import (
    MAX_BUFFER_BYTES,
    Access,
    Arange,
    Buffer,
    Bytes,
    Contents,
    Fill,
    Pointer,
    Random,
    Return,
    Value,
)
from goldendb.model.dtypes import (
    Array,
    DType,
    bit_width,
    finite_range,
    is_float,
    is_narrow_float,
    leaves,
    size_of,
    to_numpy,
    word_of,
)
from goldendb.model.errors import CaseError
from goldendb.model.expectations import ExpectedValues
from goldendb.model.tolerance import EXACT, Tolerance

_CONTENTS = ("data", "fill", "arange", "random", "file")
_OF_OUTPUTS = ("partial", "unordered", "tolerance", "expect", "expect_tolerance")


@dataclass(frozen=True)
class BufferArgument:
    buffer: Buffer
    expected: ExpectedValues | None
    expect_tolerance: Tolerance


@dataclass(frozen=True)
class ArgumentReader:
    params: Params
    folder: Path
    file_for: Callable[[Path], Path] = Path  # what to open in a path's place
    of_source: OfSource | None = None

    def value(self, name: str, table: ArgumentTable) -> Value:
        if table.stream:
            _only(table, "a stream", "stream")
            return stream_value(name)
        if table.value is None:
            _only(table, "a pointer", "address", "offset", "null", "dtype")
            pointer = {key: getattr(table, key) for key in table.given("address", "offset", "null")}
            data, pointers = literals.encode(pointer, "uint64", (), self.params)
            return Value(name, "uint64", data, pointers=pointers, is_pointer=True)
        _only(table, "a value", "value", "dtype", "shape")
        dtype, shape = self._type(table, table.value)
        with at("value"):
            data, pointers = self._encode(table.value, table, dtype, shape)
        is_pointer = dtype == "uint64" and isinstance(table.value, dict)
        return Value(name, dtype, data, shape, pointers, is_pointer)

    def buffer(self, name: str, table: ArgumentTable, symbol: bool = False) -> BufferArgument:
        if misplaced := table.given("address", "offset", "null"):
            raise CaseError(f"a buffer cannot have the key {misplaced[0]!r}")
        access = self._access(table)
        with at("file"):
            stored = None if table.file is None else self._load(table.file)
        literal = next((raw for raw in (table.data, table.value) if raw is not None), None)
        if literal is None and isinstance(table.expect, list):
            literal = table.expect
        dtype, shape = self._type(table, literal, stored, default_shape=() if symbol else None)
        contents, pointers = self._contents(table, dtype, shape, stored)
        with at("tolerance"):
            tolerance = self.tolerance(table.tolerance) or EXACT
        with at("expect_tolerance"):
            expect_tolerance = self.tolerance(table.expect_tolerance) or tolerance
        buffer = Buffer(
            name, dtype, shape, access, contents, pointers, tolerance, table.partial, table.unordered, symbol
        )
        expected = None
        if table.expect is not None:
            with at("expect"):
                expected = ExpectedValues(name, self._expected(table, buffer), expect_tolerance)
        return BufferArgument(buffer, expected, expect_tolerance)

    def returned(self, name: str, table: ArgumentTable) -> Return:
        if extra := [key for key in table.given() if key not in _OF_OUTPUTS]:
            raise CaseError(
                f"{extra[0]!r} cannot be set for a returned array. The "
                f"allowed keys are: {', '.join(_OF_OUTPUTS)}"
            )
        with at("tolerance"):
            tolerance = self.tolerance(table.tolerance) or EXACT
        with at("expect_tolerance"):
            expect_tolerance = self.tolerance(table.expect_tolerance) or tolerance
        with at("expect"):
            raw = table.expect
            expected = (
                None
                if raw is None
                else casting.as_output(name, self._load(raw) if isinstance(raw, str) else raw)
            )
        return Return(name, tolerance, table.partial, table.unordered, expected, expect_tolerance)

    def _access(self, table: ArgumentTable) -> Access:
        access = table.access or "in"
        if access not in get_args(Access):
            with at("access"):
                raise unknown("access", access, get_args(Access))
        contents = table.given(*_CONTENTS, "value")
        if len(contents) > 1:
            raise CaseError(f"it has both {contents[0]!r} and {contents[1]!r}. Keep one")
        if contents and access == "out":
            raise CaseError(
                f'an `out` buffer has no contents. Remove {contents[0]!r}, or set access = "inout"'
            )
        if not contents and access in ("in", "inout"):
            raise CaseError(f'give it a value, or contents ({", ".join(_CONTENTS)}), or set access = "out"')
        if access in ("in", "scratch") and (idle := table.given(*_OF_OUTPUTS)):
            raise CaseError(f'{idle[0]!r} is for outputs. Set access = "inout" or "out"')
        if table.partial and access != "out":
            raise CaseError("'partial' is for `out` buffers")
        return cast(Access, access)

    def _type(
        self,
        table: ArgumentTable,
        literal: object,
        stored: Array | None = None,
        default_shape: tuple[int, ...] | None = None,
    ) -> tuple[DType, tuple[int, ...]]:
        if table.dtype is None and stored is None:
            raise CaseError('add a dtype, such as dtype = "float32"')
        if table.dtype is None and stored is not None and stored.dtype.kind == "V" and not stored.dtype.names:
            raise CaseError("add a dtype. A .npy file cannot name the types of ml_dtypes")
        with at("dtype"):
            inferred = stored is not None and table.dtype is None
            dtype = (
                casting.from_numpy(cast(Array, stored).dtype)
                if inferred
                else read_dtype(table.dtype, self.params, self.of_source)
            )
        shape = default_shape
        if table.shape is not None:
            with at("shape"):
                shape = read_shape(table.shape, self.params)
        elif stored is not None:
            shape = stored.shape
        elif literal is not None:
            shape = literals.shape_of(literal, dtype)
        if shape is None:
            raise CaseError("add a shape, such as shape = [1024]")
        if (size := size_of(dtype, [extent or 1 for extent in shape])) > MAX_BUFFER_BYTES:
            raise CaseError(f"it takes {size:,} bytes; the limit is {MAX_BUFFER_BYTES >> 30} GiB per buffer")
        return dtype, shape

    def _contents(
        self, table: ArgumentTable, dtype: DType, shape: tuple[int, ...], stored: Array | None
    ) -> tuple[Contents | None, tuple[Pointer, ...]]:
        for key in table.given(*_CONTENTS, "value"):
            with at(key):
                if stored is not None:
                    return Bytes(Blob(casting.cast(stored, dtype, shape), word_of(dtype))), ()
                if key == "arange":
                    return Arange(), ()
                if key == "random":
                    return self._random(read_table(table.random, RandomTable), dtype), ()
                if key == "fill":
                    return self._fill(table, dtype), ()
                data, pointers = self._encode(getattr(table, key), table, dtype, shape)
                return Bytes(Blob(data, word_of(dtype))), pointers
        return None, ()

    def _encode(
        self, raw: object, table: ArgumentTable, dtype: DType, shape: tuple[int, ...]
    ) -> tuple[bytes, tuple[Pointer, ...]]:
        return literals.encode(raw, dtype, shape, self.params, names_source_type(table.dtype, self.params))

    def _fill(self, table: ArgumentTable, dtype: DType) -> Fill:
        if not isinstance(raw := table.fill, list | dict):  # in a struct, one number serves every field
            return Fill(_filled_struct(raw, dtype, self.params))
        element, pointers = self._encode(raw, table, dtype, ())
        if pointers:
            raise CaseError("addresses cannot be filled in. List them in `data`")
        return Fill(element)

    def _random(self, table: RandomTable, dtype: DType) -> Random:
        kinds = [leaf.dtype for _, leaf in leaves(np.empty(0, to_numpy(dtype)))]
        ranges = [finite_range(kind) for kind in kinds if not is_float(kind)]
        narrow = [finite_range(kind) for kind in kinds if is_narrow_float(kind)]
        with at("seed"):
            seed = self.params.integer(table.seed, 0)
            if seed >> 63:
                raise CaseError("must be below 2**63")
        bell, bounds = (table.mean, table.std) != (None, None), (table.low, table.high) != (None, None)
        default = "normal" if bell else "integer" if len(ranges) == len(kinds) else "uniform"
        distribution = table.distribution or default
        if bounds if distribution == "normal" else bell:
            raise CaseError("a normal distribution takes mean and std, and the others low and high")
        if distribution == "normal":
            mean, std = self._finite(table.mean, "mean", 0.0), self._finite(table.std, "std", 1.0)
            if ranges or std < 0:
                raise CaseError("a normal distribution needs a float dtype, and a std that is not negative")
            return Random(seed, "normal", (mean, std))

        least = max((math.ceil(low) for low, _ in ranges + narrow), default=-(2**53))
        most = min(
            [int(high) for _, high in ranges] + [min(int(high), 2**53) for _, high in narrow], default=2**53
        )
        whole = distribution == "integer"
        low = self._finite(table.low, "low", least if whole and not bounds else max(least, 0) * whole, whole)
        high = self._finite(table.high, "high", most + 1 if whole else 1, whole)
        if not low < high:
            raise CaseError(f"low ({low}) must be less than high ({high}); the range excludes high")
        if (ranges or whole) and (low < least or high > most + 1):
            raise CaseError(f"the dtype holds only whole numbers from {least} to {most}")
        if any(low < min(first, 0) or high - whole > last for first, last in narrow):
            raise CaseError("the dtype holds only numbers from {:g} to {:g}".format(*narrow[0]))
        for kind in filter(is_narrow_float, kinds):
            numbers = np.arange(1 << bit_width(kind), dtype=np.uint8).view(kind).astype(np.float64)
            if not any(low <= number < high for number in numbers.tolist()):
                raise CaseError(f"{kind} has no value that is at least {low:g} and less than {high:g}")
        return Random(seed, "integer" if whole else "uniform", (low, high))

    def _finite(self, raw: object, key: str, default: float, whole: bool = False) -> float:
        with at(key):
            value = default if raw is None else self.params.integer(raw) if whole else self.params.number(raw)
            if not abs(value) < 1e300:
                raise CaseError("must be finite")
            return value

    def tolerance(self, raw: Table | None) -> Tolerance | None:
        if raw is None:
            return None
        table = read_table(raw, ToleranceTable)
        ulp = int(self._finite(table.ulp, "ulp", 0, whole=True))
        atol, rtol = float(self._finite(table.atol, "atol", 0)), float(self._finite(table.rtol, "rtol", 0))
        if min(ulp, atol, rtol) < 0 or ulp >> 63:
            raise CaseError("a tolerance cannot be negative, and ulp must be less than 2**63")
        return Tolerance(ulp, atol, rtol)

    def _expected(self, table: ArgumentTable, buffer: Buffer) -> Blob:
        if isinstance(raw := table.expect, str) and (buffer.shape or raw.endswith(".npy")):
            data = casting.cast(self._load(raw), buffer.dtype, buffer.shape, pad=buffer.partial)
        else:
            shape = buffer.shape
            if buffer.partial and len(shape) == 1 and isinstance(raw, list):
                shape = (min(len(raw), shape[0]),)
            data = self._encode(raw, table, buffer.dtype, shape)[0].ljust(buffer.size, b"\0")
        return Blob(data, word_of(buffer.dtype))

    def _load(self, name: str) -> Array:
        path = self.file_for(self.folder / self.params.text(name))
        try:
            return npy.load(path)
        except OSError as error:
            raise CaseError(f"cannot read {name}: {error.strerror}") from None
        except (ValueError, EOFError, SyntaxError) as error:
            raise CaseError(f"{name} is not a numeric array in the format of numpy.save ({error})") from None


def stream_value(name: str) -> Value:
    return Value(name, "uint64", bytes(8), is_stream=True)


def _only(table: ArgumentTable, what: str, *keys: str) -> None:
    if extra := [key for key in table.given() if key not in keys]:
        raise CaseError(
            f"{what} cannot have the key {extra[0]!r}. For a buffer, use one of: {', '.join(_CONTENTS)}"
        )


def _filled_struct(raw: object, dtype: DType, params: Params) -> bytes:
    if isinstance(dtype, str):
        return literals.encode(raw, dtype, (), params)[0]
    data = bytearray(dtype.size)
    for field in dtype.fields:
        part = _filled_struct(raw, field.dtype, params) * math.prod(field.shape)
        data[field.offset : field.offset + len(part)] = part
    return bytes(data)
