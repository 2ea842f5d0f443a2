"""The user's part of a preprocessed file, as tokens that can be replaced without moving any line."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

LINE_MARKER = re.compile(r'^# (\d+) "(.*)"([ \d]*)\n', re.MULTILINE)
_TOKEN = re.compile(
    r"""(?P<directive>^[ \t]*\#.*)
    | (?:u8|[uUL])?R"(?P<fence>[^\s(]*)\((?s:.*?)\)(?P=fence)"
    | (?:u8|[uUL])?(?:"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
    | \.?\d(?:[eEpP][+-]|'?\w|\.)*
    | [\w$]+ | :: | -> | << | [<>=!]= | \S""",
    re.VERBOSE | re.MULTILINE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class _Stretch:
    """Text between two line markers."""

    start: int
    end: int
    file: str
    line: int


class Tokens:
    """`words` are as they were read. An edit shows in `text()` and `kept()`, and the last one wins."""

    def __init__(self, source: str, is_users: Callable[[str, bool], bool]) -> None:
        self._source = source
        self._stretches = list(_users_stretches(source, is_users))
        self._matches = [
            match
            for stretch in self._stretches
            for match in _TOKEN.finditer(source, stretch.start, stretch.end)
            if not match["directive"]
        ]
        self.words = [match[0] for match in self._matches]
        self._edits: dict[int, str] = {}
        self._closers, self.unclosed = _pair_brackets(self.words)

    def word(self, index: int) -> str:
        return self.words[index] if 0 <= index < len(self.words) else ""

    def after(self, index: int) -> int:
        """The index after this token, or after the whole group if it opens a bracket."""
        return self._closers.get(index, index) + 1

    def opener(self, index: int) -> int:
        """The index of the bracket that this token closes, or else its own."""
        return self._openers.get(index, index)

    @cached_property
    def _openers(self) -> dict[int, int]:
        return {closer: opener for opener, closer in self._closers.items()}

    def within(self, span: range) -> list[str]:
        return self.words[span.start : span.stop]

    def joined(self, span: range) -> str:
        """On one line, with the edits. Tokens that touch stay together, for they may be one operator."""
        matches = self._matches
        gaps = (" " * (matches[index].start() > matches[index - 1].end()) for index in span)
        return "".join(gap + self._edits.get(i, self.words[i]) for gap, i in zip(gaps, span, strict=True))

    def excerpt(self, span: range) -> str:
        """As it was read, after a line marker."""
        file, line = self.place(span.start)
        text = self._source[self._matches[span.start].start() : self._matches[span[-1]].end()]
        return f'\n# {line} "{file}"\n{text}'

    def kept(self, span: range) -> Iterator[tuple[int, str]]:
        return ((index, self.words[index]) for index in span if index not in self._edits)

    def replace(self, span: range, text: str = "") -> None:
        self._edits.update(dict.fromkeys(span, ""))
        self._edits[span.start] = text

    def surround(self, index: int, before: str = "", after: str = "") -> None:
        self._edits[index] = before + self._edits.get(index, self.words[index]) + after

    def place(self, index: int) -> tuple[str, int]:
        offset = self._matches[index].start()
        stretch = self._stretches[bisect_right(self._stretches, offset, key=lambda s: s.start) - 1]
        return stretch.file, stretch.line + self._source.count("\n", stretch.start, offset)

    @property
    def files(self) -> set[str]:
        return {stretch.file for stretch in self._stretches}

    def text(self) -> str:
        pieces, done = [], 0
        for index, text in sorted(self._edits.items()):
            match = self._matches[index]
            lost_lines = match[0].count("\n") - text.count("\n")
            before = self._source[done : match.start()]
            if match[0] in ("for", "while", "do"):  # Clang refuses a `#pragma unroll` that has lost its loop
                before = _without_last_pragmas(before)
            pieces += [before, text or " ", "\n" * lost_lines]
            done = match.end()
        return "".join([*pieces, self._source[done:]])


def _without_last_pragmas(text: str) -> str:
    lines = text.split("\n")
    for number in reversed(range(len(lines))):
        line = lines[number].strip()
        if line.startswith("#pragma"):
            lines[number] = ""
        elif line and not line.startswith("#"):
            break
    return "\n".join(lines)


def _users_stretches(source: str, is_users: Callable[[str, bool], bool]) -> Iterator[_Stretch]:
    markers = list(LINE_MARKER.finditer(source))
    ends = [marker.start() for marker in markers[1:]] + [len(source)]
    for marker, end in zip(markers, ends, strict=False):
        if is_users(marker[2], "3" in marker[3]):
            yield _Stretch(marker.end(), end, marker[2], int(marker[1]))


def _pair_brackets(words: list[str]) -> tuple[dict[int, int], list[int]]:
    """The closer of each opening bracket, and those that have none."""
    closers = {}
    opened: list[int] = []
    for index, word in enumerate(words):
        if word in _CLOSERS:
            opened.append(index)
        elif opened and word == _CLOSERS[words[opened[-1]]]:
            closers[opened.pop()] = index
    return closers, opened
