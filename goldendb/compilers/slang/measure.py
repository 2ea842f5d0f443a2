"""Corrects reflection by the layout that the C++ or CUDA compiler really gave the generated structs.

Slang misreports unbounded arrays, interface values and combined samplers, and so all that follows one.
"""

import re
import struct
from dataclasses import dataclass

from msgspec.structs import replace

from goldendb.compilers.slang.shims import undisguised
from goldendb.model.reflection import Reflection, TypeLayout, Variable

GLOBALS = "GlobalParams_0"

_STRUCT = re.compile(r"^struct (\w+)\n\{\n(.*?)^\};", re.MULTILINE | re.DOTALL)
_MEMBER = re.compile(r"^\s*(.*\W)(\w+);$", re.MULTILINE)
_MARK = b"goldendb layout:"


@dataclass
class _Member:
    type: str
    name: str
    offset: int = 0
    size: int = 0


class Survey:
    """The structs that parameters are made of. `entry_structs` has one for each entry, or ""."""

    def __init__(self, code: str, entry_structs: list[str]) -> None:
        self._entry_structs = entry_structs
        self._sizes: dict[str, int] = {}
        self._structs: dict[str, list[_Member]] = {}
        bodies = dict(_STRUCT.findall(code))
        pending = [GLOBALS, *entry_structs]
        while pending:
            if (name := pending.pop()) in bodies and name not in self._structs:
                self._structs[name] = [_Member(*member) for member in _MEMBER.findall(bodies[name])]
                pending += re.findall(r"\w+", bodies[name])

    def table(self, qualifiers: str, offset_of: str) -> str:
        """Source for an array of sizes and offsets, which `read` finds again in the binary."""
        words = [str(word) for word in struct.unpack("<4I", _MARK)]
        for name, members in self._structs.items():
            words.append(f"sizeof({name})")
            for member in members:
                words += [f"{offset_of}({name}, {member.name})", f"sizeof({name}::{member.name})"]
        return f"{qualifiers} const unsigned goldendb_layout[] = {{{', '.join(words)}}};\n"

    def read(self, binary: bytes) -> None:
        count = sum(1 + 2 * len(members) for members in self._structs.values())
        words = iter(struct.unpack_from(f"<{count}I", binary, binary.index(_MARK) + len(_MARK)))
        for name, members in self._structs.items():
            self._sizes[name] = next(words)
            for member in members:
                member.offset, member.size = next(words), next(words)

    def size_of(self, name: str) -> int:
        return self._sizes.get(name, 0)

    def extents(self, name: str) -> list[tuple[int, int]]:
        """The offset and size of each member."""
        return [(member.offset, member.size) for member in self._structs.get(name, [])]

    def correct(self, reflection: Reflection) -> Reflection:
        entries = tuple(
            replace(entry, parameters=self._corrected(entry.parameters, name))
            for entry, name in zip(reflection.entries, self._entry_structs, strict=True)
        )
        return replace(reflection, globals=self._corrected(reflection.globals, GLOBALS), entries=entries)

    def _corrected(self, layout: TypeLayout, spelling: str) -> TypeLayout:
        name = spelling.strip()
        members = self._structs.get(name, [])
        if layout.kind == "struct" and name in self._structs:
            return undisguised(replace(layout, fields=self._fields(layout, members), size=self._sizes[name]))
        if layout.kind == "interface" and members:
            return replace(layout, size=self._sizes[name])
        if layout.element is None or layout.kind not in ("array", "structured", "pointer", "block"):
            return undisguised(layout)
        if members:  # a wrapper, as around an append buffer
            return self._corrected(layout, members[0].type)
        inner = re.fullmatch(r"\w+<(.*?)(?:,\s*\d+\s*)?>|(.*)\*", name)
        element = self._corrected(layout.element, (inner[1] or inner[2]) if inner else "")
        stride = layout.stride if element.size == layout.element.size else element.size
        size = stride * layout.count if layout.kind == "array" and layout.count else layout.size
        return replace(layout, element=element, stride=stride, size=size)

    def _fields(self, layout: TypeLayout, members: list[_Member]) -> tuple[Variable, ...]:
        by_name = {_plain(member.name.rpartition("_")[0]): member for member in members}
        sized = [field for field in layout.fields if field.type.size]
        if len(by_name) == len(members) and all(_plain(field.name) in by_name for field in sized):
            matches = {field.name: by_name[_plain(field.name)] for field in sized}
        elif len(sized) == len(members):  # the names are obfuscated
            matches = {field.name: member for field, member in zip(sized, members, strict=True)}
        else:
            return layout.fields
        return tuple(self._field(field, matches.get(field.name)) for field in layout.fields)

    def _field(self, field: Variable, member: _Member | None) -> Variable:
        if member is None:
            return field
        layout = replace(self._corrected(field.type, member.type), size=member.size)
        if layout.kind == "array" and layout.count:
            layout = replace(layout, stride=member.size // layout.count)
        return replace(field, type=layout, offset=member.offset)


def _plain(name: str) -> str:
    return name.replace("_", "")
