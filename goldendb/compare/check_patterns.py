"""FileCheck's directives, and the regular expressions that their patterns stand for."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from goldendb.compare.check_numbers import Format, Number, NumberError, read_block

_PREFIXED = r"(?<![\w-])(?:(?:COM|RUN):|{prefix}(?:-(?P<suffix>[A-Z]+(?:-[A-Z]+|-\d+)?))?{modifier}:)"
_KINDS = ("NEXT", "SAME", "EMPTY", "NOT", "DAG", "LABEL")
_PIECE = re.compile(r"\{\{(?P<regex>.*?\}*)\}\}|\[\[(?!\[)(?P<variable>(?:\\.|\[[^]]*\]+?|.)*?)\]\]|\{\{")
_VARIABLE = re.compile(r"(?P<name>\$?[A-Za-z_]\w*)(?::(?P<regex>.*))?")
_LINE = re.compile(r"@LINE(?: ?[-+] ?[0-9]+)?")  # the older spelling of `#@LINE`
_BEFORE_EMPTY_LINE = re.compile(r"\n$", re.MULTILINE)  # the end of the text is one too
_BRACKET = re.compile(r"\\.|\[(?P<negated>\^?)(?P<members>\]?(?:\[:\w+:\]|[^]])*)\]")
_CLASSES = {
    "alnum": "a-zA-Z0-9", "alpha": "a-zA-Z", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f", "digit": "0-9",
    "graph": "!-~", "lower": "a-z", "print": " -~", "punct": r"!-/:-@\[-`{-~", "space": r"\s",
    "upper": "A-Z", "xdigit": "0-9a-fA-F",
}  # fmt: skip

Variables = dict[str, str | Number]


class PatternError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass(frozen=True)
class Directive:
    line: int
    prefix: str
    spelling: str  # such as `CHECK-NEXT`
    kind: str  # one of `_KINDS`, or empty
    pattern: str
    count: int = 1
    literal: bool = False

    def __str__(self) -> str:
        return f"`{self.spelling}: {self.pattern}`"

    def search(self, text: str, start: int, end: int, variables: Variables) -> tuple[int, int] | None:
        """The span of the first match, whose captures are added to `variables`."""
        if self.kind == "EMPTY":
            empty = _BEFORE_EMPTY_LINE.search(text, start, end)
            return (empty.end(), empty.end()) if empty else None
        if self.literal or not _PIECE.search(self.pattern):
            at = text.find(self.pattern, start, end)
            return None if at < 0 else (at, at + len(self.pattern))
        translation = _Translation(self.line, variables)
        # A slice, since for LLVM `^` also matches where the search starts.
        found = translation.compile(self.pattern).search(text[start:end])
        if found is None:
            return None
        for name, (group, format) in translation.captures.items():
            variables[name] = format.read(found[group]) if format else found[group]
        return start + found.start(), start + found.end()


def canonical(text: str) -> str:
    return re.sub(r"[ \t]+", " ", text.replace("\r\n", "\n"))


def directives(patterns: str, prefix: str) -> Iterator[Directive]:
    """`prefix` may list several, with commas between them."""
    prefixes = "(?P<prefix>" + "|".join(map(re.escape, prefix.split(","))) + ")"
    finder = re.compile(_PREFIXED.format(prefix=prefixes, modifier=r"(?P<literal>\{LITERAL\})?"))
    for number, line in enumerate(canonical(patterns).split("\n"), 1):
        for found in finder.finditer(line):
            if found[0] in ("COM:", "RUN:"):
                break
            if directive := _directive(number, found, line[found.end() :].strip(" ")):
                yield directive
                break


def _directive(line: int, found: re.Match[str], pattern: str) -> Directive | None:
    spelling, (kind, _, rest) = found[0][:-1], (found["suffix"] or "").partition("-")
    count = 1
    if kind == "COUNT":
        if not rest.isdigit() or not (count := int(rest)):
            raise PatternError(line, f"{spelling} needs a count of at least 1")
        kind = ""
    elif "NOT" in (kind, rest) and kind in _KINDS and rest in _KINDS:
        raise PatternError(line, f"{spelling}: NOT cannot be combined with another suffix")
    elif rest or (kind and kind not in _KINDS):
        return None  # it belongs to another prefix
    if bool(pattern) == (kind == "EMPTY"):
        raise PatternError(line, f"{spelling} {'takes no' if pattern else 'needs a'} pattern")
    if kind == "LABEL" and not found["literal"] and any(map(_has_variable, _PIECE.finditer(pattern))):
        raise PatternError(line, f"{spelling} cannot define or use a variable")
    return Directive(line, found["prefix"], spelling, kind, pattern, count, bool(found["literal"]))


def _has_variable(piece: re.Match[str]) -> bool:
    """`[[#]]` and `[[#%x,]]` have none: they match any number."""
    return piece["variable"] is not None and not re.fullmatch(r"#([^:(]*,)? ?", piece["variable"])


class _Translation:
    def __init__(self, line: int, variables: Variables) -> None:
        self.line = line
        self.variables: Variables = {**variables, "@LINE": Number(line)}
        self.captures: dict[str, tuple[str, Format | None]] = {}  # the group, and a number's format
        self._formats = {name: None if isinstance(v, str) else v.format for name, v in variables.items()}
        self._groups = itertools.count()

    def compile(self, pattern: str) -> re.Pattern[str]:
        parts, position = [], 0
        for piece in _PIECE.finditer(pattern):
            parts += [re.escape(pattern[position : piece.start()]), self._piece(piece)]
            position = piece.end()
        try:
            return re.compile("".join(parts) + re.escape(pattern[position:]), re.MULTILINE | re.ASCII)
        except re.error as error:
            raise PatternError(self.line, f"invalid regular expression in `{pattern}`: {error.msg}") from None

    def _piece(self, piece: re.Match[str]) -> str:
        if piece["regex"] is not None:
            return f"(?:{_from_posix(piece['regex'])})"
        if piece["variable"] is None:
            raise PatternError(self.line, "`{{` has no closing `}}`")
        text = piece["variable"]
        if text.startswith("#") or _LINE.fullmatch(text):
            try:
                block = read_block(text.removeprefix("#"), self._number)
            except NumberError as error:
                raise PatternError(self.line, f"`{piece[0]}`: {error}") from None
            return self._capture(block.name, block.regex, block.format) if block.name else block.regex
        if not (variable := _VARIABLE.fullmatch(text)):
            raise PatternError(self.line, f"`{piece[0]}` is not a variable")
        name = variable["name"]
        if variable["regex"] is not None:
            return self._capture(name, _from_posix(variable["regex"]), None)
        if name in self.captures and not self.captures[name][1]:
            return f"(?P={self.captures[name][0]})"
        if not isinstance(value := self._value(name), str):
            raise PatternError(self.line, f"the variable {name} holds a number. Write [[#{name}]]")
        return re.escape(value)

    def _number(self, name: str) -> Number:
        """As earlier directives left it, even where this one defines it anew."""
        if isinstance(value := self._value(name), str):
            raise NumberError(f"the variable {name} holds text, not a number")
        return value

    def _value(self, name: str) -> str | Number:
        if name not in self.variables:
            raise PatternError(self.line, f"the variable {name} is not defined")
        return self.variables[name]

    def _capture(self, name: str, regex: str, format: Format | None) -> str:
        if name in self._formats and self._formats[name] != format:
            raise PatternError(self.line, f"the variable {name} was defined with another type or format")
        self._formats[name] = format
        group = f"v{next(self._groups)}"
        self.captures[name] = group, format
        return f"(?P<{group}>{regex})"


def _from_posix(regex: str) -> str:
    """In POSIX an escaped letter is that letter, and within brackets a backslash is itself."""

    def translate(found: re.Match[str]) -> str:
        if found["members"] is None:
            return re.escape(found[0][1])
        members = re.sub(
            r"\[:(\w+):\]|[\\\[&~|]", lambda m: _CLASSES.get(m[1], re.escape(m[0])), found["members"]
        )
        return rf"[^{members}\n]".replace(r"-\n]", r"\-\n]") if found["negated"] else f"[{members}]"

    return _BRACKET.sub(translate, regex)
