"""Turns the values that a case file writes into bytes."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from goldendb.formats.native.params import Params
from goldendb.formats.native.tables import PointerTable, at, read_table, unknown
from goldendb.model.case import Pointer
from goldendb.model.casting import check_narrow
from goldendb.model.dtypes import NARROW, DType, Record, finite_range, size_of, to_numpy
from goldendb.model.errors import CaseError
from goldendb.model.text import FEW, listed


def shape_of(raw: object, dtype: DType) -> tuple[int, ...]:
    """The shape that nested lists spell, for a buffer that states none."""
    if not isinstance(raw, list) or _is_element(raw, dtype):
        return ()
    return (len(raw), *(shape_of(raw[0], dtype) if raw else ()))


def encode(
    raw: object, dtype: DType, shape: tuple[int, ...], params: Params, sparse: bool = False
) -> tuple[bytes, tuple[Pointer, ...]]:
    """With `sparse`, the fields that a struct's table leaves out are zero."""
    encoder = _Encoder(params, sparse)
    return encoder.array(raw, dtype, shape, 0), tuple(encoder.pointers)


def _is_element(raw: list[Any], dtype: DType) -> bool:
    """Whether a list is one complex number or struct, and not several."""
    if isinstance(dtype, str):
        return dtype.startswith("complex") and len(raw) == 2 and not any(isinstance(x, list) for x in raw)
    first = dtype.fields[0]
    if len(raw) != len(dtype.fields):
        return False
    if isinstance(raw[0], dict):
        # The first field's own table, and not a whole struct's, which may leave fields out.
        return not raw[0].keys() <= {field.name for field in dtype.fields} and first.name not in raw[0]
    return _depth(raw[0]) == len(first.shape) + _depth_of(first.dtype)


def _depth(raw: object) -> int:
    return 1 + _depth(raw[0]) if isinstance(raw, list) and raw else 0


def _depth_of(dtype: DType) -> int:
    if isinstance(dtype, str):
        return int(dtype.startswith("complex"))
    return 1 + len(dtype.fields[0].shape) + _depth_of(dtype.fields[0].dtype)


class _Encoder:
    def __init__(self, params: Params, sparse: bool) -> None:
        self._params, self._sparse = params, sparse
        self.pointers: list[Pointer] = []

    def array(self, raw: object, dtype: DType, shape: tuple[int, ...], offset: int) -> bytes:
        items = self._flatten(raw, dtype, shape)
        size = size_of(dtype)
        places = range(offset, offset + len(items) * size, size)
        if isinstance(dtype, Record):
            return b"".join(
                self._struct(item, dtype, place) for item, place in zip(items, places, strict=True)
            )
        numbers = [self._number(item, dtype, place) for item, place in zip(items, places, strict=True)]
        return np.array(numbers, to_numpy(dtype)).tobytes()

    def _flatten(self, raw: object, dtype: DType, shape: tuple[int, ...]) -> list[Any]:
        """Lists may be nested as the shape is, or flat."""
        if not shape:
            return [raw]
        count = math.prod(shape)
        if not isinstance(raw, list):
            raise CaseError(f"expected a list of {count} values")
        nested = any(isinstance(item, list) and not _is_element(item, dtype) for item in raw)
        if len(shape) > 1 and len(raw) == shape[0] and (nested or len(raw) != count):
            if all(isinstance(row, list) for row in raw):
                return [item for row in raw for item in self._flatten(row, dtype, shape[1:])]
        elif len(raw) == count:
            return raw
        raise CaseError(f"it lists {len(raw)} values, but the shape {list(shape)} holds {count}")

    def _struct(self, raw: object, dtype: Record, offset: int) -> bytes:
        names = [field.name for field in dtype.fields]
        if isinstance(raw, list) and len(raw) == len(names):
            raw = dict(zip(names, raw, strict=True))
        if not isinstance(raw, dict):
            raise CaseError(f"write a struct as a table with the keys {listed(names, FEW)}")
        for key in raw:
            if key not in names:
                raise unknown("field", key, names)
        data = bytearray(dtype.size)
        for field in dtype.fields:
            if self._sparse and field.name not in raw:
                continue
            with at(field.name):
                if field.name not in raw:
                    raise CaseError("this field has no value")
                encoded = self.array(raw[field.name], field.dtype, field.shape, offset + field.offset)
            data[field.offset : field.offset + len(encoded)] = encoded
        return bytes(data)

    def _number(self, raw: object, dtype: str, offset: int) -> complex:
        if isinstance(raw, dict) and dtype == "uint64":
            self._pointer(raw, offset)
            return 0
        if dtype == "bool":
            value = raw if isinstance(raw, bool) else self._params.integer(raw)
            if value not in (0, 1):
                raise CaseError(f"expected true or false, got {value}")
            return value
        if "int" in dtype:
            least, most = finite_range(to_numpy(dtype))
            if not least <= (value := self._params.integer(raw)) <= most:
                raise CaseError(f"{value} does not fit {dtype}, which runs from {least} to {most}")
            return value
        if dtype.startswith("complex") and isinstance(raw, list) and len(raw) == 2:
            return complex(self._real(raw[0], dtype), self._real(raw[1], dtype))
        return self._real(raw, dtype)

    def _real(self, raw: object, dtype: str) -> float:
        value = self._params.number(raw)
        if dtype in NARROW:
            check_narrow(np.array([float(value)]), dtype)
        limits = ml_dtypes.finfo(to_numpy(dtype))
        # Up to half a step past the largest value still rounds to it.
        if abs(value) != math.inf and abs(value) / 2 > float(limits.max) / 2 * (1 + float(limits.eps) / 4):
            raise CaseError(f"{value} does not fit {dtype}. Write inf if that is meant")
        return float(value)

    def _pointer(self, raw: object, offset: int) -> None:
        table = read_table(raw, PointerTable)
        if table.null == (table.address is not None):
            raise CaseError('write a pointer as { address = "BUFFER", offset = BYTES } or { null = true }')
        if table.address is not None:
            with at("offset"):
                self.pointers.append(Pointer(offset, table.address, self._params.integer(table.offset, 0)))
