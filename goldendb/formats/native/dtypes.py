"""Reads a `dtype`: one of our names, a type of the source, or a struct's fields laid out as in C."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from goldendb.formats.native.params import Params
from goldendb.formats.native.tables import at, unknown
from goldendb.formats.sources import Sources
from goldendb.model.casting import unpacked_field
from goldendb.model.dtypes import SCALARS, DType, Field, Record, alignment_of, size_of
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel

MAX_STRUCT_BYTES = 1 << 24
MAX_RANK = 16

# So that one param can serve as a template's argument and as a dtype.
C_NAMES = {
    **{f"{name}_t": name for name in SCALARS if name.startswith(("int", "uint"))},
    **dict.fromkeys(("char", "signed char"), "int8"),
    **dict.fromkeys(("unsigned char", "uchar"), "uint8"),
    **dict.fromkeys(("unsigned short", "ushort"), "uint16"),
    **dict.fromkeys(("unsigned", "unsigned int", "uint"), "uint32"),
    **dict.fromkeys(("long", "long long", "longlong", "ptrdiff_t"), "int64"),
    **dict.fromkeys(("unsigned long", "unsigned long long", "ulong", "ulonglong", "size_t"), "uint64"),
    **dict.fromkeys(("half", "__half"), "float16"),
    **dict.fromkeys(("__nv_bfloat16", "nv_bfloat16"), "bfloat16"),
    **dict.fromkeys(("cuComplex", "cuFloatComplex"), "complex64"),
    "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2",
    "__nv_fp8_e8m0": "float8_e8m0fnu",
    "cuDoubleComplex": "complex128",
    "short": "int16",
    "int": "int32",
    "float": "float32",
    "double": "float64",
    "pointer": "uint64",
}
VECTOR = re.compile(r"(u?char|u?short|u?int|u?long|u?longlong|float|double|half)([234])")
_TYPE_NAME = re.compile(r"[\w:<>,*() +-]+")


OfSource = Callable[[str], tuple[DType, int]]  # gives a type of the source, with its alignment


def read_dtype(raw: object, params: Params, of_source: OfSource | None = None) -> DType:
    return _read(raw, params, of_source)[0]


def names_source_type(raw: object, params: Params) -> bool:
    """Of a dtype that has been read."""
    raw = raw["fields"] if isinstance(raw, dict) else raw
    if isinstance(raw, list):
        return any(names_source_type(field[1], params) for field in raw)
    name = params.text(raw) if isinstance(raw, str) else "bool"
    return not (VECTOR.fullmatch(name) or C_NAMES.get(name, name) in SCALARS)


def source_dtype(name: str, kernel: Kernel, sources: Sources) -> tuple[DType, int]:
    from goldendb.compilers.source_types import QUESTIONS
    from goldendb.formats.inspection import types_in  # which most batches do without

    mistake = unknown("dtype", name, SCALARS)
    is_named = any(name.encode() in blob.data for blob in kernel.files.values())
    if not _TYPE_NAME.fullmatch(name) or (get_close_matches(name, SCALARS, cutoff=0.8) and not is_named):
        raise mistake
    try:
        (found,) = types_in(kernel, sources, [name])
    except Unsupported as reason:
        raise Unsupported(f"the layout of {name} is not known, since {reason}") from None
    except CaseError as error:
        if not str(error).startswith(QUESTIONS):
            raise
        cause = str(error).partition("error: ")[2].partition("\n")[0]
        raise CaseError(f"{mistake}\nIt is not a type defined in {kernel.main}: {cause}") from None
    if not found.dtype or found.shape:
        raise CaseError(f"{name} is an array, a function or an incomplete type. Name a struct or a number")
    if size_of(found.dtype) > MAX_STRUCT_BYTES:
        raise CaseError(f"the struct is larger than the limit of {MAX_STRUCT_BYTES >> 20} MiB")
    return found.dtype, found.alignment


def read_shape(raw: Any, params: Params, least: int = 0) -> tuple[int, ...]:
    shape = params.extents(raw, least)
    if len(shape) > MAX_RANK:
        raise CaseError(f"it has {len(shape)} dimensions; the limit is {MAX_RANK}")
    if max(shape, default=0) >> 40:
        raise CaseError(f"a dimension of {max(shape):,} exceeds the limit of 32 GiB per buffer")
    return shape


def _read(raw: object, params: Params, of_source: OfSource | None) -> tuple[DType, int]:
    """With its alignment, which for CUDA's vectors is more than their members need."""
    if isinstance(raw, list) and raw:
        return _struct(raw, params, of_source)
    if isinstance(raw, dict):
        return _placed(raw, params, of_source), 1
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
        if of_source:
            return of_source(name)
        raise unknown("dtype", name, SCALARS)
    return name, alignment_of(name)


def _placed(raw: dict[str, Any], params: Params, of_source: OfSource | None) -> Record:
    """A struct that states its layout."""
    listed, offsets = raw.get("fields"), raw.get("offsets")
    is_whole = isinstance(listed, list) and isinstance(offsets, list) and len(listed) == len(offsets)
    if not (listed and offsets and is_whole and raw.keys() == {"fields", "offsets", "size"}):
        raise CaseError(
            "write a layout as { fields = [...], offsets = [...], size = BYTES }, with one offset per field"
        )
    fields, end, size = [], 0, params.integer(raw["size"])
    for field, offset in zip(_struct(listed, params, of_source)[0].fields, offsets, strict=True):
        if (start := params.integer(offset)) < end:
            raise CaseError(f"{field.name} must start at byte {end} or later")
        fields.append(Field(field.name, field.dtype, start, field.shape))
        end = start + size_of(field.dtype, field.shape)
    if not end <= size <= MAX_STRUCT_BYTES:
        raise CaseError(f"the size must be from {end} bytes to {MAX_STRUCT_BYTES >> 20} MiB")
    return Record(tuple(fields), size)


def _struct(raw: list[Any], params: Params, of_source: OfSource | None) -> tuple[Record, int]:
    fields: dict[str, Field] = {}
    end, struct_alignment = 0, 1
    for item in raw:
        if not (isinstance(item, list) and len(item) in (2, 3) and isinstance(item[0], str) and item[0]):
            raise CaseError('write each field as ["name", "dtype"] or ["name", "dtype", count]')
        with at(item[0]):
            if item[0] in fields:
                raise CaseError("two fields have this name")
            dtype, alignment = _read(item[1], params, of_source)
            shape = read_shape(item[2], params, least=1) if len(item) == 3 else ()
        fields[item[0]] = field = unpacked_field(Field(item[0], dtype, end + -end % alignment, shape))
        end = field.offset + size_of(dtype, shape)
        struct_alignment = max(struct_alignment, alignment)
        if end > MAX_STRUCT_BYTES:
            raise CaseError(f"the struct is larger than the limit of {MAX_STRUCT_BYTES >> 20} MiB")
    return Record(tuple(fields.values()), end + -end % struct_alignment), struct_alignment
