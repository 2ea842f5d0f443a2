"""Relates a buffer's dtype to the element type that the shader gives it."""

from dataclasses import dataclass
from math import prod

import numpy as np
from msgspec.structs import replace

from goldendb.binding.cursor import Cursor, dtype_name, matrix_stride, scalar_size
from goldendb.model.case import Buffer, Bytes
from goldendb.model.dtypes import Array, DType, Field, Record, describe, size_of, without_padding
from goldendb.model.reflection import TypeLayout

Shaped = tuple[DType, tuple[int, ...]]


def dtype_of(layout: TypeLayout, stride: int) -> Shaped:
    """What fills `stride` bytes that start with this type. Whatever is not numbers becomes words."""
    dtype, shape = _unpadded(layout)
    size = size_of(dtype, shape)
    if not 0 < size <= stride:
        return ("uint8", (stride,)) if stride % 4 else ("uint32", (stride // 4,))
    if size == stride:
        return dtype, shape
    if isinstance(dtype, Record) and not shape:
        return Record(dtype.fields, stride), ()
    return Record((Field("value", dtype, 0, shape),), stride), ()


def _unpadded(layout: TypeLayout) -> Shaped:
    if layout.kind in ("scalar", "vector"):
        return dtype_name(layout.scalar, scalar_size(layout)), (layout.count,) if layout.count else ()
    if layout.kind == "matrix":
        lines, length = (layout.count or 1, layout.columns)[:: -1 if layout.column_major else 1]
        line = replace(layout, kind="vector", count=length, columns=0, size=scalar_size(layout) * length)
        dtype, shape = dtype_of(line, matrix_stride(layout))
        return dtype, (lines, *shape)
    if layout.kind == "array" and layout.element and layout.count:
        dtype, shape = dtype_of(layout.element, layout.stride)
        return dtype, (layout.count, *shape)
    if layout.kind == "struct":
        sized = [(v, *_unpadded(v.type)) for v in layout.fields if v.type.size]
        fields = tuple(Field(v.name, dtype, v.offset, shape) for v, dtype, shape in sized)
        ends = [field.offset + size_of(field.dtype, field.shape) for field in fields]
        # Bit fields and base types can give names that repeat.
        if fields and len({field.name for field in fields}) == len(fields):
            return Record(fields, max(layout.size, *ends)), ()
    return ("uint64", ()) if layout.kind == "pointer" else ("uint32", (layout.size // 4,))


def typed_by_reflection(buffer: Buffer, element: TypeLayout, stride: int) -> Buffer:
    """Words stay words where they are no whole number of elements, or where padding would hide some."""
    if not stride:
        return buffer
    dtype, shape = dtype_of(element, stride)
    if buffer.size % stride == 0 and not _hides_data(buffer, dtype):
        return replace(buffer, dtype=dtype, shape=(buffer.size // stride, *shape))
    if element.scalar and buffer.size % (width := scalar_size(element)) == 0:
        return replace(buffer, dtype=dtype_name(element.scalar, width), shape=(buffer.size // width,))
    return buffer


def _hides_data(buffer: Buffer, dtype: DType) -> bool:
    data = buffer.contents.data.data if isinstance(buffer.contents, Bytes) else b""
    return without_padding(data, dtype) != data


def numbers_of(dtype: DType, shape: tuple[int, ...] = (), start: int = 0) -> list[tuple[int, str]]:
    """The offset and type of every number."""
    starts = range(start, start + size_of(dtype, shape), size_of(dtype) or 1)
    if isinstance(dtype, str):
        return [(offset, dtype) for offset in starts]
    return [
        n for offset in starts for f in dtype.fields for n in numbers_of(f.dtype, f.shape, offset + f.offset)
    ]


@dataclass(frozen=True)
class Respaced:
    """The same numbers, at other offsets within each element."""

    stride: int
    device_stride: int
    positions: Array  # of each byte that matters
    device_positions: Array

    def device_size(self, size: int) -> int:
        return size // self.stride * self.device_stride

    def to_device(self, data: Array) -> Array:
        spaced = np.zeros((len(data) // self.stride, self.device_stride), np.uint8)
        spaced[:, self.device_positions] = data.reshape(-1, self.stride)[:, self.positions]
        return spaced.reshape(-1)

    def from_device(self, data: Array, initial: Array) -> Array:
        result = initial.reshape(-1, self.stride).copy()
        result[:, self.positions] = data.reshape(-1, self.device_stride)[:, self.device_positions]
        return result.reshape(-1)


def fit(buffer: Buffer, cursor: Cursor) -> Respaced | None:
    """Checks the dtype that an author chose. Gives the conversion, if the shader spaces it otherwise."""
    element, stride = cursor.type.element, cursor.type.stride
    if element is None or not stride or not _is_numbers(element):
        return None
    if isinstance(buffer.dtype, str) and buffer.dtype.startswith("complex"):
        buffer = replace(buffer, dtype=f"float{4 * size_of(buffer.dtype)}", shape=(*buffer.shape, 2))
    if cursor.type.fields and element.fields and _is_open(element.fields[-1].type):
        element = _with_length(element, buffer, cursor)
        stride = element.size
    wanted = numbers_of(*dtype_of(element, stride))
    repeats = max(len(wanted) // max(len(numbers_of(buffer.dtype)), 1), 1)
    given = numbers_of(buffer.dtype, (repeats,))
    if [_class_of(name) for _, name in given] != [_class_of(name) for _, name in wanted]:
        raise cursor.error(f"holds {describe(*_unpadded(element))}, but is given {describe(buffer.dtype)}")
    if prod(buffer.shape) % repeats:
        raise cursor.error(f"is given {describe(buffer.dtype, buffer.shape)}, which ends inside an element")
    own_stride = size_of(buffer.dtype, (repeats,))
    if own_stride == stride and [at for at, _ in given] == [at for at, _ in wanted]:
        return None
    if buffer.pointers:
        raise cursor.error(
            f"has elements of {stride} bytes, but is given addresses in elements of {own_stride} bytes"
        )
    return Respaced(own_stride, stride, _positions(given), _positions(wanted))


def _is_open(layout: TypeLayout) -> bool:
    return layout.kind == "array" and layout.count is None


def _with_length(block: TypeLayout, buffer: Buffer, cursor: Cursor) -> TypeLayout:
    """A header and then an array, which takes the rest of the buffer's numbers."""
    *header, last = block.fields
    assert last.type.element
    before = sum(len(numbers_of(*_unpadded(variable.type))) for variable in header)
    each = len(numbers_of(*_unpadded(last.type.element))) or 1
    count, rest = divmod((given := len(numbers_of(buffer.dtype)) * prod(buffer.shape)) - before, each)
    if rest or count < 0:
        raise cursor.error(
            f"has a header of {before} numbers and then {each} for each of {last.name}, but is given {given}"
        )
    array = replace(last.type, count=count, size=count * last.type.stride)
    return replace(block, fields=(*header, replace(last, type=array)), size=last.offset + array.size)


def _is_numbers(layout: TypeLayout) -> bool:
    if layout.kind == "struct":
        return all(_is_numbers(variable.type) for variable in layout.fields)
    if layout.kind == "array":
        return layout.element is not None and _is_numbers(layout.element)
    return layout.kind in ("scalar", "vector", "matrix", "pointer")


def _class_of(scalar: str) -> str:
    return "int8" if scalar == "bool" else scalar.removeprefix("u")


def _positions(numbers: list[tuple[int, str]]) -> Array:
    return np.array([offset + byte for offset, name in numbers for byte in range(size_of(name))])
