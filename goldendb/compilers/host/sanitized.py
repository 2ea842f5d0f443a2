"""What sets a sanitized build apart: room around its variables, and a record of where they are."""

import io
import re
import struct
from collections.abc import Iterator
from typing import Literal

from goldendb.compilers.host.statements import statement_end
from goldendb.compilers.host.tokens import Tokens
from goldendb.model.base import Data

# Unused bytes on each side of a variable, so that a wrong index is known to be meant for it.
SHARED_MARGIN, MARGIN = 64 << 10, 4 << 10

_SECTION = re.compile(r'\t\.(?:section\s+([^,\s]+)(?:,"(\w*)")?|text|data|bss)')
_OBJECT = re.compile(r"\t\.type\s+([\w.$]+),\s*[@%]\w*object")  # a template's is a gnu_unique_object
_VARIABLES = (".tbss.", ".tdata.", ".bss.", ".data.", ".rodata.")
# Type tables, guards, the compiler's own and ours. A user's may have one of our types in its name.
_NOT_THE_USERS = re.compile(r"_ZT|_ZGV|\.L|DW\.|_ZZ*NK?8goldendb|(.*\d)?goldendb_")
_C_LIBRARY = re.compile(r"^(\t(?:callq?|bl)\s+)(mem(?:cpy|move|set))\b", re.MULTILINE)
_SYMBOL = struct.Struct("=I4xQQ")  # of ELF64: its name, address and size

Space = Literal["global", "shared", "constant", "ignored"]


class Variable(Data, frozen=True):
    symbol: str
    space: Space
    address: int  # from the start of the library, or of its shared memory
    size: int


class Layout(Data, frozen=True):
    """A sanitized build's reflection."""

    variables: tuple[Variable, ...]
    files: dict[str, str]  # the user's, from the compiler's paths to those of the project
    waiting_loops: tuple[tuple[str, int, int], ...]  # each with its file, and its first and last lines


def with_margins(assembly: str) -> tuple[str, dict[str, Space]]:
    """Also gives the space of each variable, and has the C library's copies checked."""
    objects = set(_OBJECT.findall(assembly))
    lines, spaces, section, flags = [], dict[str, Space](), "", ""
    for line in _C_LIBRARY.sub(r"\1__tsan_\2", assembly).split("\n"):
        symbol = line.partition(":")[0]
        if directive := _SECTION.match(line):
            section, flags = directive[1] or "", directive[2] or ""
        elif symbol in objects and section.startswith(_VARIABLES) and not _NOT_THE_USERS.match(symbol):
            # A GPU has no such guard, and gives the variable its value before any thread runs.
            is_guarded = symbol.replace("_Z", "_ZGV", 1) in objects - {symbol}
            space: Space = "shared" if "T" in flags else "constant" if "R" in flags else "global"
            spaces[symbol] = "ignored" if is_guarded else space
            margin = f".zero {SHARED_MARGIN if space == 'shared' else MARGIN}"
            # Real code casts arrays to float4 without asking for that alignment, and gets it.
            lines.append(f".subsection 1; {margin}; .subsection 0; .balign 16; {margin}")
        lines.append(line)
    return "\n".join(lines), spaces


def variables_of(library: bytes, spaces: dict[str, Space]) -> Iterator[Variable]:
    from elftools.elf.elffile import ELFFile  # which a batch that compiles nothing does without

    elf = ELFFile(io.BytesIO(library))
    names = elf.get_section_by_name(".strtab").data()
    for start, address, size in _SYMBOL.iter_unpack(elf.get_section_by_name(".symtab").data()):
        if (symbol := names[start : names.index(0, start)].decode(errors="replace")) in spaces:
            yield Variable(symbol, spaces[symbol], address, size)


def waiting_loops(tokens: Tokens) -> Iterator[tuple[str, int, int]]:
    """Those without a counter, in which a volatile read may be waiting for another thread."""
    for index, word in enumerate(tokens.words):
        if word in ("while", "do") or (
            word == "for" and tokens.within(range(index + 2, index + 4)) == [";"] * 2
        ):
            (file, first), (_, last) = tokens.place(index), tokens.place(statement_end(tokens, index) - 1)
            yield file, first, last
