"""Spells types and values as a case file does: the reverse of `dtypes` and `literals`."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from goldendb.formats.native import literals
from goldendb.formats.native.dtypes import C_NAMES, VECTOR, read_dtype
from goldendb.formats.native.params import Params
from goldendb.model.case import Pointer
from goldendb.model.dtypes import DType, describe, is_float, size_of, view, without_padding
from goldendb.model.errors import CaseError

NO_PARAMS = Params({}, [])

_VECTORS = {
    read_dtype(name, NO_PARAMS): name
    for scalar in reversed(C_NAMES)
    for count in "234"
    if VECTOR.fullmatch(name := scalar + count)
}


def spell_dtype(dtype: DType) -> str | list[Any] | None:
    """None for a struct that is not laid out as in C."""
    spellings = (_dtype(dtype, vectors) for vectors in (True, False))
    return next((raw for raw in spellings if read_dtype(raw, NO_PARAMS) == dtype), None)


def spell_layout(dtype: DType) -> str | list[Any] | dict[str, Any]:
    """Any dtype, with offsets where C's rules would give others."""
    if isinstance(dtype, str):
        return dtype
    if plain := spell_dtype(dtype):
        return plain
    fields = [[f.name, spell_layout(f.dtype), *([list(f.shape)] if f.shape else [])] for f in dtype.fields]
    return {"fields": fields, "offsets": [field.offset for field in dtype.fields], "size": dtype.size}


def _dtype(dtype: DType, vectors: bool) -> str | list[Any]:
    """A `float4` is aligned further than a struct of four floats, and only the offsets tell which it was."""
    if isinstance(dtype, str):
        return dtype
    if vectors and dtype in _VECTORS:
        return _VECTORS[dtype]
    return [[f.name, _dtype(f.dtype, vectors), *([list(f.shape)] if f.shape else [])] for f in dtype.fields]


def spell_values(data: bytes, dtype: DType, shape: tuple[int, ...], pointers: Sequence[Pointer] = ()) -> Any:
    addresses = {pointer.at: pointer for pointer in pointers}

    def spell(dtype: DType, shape: tuple[int, ...], at: int) -> Any:
        if shape:
            step = size_of(dtype, shape[1:])
            return [spell(dtype, shape[1:], at + index * step) for index in range(shape[0])]
        if not isinstance(dtype, str):
            return {field.name: spell(field.dtype, field.shape, at + field.offset) for field in dtype.fields}
        if pointer := addresses.get(at):
            return {"address": pointer.target} | ({"offset": pointer.offset} if pointer.offset else {})
        return _number(view(data[at : at + size_of(dtype)], dtype, ())[()])

    raw = spell(dtype, shape, 0)
    encoded, found = literals.encode(raw, dtype, shape, NO_PARAMS)
    if encoded != without_padding(data, dtype) or set(found) != set(pointers):
        raise CaseError(
            f"this {describe(dtype, shape)} has bits that cannot be written as text, such as a NaN's payload"
        )
    return raw


def _number(value: Any) -> Any:
    if value.dtype.kind == "c":
        return [_number(value.real), _number(value.imag)]
    if not is_float(value.dtype):
        return value.item()
    shortest = float(str(value))
    with np.errstate(over="ignore"):
        return shortest if value.dtype.type(shortest) == value else float(value)


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def toml_value(value: object) -> str:
    """On one line, which TOML libraries do not offer for a table."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml_key(key)} = {toml_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    if isinstance(value, float):
        return "-nan" if np.isnan(value) and np.signbit(value) else repr(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
