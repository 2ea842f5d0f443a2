"""Reads a `tensor_map`, and holds it to the rules of cuda.h, since the driver only says "invalid argument"."""

from collections.abc import Mapping
from math import prod
from typing import Any, Literal, get_args

import msgspec

from goldendb.formats.native.params import Params
from goldendb.formats.native.tables import Extents, Number, Table, at, read_table, unknown
from goldendb.model.case import Buffer, Pointer, Value
from goldendb.model.dtypes import describe, is_packed, size_of
from goldendb.model.errors import CaseError
from goldendb.model.tensor_map import TENSOR_MAP_BYTES, Interleave, Promotion, Swizzle, TensorMap

_MAX_RANK, _MAX_BOX, _MAX_ELEMENT_STRIDE = 5, 256, 8
_PLAIN = (
    "uint8",
    "uint16",
    "uint32",
    "int32",
    "uint64",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
)
_WIDTHS = {name: size_of(name) for name in _PLAIN} | {"float32_ftz": 4, "tfloat32": 4, "tfloat32_ftz": 4}


class TensorMapTable(msgspec.Struct):
    of: str
    box: Extents
    offset: Number = 0
    dtype: str | None = None
    shape: Extents | None = None
    strides: Extents | None = None
    element_strides: Extents | None = None
    interleave: str = "none"
    swizzle: str = "none"
    l2_promotion: str = "none"
    fill: Literal["zero", "nan"] = "zero"


def read_tensor_map(name: str, raw: Table, buffers: Mapping[str, Buffer], params: Params) -> Value:
    table = read_table(raw, TensorMapTable)
    with at("of"):
        if not (buffer := buffers.get(table.of)):
            raise unknown("buffer", table.of, buffers)
    with at("dtype"):
        dtype = _dtype(table, buffer, params)
    width = _WIDTHS[dtype]
    with at("shape"):
        shape = _own_shape(buffer, width) if table.shape is None else params.extents(table.shape, 1)
        if not (1 <= len(shape) <= _MAX_RANK and all(1 <= extent <= 2**32 for extent in shape)):
            raise CaseError(f"it needs 1 to {_MAX_RANK} dimensions of 1 to 2**32 elements, not {list(shape)}")
    dense = [width * prod(shape[axis:]) for axis in range(1, len(shape))]
    found = TensorMap(
        dtype,
        shape,
        _axes("strides", dense if table.strides is None else table.strides, len(dense), 0, 2**40 - 1, params),
        _axes("box", table.box, len(shape), 1, _MAX_BOX, params),
        _axes(
            "element_strides",
            [1] * len(shape) if table.element_strides is None else table.element_strides,
            *(len(shape), 1, _MAX_ELEMENT_STRIDE, params),
        ),
        _choice("interleave", table.interleave, Interleave, params),
        _choice("swizzle", table.swizzle, Swizzle, params),
        _choice("l2_promotion", table.l2_promotion, Promotion, params),
        table.fill,
    )
    with at("offset"):
        offset = params.integer(table.offset, 0)
    _check(found, buffer, offset)
    address = (Pointer(0, buffer.name, offset),)
    return Value(name, "uint8", bytes(TENSOR_MAP_BYTES), (TENSOR_MAP_BYTES,), address, tensor_map=found)


def spell_tensor_map(tensor_map: TensorMap, address: Pointer) -> Table:
    return {"of": address.target, "offset": address.offset, **msgspec.to_builtins(tensor_map)}


def _dtype(table: TensorMapTable, buffer: Buffer, params: Params) -> str:
    """Numbers that the driver has no name for are moved as unsigned integers."""
    if table.dtype is not None:
        if (name := params.text(table.dtype)) not in _WIDTHS:
            raise unknown("dtype of a tensor map", name, _WIDTHS)
        return name
    if (name := str(buffer.dtype)) in _WIDTHS or (name := f"uint{8 * size_of(buffer.dtype)}") in _WIDTHS:
        return name
    raise CaseError(f"{buffer.name} holds {describe(buffer.dtype)}. Choose from: {', '.join(_WIDTHS)}")


def _own_shape(buffer: Buffer, width: int) -> tuple[int, ...]:
    *outer, last = buffer.shape or (1,)
    bits = last * (4 if is_packed(buffer.dtype) else 8 * size_of(buffer.dtype))
    if bits % (8 * width):
        raise CaseError(
            f"a row of {buffer.name} is not a whole number of the map's elements. State the shape"
        )
    return *outer, bits // (8 * width)


def _axes(key: str, raw: Any, count: int, least: int, most: int, params: Params) -> tuple[int, ...]:
    with at(key):
        numbers = params.extents(raw, least)
        if len(numbers) != count:
            which = "each dimension" + " but the last" * (key == "strides")
            raise CaseError(f"it needs one number for {which} ({count} in all), but has {len(numbers)}")
        if max(numbers, default=0) > most:
            raise CaseError(f"{max(numbers):,} exceeds CUDA's limit of {most:,}")
    return numbers


def _choice(key: str, raw: str, choices: Any, params: Params) -> Any:
    with at(key):
        if (name := params.text(raw)) not in get_args(choices):
            raise CaseError(f"{name!r} is not one of: {', '.join(get_args(choices))}")
    return name


def _check(found: TensorMap, buffer: Buffer, offset: int) -> None:
    width, alignment = _WIDTHS[found.dtype], 32 if found.interleave == "32B" else 16
    if offset % alignment:
        raise CaseError(f"the offset in bytes must be a multiple of {alignment}")
    if odd := [stride for stride in found.strides if stride % alignment]:
        raise CaseError(
            f"a stride of {odd[0]:,} bytes is not a multiple of {alignment}. Pad the rows of "
            f"{buffer.name}, and give the map the `shape` and `strides` of the part in use"
        )
    reaches = ((extent - 1) * step for extent, step in zip(found.shape, (*found.strides, width), strict=True))
    if (end := offset + sum(reaches) + width) > buffer.device_size:
        raise CaseError(f"it spans {end:,} bytes, but {buffer.name} has {buffer.device_size:,}")
    if found.interleave == "none":
        row = f"a row of the box has {(size := found.box[-1] * width)} bytes"
        if size % 16:
            raise CaseError(f"{row}, which is not a multiple of 16. A row is the box's last dimension")
        if found.swizzle != "none" and size > (span := int(found.swizzle.partition("B")[0])):
            raise CaseError(f"{row}, but this swizzle allows {span}. A row is the box's last dimension")
    elif len(found.shape) < 3:
        raise CaseError("an interleaved map needs at least 3 dimensions")
    elif found.interleave == "32B" and found.swizzle != "32B":
        raise CaseError('interleave = "32B" needs swizzle = "32B"')
    if found.fill == "nan" and "float" not in found.dtype:
        raise CaseError(f'fill = "nan" needs floats of 16 bits or more, but the map moves {found.dtype}')
