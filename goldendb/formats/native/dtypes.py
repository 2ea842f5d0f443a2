"""Reads a `dtype`: a name, or a struct's fields laid out as in C."""

import re
from typing import Any

from goldendb.formats.native.params import Params
from goldendb.formats.native.tables import at, unknown
from goldendb.model.dtypes import SCALARS, DType, Field, Record, alignment_of, size_of
from goldendb.model.errors import CaseError

MAX_STRUCT_BYTES = 1 << 24
MAX_RANK = 16

# So that one param can serve as a template's argument and as a dtype.
C_NAMES = {
    **{f"{name}_t": name for name in SCALARS if "int" in name},
    **dict.fromkeys(("char", "signed char"), "int8"),
    **dict.fromkeys(("unsigned char", "uchar"), "uint8"),
    **dict.fromkeys(("unsigned short", "ushort"), "uint16"),
    **dict.fromkeys(("unsigned", "unsigned int", "uint"), "uint32"),
    **dict.fromkeys(("long", "long long", "longlong", "ptrdiff_t"), "int64"),
    **dict.fromkeys(("unsigned long", "unsigned long long", "ulong", "ulonglong", "size_t"), "uint64"),
    **dict.fromkeys(("half", "__half"), "float16"),
    **dict.fromkeys(("__nv_bfloat16", "nv_bfloat16"), "bfloat16"),
    **dict.fromkeys(("cuComplex", "cuFloatComplex"), "complex64"),
    "cuDoubleComplex": "complex128",
    "short": "int16",
    "int": "int32",
    "float": "float32",
    "double": "float64",
    "pointer": "uint64",
}
VECTOR = re.compile(r"(u?char|u?short|u?int|u?long|u?longlong|float|double|half)([234])")


def read_dtype(raw: object, params: Params) -> DType:
    return _read(raw, params)[0]


def read_shape(raw: Any, params: Params, least: int = 0) -> tuple[int, ...]:
    shape = params.extents(raw, least)
    if len(shape) > MAX_RANK:
        raise CaseError(f"it has {len(shape)} dimensions; the limit is {MAX_RANK}")
    if max(shape, default=0) >> 40:
        raise CaseError(f"a dimension of {max(shape):,} is past the limit of 4 GiB a buffer")
    return shape


def _read(raw: object, params: Params) -> tuple[DType, int]:
    """With its alignment, which for CUDA's vectors is more than their members need."""
    if isinstance(raw, list) and raw:
        return _struct(raw, params)
    if not isinstance(raw, str):
        raise CaseError('expected a name such as "float32", or a list of fields')
    name = params.text(raw)
    if vector := VECTOR.fullmatch(name):
        scalar, count = C_NAMES[vector[1]], int(vector[2])
        size = size_of(scalar)
        fields = tuple(Field(axis, scalar, index * size) for index, axis in enumerate("xyzw"[:count]))
        return Record(fields, count * size), size if count == 3 else min(count * size, 16)
    name = C_NAMES.get(name, name)
    if name not in SCALARS:
        raise unknown("dtype", name, SCALARS)
    return name, alignment_of(name)


def _struct(raw: list[Any], params: Params) -> tuple[Record, int]:
    fields: dict[str, Field] = {}
    end, struct_alignment = 0, 1
    for item in raw:
        if not (isinstance(item, list) and len(item) in (2, 3) and isinstance(item[0], str) and item[0]):
            raise CaseError('write each field as ["name", "dtype"] or ["name", "dtype", count]')
        with at(item[0]):
            if item[0] in fields:
                raise CaseError("two fields have this name")
            dtype, alignment = _read(item[1], params)
            shape = read_shape(item[2], params, least=1) if len(item) == 3 else ()
        fields[item[0]] = field = Field(item[0], dtype, end + -end % alignment, shape)
        end = field.offset + size_of(dtype, shape)
        struct_alignment = max(struct_alignment, alignment)
        if end > MAX_STRUCT_BYTES:
            raise CaseError(f"the struct is larger than the limit of {MAX_STRUCT_BYTES >> 20} MiB")
    return Record(tuple(fields.values()), end + -end % struct_alignment), struct_alignment
