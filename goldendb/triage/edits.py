"""How source files were edited."""

import difflib
import io
import posixpath
import re
import tokenize
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple, TypeVar

from goldendb.model.blob import Blob
from goldendb.model.kernel import Kernel
from goldendb.triage.reach import Span, unused_spans

_TOKEN = re.compile(
    r"""(//(?:\\\n|[^\n])*|/\*.*?\*/|\\\n|(?<=[^\\]\n)\s+)"""
    r"""|(R"(\w*)\(.*?\)\3"|(?<=define )\w+\(|"""  # a raw string; a macro with parameters
    r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\w.]+|\+\+|--|&&|\|\||[-+*/%&|^<>=!]=|\S|\n)""",
    re.S,
)
_STATEMENT_ENDS = (";", "{", "}", "NEWLINE")
_KEYWORDS = (
    *("if", "else", "elif", "endif", "while", "for", "do", "switch", "return", "break", "continue"),
    *("and", "or", "not", "in", "pass", "NEWLINE", "INDENT", "DEDENT"),
)
MOST_COMPARED = 3000  # lines or statements, beyond which difflib may take minutes
_CONTEXT = 3

_T = TypeVar("_T")
_Step = tuple[str, int, int, int, int]
Hunk = tuple[str, str]  # the statements that went, and those that came; or one function's name and another's


@dataclass(frozen=True)
class Edit:
    path: str  # from the project root
    diff: tuple[str, ...]  # unified
    hunks: frozenset[Hunk]  # none where only comments and spacing changed


def edits(old: Kernel, new: Kernel, only_used: bool = False) -> list[Edit]:
    """A file that was only moved or renamed is not edited. `only_used` leaves out code that the kernel does not use."""
    before, after = _by_path(old, old.files), _by_path(new, new.files)
    unused = unused_spans(old, new) if only_used else [{}, {}]
    unused_before, unused_after = _by_path(old, unused[0]), _by_path(new, unused[1])
    old_main, new_main = (posixpath.normpath(posixpath.join(k.base, k.main)) for k in (old, new))
    if old_main not in after and new_main not in before:
        before[new_main], unused_before[new_main] = before.pop(old_main), unused_before.get(old_main, [])
    found = []
    for path in {**after, **before}:
        was, now = before.get(path), after.get(path)
        is_moved = (was is None and now in before.values()) or (now is None and was in after.values())
        if was != now and not is_moved:
            spans = tuple(unused_before.get(path, ())), tuple(unused_after.get(path, ()))
            found.append(_edit(path, (was, now), spans))
    return [edit for edit in found if edit.hunks or not only_used]


def _by_path(kernel: Kernel, files: dict[str, _T]) -> dict[str, _T]:
    return {posixpath.normpath(posixpath.join(kernel.base, path)): file for path, file in files.items()}


class _Line(NamedTuple):
    number: int  # from 0
    text: str


class _Side(NamedTuple):
    code: str  # with the unused parts blanked
    lines: tuple[_Line, ...]  # without those that are wholly unused


def _side(file: Blob | None, unused: Sequence[Span]) -> _Side:
    text = file.text if file else ""
    code = bytearray(text.encode())
    for start, end in unused:
        code[start:end] = re.sub(rb"[^\n]", b" ", code[start:end])
    kept, is_unused = [], False
    for line, rest in zip(_lines(text), code.decode().split("\n"), strict=False):
        # The blank lines after a definition go with it.
        is_unused = not rest.strip() and (is_unused or bool(line.text.strip()))
        kept += [line._replace(text=line.text.rstrip())] * (not is_unused)  # an editor may add or trim spaces
    while unused and kept and not kept[-1].text.strip():
        kept.pop()
    return _Side(code.decode(), tuple(kept))


def _lines(text: str) -> list[_Line]:
    return [_Line(*line) for line in enumerate(text.removesuffix("\n").split("\n") if text else ())]


@lru_cache(maxsize=64)  # a header's edit recurs in every kernel that includes it
def _edit(path: str, files: tuple[Blob | None, ...], unused: tuple[tuple[Span, ...], ...]) -> Edit:
    old, new = map(_side, files, unused)
    before, after = (_statements(_tokens(path, side.code)) for side in (old, new))
    changes = [(a, before[a:b], after[c:d]) for tag, a, b, c, d in _steps(before, after) if tag != "equal"]
    moved = {s for _, was, _ in changes for s in was} & {s for _, _, now in changes for s in now}
    hunks = set()
    for at, was, now in changes:
        # A brace, a `return` or a statement that has moved means nothing without its place.
        is_placed = all(_is_bare(statement) or statement in moved for statement in (*was, *now))
        place = before[max(at - 1, 0) : at] * is_placed
        hunks |= _hunks(place + was, place + now)
    return Edit(path, (f"--- {path}", f"+++ {path}", *_unified(old.lines, new.lines)), frozenset(hunks))


def _steps(old: Sequence[Hashable], new: Sequence[Hashable], a: int = 0, c: int = 0) -> Iterator[_Step]:
    """As difflib's opcodes, counted from `a` and `c`. Long sides are cut at an item that each has once."""
    head, tail = _common_ends(old, new, 0)
    b, d = a + len(old) - tail, c + len(new) - tail
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    yield "equal", a, a + head, c, c + head
    a, c = a + head, c + head
    if max(len(old), len(new)) <= MOST_COMPARED:
        for tag, *ends in difflib.SequenceMatcher(None, old, new).get_opcodes():
            yield tag, a + ends[0], a + ends[1], c + ends[2], c + ends[3]
    elif cut := _cut(old, new):
        yield from _steps(old[: cut[0]], new[: cut[1]], a, c)
        yield from _steps(old[cut[0] :], new[cut[1] :], a + cut[0], c + cut[1])
    else:
        yield "replace", a, b, c, d
    yield "equal", b, b + tail, d, d + tail


def _cut(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[int, int] | None:
    """The places of the middle one of the items that each side has once. None if the sides are far apart."""
    was, now = Counter(old), Counter(new)
    shared = [item for item in old if was[item] == now[item] == 1]
    if not shared or (was - now).total() + (now - was).total() > MOST_COMPARED:
        return None
    return old.index(shared[len(shared) // 2]), new.index(shared[len(shared) // 2])


def _is_bare(statement: tuple[str, ...]) -> bool:
    return all(token in _KEYWORDS or not token.isidentifier() for token in statement)


def _hunks(old: list[tuple[str, ...]], new: list[tuple[str, ...]]) -> set[Hunk]:
    """Two edits are the same if their whole statements are, or if they replace one called function by another."""
    was, now = ([token for statement in side for token in statement] for side in (old, new))
    changed = [at for at, (a, b) in enumerate(zip(was, now, strict=False)) if a != b]
    names = {(was[at], now[at]) for at in changed}
    are_calls = len(was) == len(now) and all(was[at + 1 : at + 2] == ["("] for at in changed)
    if are_calls and all(name.isidentifier() and name not in _KEYWORDS for pair in names for name in pair):
        return names
    return {(" ".join(was), " ".join(now))}


def _statements(tokens: list[str]) -> list[tuple[str, ...]]:
    """The three parts of a `for` are one statement."""
    ends, depth = [0], 0
    for at, token in enumerate(tokens, 1):
        depth = 0 if token in ("{", "}", "NEWLINE") else depth + {"(": 1, ")": -1}.get(token, 0)
        ends += [at] * (token in _STATEMENT_ENDS and depth <= 0)
    return [tuple(tokens[a:b]) for a, b in pairwise([*ends, len(tokens)]) if a < b]


def _tokens(path: str, text: str) -> list[str]:
    """Without comments and spacing. Python's indentation, and the end of a directive, are no mere spacing."""
    if not path.endswith(".py"):
        words = (token for _, token, _ in _TOKEN.findall(text) if token)
        lines = (list(line) for is_end, line in groupby(words, "\n".__eq__) if not is_end)
        return [token for line in lines for token in line + ["NEWLINE"] * (line[0] == "#")]
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    except (SyntaxError, tokenize.TokenError):
        return text.split()
    code = (token for token in tokens if token.type not in (tokenize.COMMENT, tokenize.NL))
    return [token.string.strip() or tokenize.tok_name[token.type] for token in code]


def unified(old: str, new: str) -> list[str]:
    """The hunks of a unified diff."""
    return _unified(_lines(old), _lines(new))


class _Row(NamedTuple):
    mark: str
    text: str
    old: int  # the line's number on each side. Where it has none, that of the next line there
    new: int


def _unified(old: Sequence[_Line], new: Sequence[_Line]) -> list[str]:
    """Lines may be missing from either side. A hunk spans no such gap, so its numbers and context are true."""
    head, tail = _common_ends([line.text for line in old], [line.text for line in new], _CONTEXT)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    steps = list(_steps([line.text for line in old], [line.text for line in new]))
    if sum(max(b - a, d - c) for tag, a, b, c, d in steps if tag != "equal") > MOST_COMPARED:
        start = (old or new)[0].number + 1
        return [f"@@ {len(old):,} lines became {len(new):,}, from line {start}: too many to compare @@"]
    lines = []
    for run in _unbroken(_rows(old, new, steps)):
        changed = [at for at, row in enumerate(run) if row.mark != " "]
        near = {at + offset for at in changed for offset in range(-_CONTEXT, _CONTEXT + 1)}
        for is_shown, some in groupby(range(len(run)), near.__contains__):
            if is_shown:
                rows = [run[at] for at in some]
                gone, come = (sum(row.mark != mark for row in rows) for mark in "+-")
                lines.append(f"@@ -{rows[0].old + bool(gone)},{gone} +{rows[0].new + bool(come)},{come} @@")
                lines += [row.mark + row.text for row in rows]
    return lines


def _rows(old: Sequence[_Line], new: Sequence[_Line], steps: Sequence[_Step]) -> Iterator[_Row]:
    def number(side: Sequence[_Line], at: int) -> int:
        return side[at].number if at < len(side) else side[-1].number + 1 if side else 0

    for tag, a, b, c, d in steps:
        if tag == "equal":
            yield from (
                _Row(" ", x.text, x.number, y.number) for x, y in zip(old[a:b], new[c:d], strict=True)
            )
        else:
            yield from (_Row("-", line.text, line.number, number(new, c)) for line in old[a:b])
            after = old[b - 1].number + 1 if b > a else number(old, a)
            yield from (_Row("+", line.text, after, line.number) for line in new[c:d])


def _unbroken(rows: Iterator[_Row]) -> Iterator[list[_Row]]:
    run: list[_Row] = []
    for row in rows:
        if run and (row.old, row.new) != (
            run[-1].old + (run[-1].mark != "+"),
            run[-1].new + (run[-1].mark != "-"),
        ):
            yield run
            run = []
        run.append(row)
    yield run


def _common_ends(old: Sequence[object], new: Sequence[object], context: int) -> tuple[int, int]:
    """How many items to leave out at the start and at the end."""

    def common(first: Sequence[object], second: Sequence[object]) -> int:
        pairs = enumerate(zip(first, second, strict=False))
        return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))

    head = common(old, new)
    return max(head - context, 0), max(common(old[head:][::-1], new[head:][::-1]) - context, 0)
