"""FileCheck's directives, and the regular expressions that their patterns stand for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_PREFIXED = r"(?<![\w-])(?:(?:COM|RUN):|{prefix}(?:-(?P<suffix>[A-Z]+(?:-[A-Z]+|-\d+)?))?{modifier}:)"
_KINDS = ("NEXT", "SAME", "EMPTY", "NOT", "DAG", "LABEL")
_PIECE = re.compile(r"\{\{(?P<regex>.*?\}*)\}\}|\[\[(?!\[)(?P<variable>(?:\\.|\[[^]]*\]+?|.)*?)\]\]|\{\{")
_VARIABLE = re.compile(r"(?P<name>\$?[A-Za-z_]\w*)(?::(?P<regex>.*))?")
_NUMERIC = re.compile(
    r"(?:#|(?=@)) ?(?:%(?P<format>[udxX]) ?,? ?)?(?:(?P<name>\$?[A-Za-z_]\w*) ?: ?)?"
    r"(?P<sum>[@$]?\w+(?: ?[-+] ?[@$]?\w+)*)? ?"
)
_DIGITS = {"u": "[0-9]+", "d": "-?[0-9]+", "x": "[0-9a-f]+", "X": "[0-9A-F]+"}
_BRACKET = re.compile(r"\\.|\[(?P<negated>\^?)(?P<members>\]?(?:\[:\w+:\]|[^]])*)\]")
_CLASSES = {
    "alnum": "a-zA-Z0-9", "alpha": "a-zA-Z", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f", "digit": "0-9",
    "graph": "!-~", "lower": "a-z", "print": " -~", "punct": r"!-/:-@\[-`{-~", "space": r"\s",
    "upper": "A-Z", "xdigit": "0-9a-fA-F",
}  # fmt: skip

Variables = dict[str, str | int]


class PatternError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass(frozen=True)
class Directive:
    line: int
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
            at = text.find("\n\n", start, end)
            return None if at < 0 else (at + 1, at + 1)
        if self.literal or not _PIECE.search(self.pattern):
            at = text.find(self.pattern, start, end)
            return None if at < 0 else (at, at + len(self.pattern))
        translation = _Translation(self.line, variables)
        # A slice, since for LLVM `^` also matches where the search starts.
        found = translation.compile(self.pattern).search(text[start:end])
        if found is None:
            return None
        for name, (group, base) in translation.captures.items():
            variables[name] = int(found[group], base) if base else found[group]
        return start + found.start(), start + found.end()


def canonical(text: str) -> str:
    return re.sub(r"[ \t]+", " ", text.replace("\r\n", "\n"))


def directives(patterns: str, prefix: str) -> Iterator[Directive]:
    """`prefix` may list several, with commas between them."""
    prefixes = "(?:" + "|".join(map(re.escape, prefix.split(","))) + ")"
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
    return Directive(line, spelling, kind, pattern, count, bool(found["literal"]))


class _Translation:
    def __init__(self, line: int, variables: Variables) -> None:
        self.line = line
        self.variables: Variables = {**variables, "@LINE": line}
        self.captures: dict[str, tuple[str, int]] = {}  # group, and a number's base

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
        if numeric := _NUMERIC.fullmatch(piece["variable"]):
            return self._number(numeric["format"] or "u", numeric["name"], numeric["sum"])
        if not (variable := _VARIABLE.fullmatch(piece["variable"])):
            raise PatternError(self.line, f"`{piece[0]}` is not a variable or a sum of numbers")
        name = variable["name"]
        if variable["regex"] is not None:
            return self._capture(name, _from_posix(variable["regex"]), 0)
        if name in self.captures:
            return f"(?P={self.captures[name][0]})"
        return re.escape(str(self._value(name)))

    def _number(self, spec: str, name: str | None, expression: str | None) -> str:
        regex = _DIGITS[spec]
        if expression:
            terms = re.findall(r"([-+]?) ?([@$]?\w+)", expression)
            total = sum(-self._term(term) if sign == "-" else self._term(term) for sign, term in terms)
            regex = format(total, spec.replace("u", "d"))
        return self._capture(name, regex, 16 if spec in "xX" else 10) if name else regex

    def _term(self, term: str) -> int:
        if re.fullmatch(r"[0-9]+|0x[0-9a-fA-F]+", term):
            return int(term, 16 if "x" in term else 10)
        if isinstance(value := self._value(term), str):
            raise PatternError(self.line, f"the variable {term} holds text, not a number")
        return value

    def _value(self, name: str) -> str | int:
        if name not in self.variables:
            raise PatternError(self.line, f"the variable {name} is not defined")
        return self.variables[name]

    def _capture(self, name: str, regex: str, base: int) -> str:
        group = f"v{len(self.captures)}"
        self.captures[name] = group, base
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
