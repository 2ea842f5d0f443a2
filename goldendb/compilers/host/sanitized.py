"""What sets a sanitized build apart: room around its variables, and a record of where they are."""

import io
import os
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
_C_LIBRARY = re.compile(
    r"^(\t(?:callq?|bl)\s+)(mem(?:cpy|move|set)|(?:sincos|modf|frexp|remquo)f?)\b", re.MULTILINE
)
_EXITS = {"break", "return", "goto"}
_SYMBOL = struct.Struct("=I4xQQ")  # of ELF64: its name, address and size

Space = Literal["global", "shared", "constant", "ignored"]


class Lines(Data, frozen=True):
    file: str
    first: int
    last: int

    def __contains__(self, place: tuple[str, int]) -> bool:
        return place[0] == self.file and self.first <= place[1] <= self.last


class Variable(Data, frozen=True):
    symbol: str
    space: Space
    address: int  # from the start of the library, or of its shared memory
    size: int


class Layout(Data, frozen=True):
    """A sanitized build's reflection."""

    variables: tuple[Variable, ...]
    files: dict[str, str]  # the user's, from the compiler's paths to those of the project
    loops: tuple[Lines, ...]
    conditions: tuple[Lines, ...]  # that decide whether a loop or a thread ends


def with_margins(assembly: str) -> tuple[str, dict[str, Space]]:
    """Also gives the space of each variable, and has the C library's stores checked."""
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


def loops_of(tokens: Tokens) -> list[range]:
    starts = (index for index, word in enumerate(tokens.words) if word in ("for", "while", "do"))
    return [range(start, statement_end(tokens, start)) for start in starts]


def lines_of(tokens: Tokens, span: range) -> Lines:
    (file, first), (_, last) = tokens.place(span.start), tokens.place(span[-1])
    return Lines(os.path.normpath(file), first, last)


def exit_conditions(tokens: Tokens, loops: list[range]) -> list[range]:
    """The code that decides whether a loop or a thread ends. A volatile read there looks at a flag."""
    words = tokens.words
    found = [span for loop in loops for span in _loop_conditions(tokens, loop)]
    tests = (_condition(tokens, index) for index, word in enumerate(words) if word == "if")
    found += [test for test in tests if tokens.word(test.stop) == "return"]
    # Only lines are known of an access, so a test of a counter must not excuse the rest of its line.
    declarations = (words[index : index + 4] for index, word in enumerate(words) if word == "volatile")
    signs_of_a_read = {"*", "[", "->", "("}.union(*(filter(str.isidentifier, d) for d in declarations))
    return [span for span in dict.fromkeys(found) if not signs_of_a_read.isdisjoint(tokens.within(span[1:]))]


def _condition(tokens: Tokens, keyword: int) -> range:
    return range(keyword + 1, tokens.after(keyword + 1))


def _loop_conditions(tokens: Tokens, loop: range) -> list[range]:
    """What it tests in order to end, and its assignments to the names there."""
    conditions = []
    for index in loop:
        word, condition = tokens.word(index), _condition(tokens, index)
        if word == "if":
            is_exit = not _EXITS.isdisjoint(tokens.within(range(index, statement_end(tokens, index))))
        elif word == "for":  # one without a step
            is_exit = index == loop.start and tokens.word(condition.stop - 2) == ";"
        else:  # that of a `do` comes last
            is_exit = word == "while" and (index == loop.start or condition.stop + 1 == loop.stop)
        conditions += [condition] * is_exit
    body = range(_condition(tokens, loop.start).stop, loop.stop) if tokens.word(loop.start) == "for" else loop
    targets = (i - 1 for i in body if tokens.word(i) == "=" and tokens.word(i - 1).isidentifier())
    assignments = [range(target, statement_end(tokens, target)) for target in targets]
    for _ in range(2):  # as in `value = *flag; done = value == 3;`
        names = {word for span in conditions for word in tokens.within(span)}
        conditions += [span for span in assignments if tokens.word(span.start) in names]
    return conditions
