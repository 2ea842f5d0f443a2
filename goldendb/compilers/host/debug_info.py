"""Source lines, and the names and shapes of variables, from a library's debugging information."""

import io
import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.elf.elffile import ELFFile

# A copy constructor or an assignment, whose lines are those of its struct and not of the copy.
_COPY = re.compile(r"(?:C[12]|aS)E(?:RV?K|O)S\w*_$")


class Shape(NamedTuple):
    name: str
    dimensions: tuple[int, ...]


class DebugInfo:
    """It is slow to read, so each part is read when it is first needed."""

    def __init__(self, library: bytes) -> None:
        self._library = library

    @cached_property
    def _elf(self) -> ELFFile:
        return ELFFile(io.BytesIO(self._library))

    def line(self, return_address: int) -> tuple[str, int] | None:
        """Of the call that returns there, unless that is within a copy."""
        if any(return_address in span for span in self._copies):
            return None
        position = bisect_right(self._rows, return_address - 1, key=lambda row: row[0])
        return self._rows[position - 1][1] if position else None

    def shape(self, address: int, is_thread_local: bool) -> Shape | None:
        if not (entry := self._variables.get((is_thread_local, address))):
            return None
        dimensions, part = [], entry
        while part := _attribute_entry(part, "DW_AT_type"):
            if part.tag == "DW_TAG_array_type":
                dimensions += [_length(axis) for axis in part.iter_children()]
            elif part.tag not in ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type"):
                break
        while "DW_AT_name" not in entry.attributes and (declared := _declaration(entry)):
            entry = declared
        name = entry.attributes.get("DW_AT_name")
        return Shape(name.value.decode(errors="replace"), tuple(dimensions)) if name else None

    @cached_property
    def _dwarf(self) -> Any:
        return self._elf.get_dwarf_info()

    @cached_property
    def _copies(self) -> list[range]:
        symbols = self._elf.get_section_by_name(".symtab").iter_symbols()
        return [range(s["st_value"], s["st_value"] + s["st_size"]) for s in symbols if _COPY.search(s.name)]

    @cached_property
    def _rows(self) -> list[tuple[int, tuple[str, int] | None]]:
        rows = (row for unit in self._dwarf.iter_CUs() for row in self._rows_of(unit))
        return sorted(rows, key=lambda row: (row[0], row[1] is not None))

    def _rows_of(self, unit: Any) -> Iterator[tuple[int, tuple[str, int] | None]]:
        program = self._dwarf.line_program_for_CU(unit)
        folders = program["include_directory"]
        files = [
            os.fsdecode(os.path.join(folders[0], folders[f.dir_index], f.name)) for f in program["file_entry"]
        ]
        is_kept = None
        for state in filter(None, (entry.state for entry in program.get_entries())):
            is_kept = (
                state.address > 0 if is_kept is None else is_kept
            )  # the linker leaves dropped code at zero
            if is_kept:
                yield state.address, None if state.end_sequence else (files[state.file], state.line)
            is_kept = None if state.end_sequence else is_kept

    @cached_property
    def _variables(self) -> dict[tuple[bool, int], Any]:
        """By whether each is thread-local, and by its address."""
        found, parsers = {}, cache(DWARFExprParser)
        for entry in (entry for unit in self._dwarf.iter_CUs() for entry in unit.iter_DIEs()):
            location = entry.attributes.get("DW_AT_location") if entry.tag == "DW_TAG_variable" else None
            if not (location and isinstance(location.value, list) and location.value):
                continue
            first, *_ = parsers(entry.cu.structs).parse_expr(location.value)
            if first.op_name == "DW_OP_addrx":  # Clang's
                found[False, self._dwarf.get_addr(entry.cu, *first.args)] = entry
            elif first.op_name in ("DW_OP_addr", "DW_OP_const8u"):
                found[first.op_name == "DW_OP_const8u", first.args[0]] = entry
        return found


def _declaration(entry: Any) -> Any:
    links = (link for link in ("DW_AT_specification", "DW_AT_abstract_origin") if link in entry.attributes)
    return next(map(entry.get_DIE_from_attribute, links), None)


def _attribute_entry(entry: Any, name: str) -> Any:
    while entry and name not in entry.attributes:
        entry = _declaration(entry)
    return entry and entry.get_DIE_from_attribute(name)


def _length(axis: Any) -> int:
    if count := axis.attributes.get("DW_AT_count"):
        return int(count.value)
    return int(last.value) + 1 if (last := axis.attributes.get("DW_AT_upper_bound")) else 0
