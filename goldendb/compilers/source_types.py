"""Asks a compiler what a source's types are: code that mentions them, and a reader of its debugging information."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

from elftools.elf.elffile import ELFFile

from goldendb.model.base import Data
from goldendb.model.dtypes import SCALARS, DType, Field, Record, size_of

QUESTIONS = "the types of the case file"  # as a compiler's messages call our code

_ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
_POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")
_STRUCTS = ("structure_type", "class_type", "union_type")
_ENCODINGS = {2: "bool", 3: "complex", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}
# The toolkit's numbers are structs around their bits.
_NUMBERS = {
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2",
    "__nv_fp8_e8m0": "float8_e8m0fnu",
}
_MOST_POINTERS = 2  # that are followed, one after another

# It follows the user's code, so its names are reserved. `whole` instantiates what a function's parameters point to.
_PREAMBLE = """
#include <goldendb/signature.h>
template <class _Type> struct goldendb_whole {};
template <class _Result, class... _Param> struct goldendb_whole<_Result (*)(_Param...)>
    : goldendb::codes<goldendb::parameter<_Param>::value...> {};
"""


class SourceType(Data, frozen=True):
    """A C++ type. An array is its element's type with a `shape`."""

    dtype: DType | None  # None for void, a function or an incomplete type
    name: str = ""  # of a struct or an enumeration, with its scopes
    aliases: tuple[str, ...] = ()  # the typedefs that lead to it
    shape: tuple[int, ...] = ()
    const: bool = False
    pointee: "SourceType | None" = None
    members: dict[str, "SourceType"] = {}  # noqa: RUF012
    enumerators: dict[str, int] = {}  # noqa: RUF012
    parameters: tuple["SourceType", ...] = ()  # of a function
    alignment: int = 1  # only of a type that was asked for


def questions(types: Sequence[str]) -> str:
    """The code to compile after the source, with debugging information."""
    return f'{_PREAMBLE}#line 1 "{QUESTIONS}"\n' + "".join(
        f"using goldendb_type_{n} = {name}; struct goldendb_holder_{n} : goldendb_whole<goldendb_type_{n}> "
        f"{{ char goldendb_first; goldendb_type_{n} goldendb_value; }}; "
        f"__attribute__((used)) goldendb_holder_{n}* goldendb_answer_{n};\n"
        for n, name in enumerate(types)
    )


def answers(compiled: bytes, count: int) -> list[SourceType | None]:
    """From the object file. None stands for a question that was left out of it."""
    found: list[SourceType | None] = [None] * count
    for unit in ELFFile(io.BytesIO(compiled)).get_dwarf_info().iter_CUs():
        for entry in unit.get_top_DIE().iter_children():
            if match := re.fullmatch(r"goldendb_answer_(\d+)", _name(entry)):
                members = _target(_target(entry)).iter_children()
                value = next(member for member in members if _name(member) == "goldendb_value")
                found[int(match[1])] = _read(_target(value), -1, alignment=_offset(value))
    return found


def _read(entry: Any, depth: int, **facts: Any) -> SourceType:
    """`depth` counts the pointers that led here."""
    aliases, shape = list[str](), list[int]()
    while entry and _tag(entry) in (*_ALIASES, "array_type"):
        if _tag(entry) == "const_type":
            facts["const"] = True
        aliases += [_name(entry)] * (_tag(entry) == "typedef")
        shape += map(_length, entry.iter_children()) if _tag(entry) == "array_type" else []
        entry = _target(entry)
    facts |= {"aliases": tuple(aliases), "shape": tuple(shape)}
    if not entry:
        return SourceType(None, **facts)
    tag, size = _tag(entry), _number(entry, "byte_size")
    if tag in _POINTERS:
        pointee = _read(_target(entry), depth + 1) if depth < _MOST_POINTERS else SourceType(None)
        return SourceType("uint64", pointee=pointee, **facts)
    if tag == "subroutine_type":
        listed = (_target(child) for child in entry.iter_children() if _tag(child) == "formal_parameter")
        return SourceType(None, parameters=tuple(_read(part, depth) for part in listed), **facts)
    if tag == "enumeration_type":
        values = {_name(child): _number(child, "const_value") for child in entry.iter_children()}
        dtype = _read(_target(entry), depth).dtype or f"int{8 * size}"
        return SourceType(dtype, _qualified(entry), enumerators=values, **facts)
    if tag in _STRUCTS and not size:
        return SourceType(None, _qualified(entry), **facts)
    if tag in _STRUCTS and _NUMBERS.get(_name(entry)) not in SCALARS:
        members = list(_members(entry, depth))
        fields = {field.name: field for field, _ in members} or {"unused": Field("unused", "uint8", 0)}
        types = {field.name: member for field, member in members}
        return SourceType(Record(tuple(fields.values()), size), _qualified(entry), members=types, **facts)
    kind = _ENCODINGS.get(_number(entry, "encoding"))
    scalar = _NUMBERS.get(_name(entry)) or (kind if kind == "bool" else f"{kind}{8 * size}")
    opaque = Record((Field("bytes", "uint8", 0, (size,)),), size) if size else None
    return SourceType(scalar if scalar in SCALARS else opaque, **facts)


def _members(struct: Any, depth: int) -> Iterator[tuple[Field, SourceType]]:
    """With those of bases and of members that have no name. A union is its largest member."""
    groups, bits = list[list[tuple[Field, SourceType]]](), set[int]()
    for child in struct.iter_children():
        if _tag(child) not in ("member", "inheritance") or "DW_AT_declaration" in child.attributes:
            continue
        if width := _number(child, "bit_size"):
            first = _number(child, "data_bit_offset")
            if "DW_AT_bit_offset" in child.attributes:  # before DWARF 5, from the most significant bit
                first = (
                    8 * (_offset(child) + _number(child, "byte_size")) - _number(child, "bit_offset") - width
                )
            bits.update(range(first // 8, -(-(first + width) // 8)))
            continue
        member, start = _read(_target(child), depth), _offset(child)
        if _name(child) and member.dtype and 0 not in member.shape:
            groups.append([(Field(_name(child), member.dtype, start, member.shape), member)])
        elif isinstance(member.dtype, Record) and member.members and not _name(child):
            moved = (Field(f.name, f.dtype, start + f.offset, f.shape) for f in member.dtype.fields)
            groups.append([(field, member.members[field.name]) for field in moved])
    groups += [[(Field(f"bits{at}", "uint8", at), SourceType("uint8"))] for at in sorted(bits)]
    if _tag(struct) == "union_type" and groups:
        groups = [max(groups, key=lambda group: sum(size_of(f.dtype, f.shape) for f, _ in group))]
    members = sorted((member for group in groups for member in group), key=lambda member: member[0].offset)
    for number, (field, member) in enumerate(members):
        is_hidden = any(later.name == field.name for later, _ in members[number + 1 :])
        yield (
            Field(field.name + f"_{field.offset}" * is_hidden, field.dtype, field.offset, field.shape),
            member,
        )


def _qualified(entry: Any) -> str:
    names = [_name(entry)]
    while names[0] and (entry := entry.get_parent()) and _tag(entry) in ("namespace", *_STRUCTS):
        names.append(_name(entry))
    return "::".join(filter(None, reversed(names)))


def _tag(entry: Any) -> str:
    return str(entry.tag).removeprefix("DW_TAG_")


def _name(entry: Any) -> str:
    return str(name.value.decode(errors="replace")) if (name := entry.attributes.get("DW_AT_name")) else ""


def _number(entry: Any, name: str) -> int:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute and isinstance(attribute.value, int) else 0


def _offset(member: Any) -> int:
    return _number(member, "data_member_location")


def _target(entry: Any) -> Any:
    return entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None


def _length(axis: Any) -> int:
    return _number(axis, "count") or _number(axis, "upper_bound") + ("DW_AT_upper_bound" in axis.attributes)
