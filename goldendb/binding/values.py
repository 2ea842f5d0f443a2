"""Stores a typed value number by number, so that it need not have the shader's layout."""

from typing import TYPE_CHECKING

from goldendb.binding.cursor import Cursor, scalar_size
from goldendb.model.case import Pointer, Value
from goldendb.model.dtypes import DType, Record, describe, size_of

if TYPE_CHECKING:
    from goldendb.binding.packer import Packer

_SPELLINGS = {"intp": "int64", "uintp": "uint64", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}


def dtype_name(scalar: str, size: int) -> str:
    """The model's name for a scalar of this size in memory."""
    return "uint32" if scalar == "bool" and size == 4 else _SPELLINGS.get(scalar, scalar)


def store_value(packer: "Packer", cursor: Cursor, value: Value) -> None:
    pointers = {pointer.at: pointer for pointer in value.pointers}

    def store(cursor: Cursor, dtype: DType, shape: tuple[int, ...], start: int) -> None:
        cursor = packer.enter(cursor)
        if shape:
            _check_length(cursor, dtype, shape)
            for index in range(shape[0]):
                store(
                    packer.child(cursor, index), dtype, shape[1:], start + index * size_of(dtype, shape[1:])
                )
        elif isinstance(dtype, Record):
            for field in dtype.fields:
                member = cursor.named(field.name)
                store(member, field.dtype, field.shape, start + field.offset)
                if not isinstance(field.dtype, Record):
                    packer.note(member, _target(pointers.get(start + field.offset)))
        else:
            _store_number(cursor, dtype, value.data[start : start + size_of(dtype)], pointers.get(start))
            if start in pointers:
                packer.uses.setdefault(pointers[start].target, cursor)

    store(cursor, value.dtype, value.shape, 0)
    if not isinstance(value.dtype, Record):
        packer.note(cursor, _target(pointers.get(0)))


def _target(pointer: Pointer | None) -> str | None:
    return pointer.target if pointer else None


def _check_length(cursor: Cursor, dtype: DType, shape: tuple[int, ...]) -> None:
    if cursor.type.kind not in ("array", "vector", "matrix") or cursor.type.count not in (None, shape[0]):
        raise cursor.error(f"is given {describe(dtype, shape)}")


def _store_number(cursor: Cursor, dtype: str, data: bytes, pointer: Pointer | None) -> None:
    layout = cursor.type
    if layout.kind not in ("scalar", "pointer"):
        raise cursor.error(f"is given a single {dtype}")
    wanted = "uint64" if layout.kind == "pointer" else _SPELLINGS.get(layout.scalar, layout.scalar)
    # Between signed and unsigned, only a number that both can hold has one meaning.
    either_sign = wanted.removeprefix("u") == dtype.removeprefix("u") and data[-1] < 0x80
    if dtype != wanted and not either_sign:
        raise cursor.error(f'is given {dtype}. Write dtype = "{wanted}"')
    cursor.write(data.ljust(scalar_size(layout), b"\0"))
    if pointer:
        cursor.block.point(cursor.offset, pointer.target, pointer.offset)
