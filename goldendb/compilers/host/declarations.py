"""Splits C++ into declarations by its brackets alone: enough to tell host functions from device code.

Whatever is not recognised is a plain declaration, which the rewriting leaves for the compiler.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from goldendb.compilers.host.tokens import Tokens

_NOT_CALLS = {"__attribute__", "alignas", "decltype", "__typeof__", "noexcept", "explicit", "requires"}
_CLASS_KEYS = {"struct", "class", "union", "enum"}


@dataclass
class Declaration:
    span: range
    name: str = ""
    parameters: range | None = None  # of a function, with the parentheses
    body: range | None = None  # of a function, with the braces
    members: list["Declaration"] = field(default_factory=list)

    @property
    def head(self) -> range:
        return range(self.span.start, self.body.start) if self.body else self.span

    def deduces_type(self, tokens: Tokens) -> bool:
        """Whether it is a function whose result's type comes from its body."""
        if not self.parameters:
            return False
        before = tokens.within(range(self.span.start, self.parameters.start))
        after = tokens.within(range(self.parameters.stop, self.head.stop))
        return "auto" in (after if "->" in after else before)


def declarations(tokens: Tokens, scope: range) -> list[Declaration]:
    """Those of a file or class, with namespaces flattened."""
    found = []
    index = scope.start
    while index < scope.stop:
        if (brace := namespace_brace(tokens, index)) is not None:
            index = tokens.after(brace)
            found += declarations(tokens, range(brace + 1, index - 1))
        elif tokens.word(index) in ("public", "protected", "private"):
            index += 2
        else:
            found.append(_Reader(tokens, index, scope.stop).read())
            index = found[-1].span.stop
    return found


def with_members(outer: Iterable[Declaration]) -> Iterator[Declaration]:
    for declaration in outer:
        yield declaration
        yield from with_members(declaration.members)


def namespace_brace(tokens: Tokens, index: int) -> int | None:
    index += tokens.word(index) == "inline"
    if tokens.word(index) == "extern" and tokens.word(index + 1).startswith('"'):
        index += 2
    elif tokens.word(index) == "namespace":
        while tokens.word(index) not in ("{", ";", ""):
            index = tokens.after(index)
    else:
        return None
    return index if tokens.word(index) == "{" else None


class _Reader:
    def __init__(self, tokens: Tokens, start: int, stop: int) -> None:
        self.tokens, self.index, self.stop = tokens, start, stop
        self.found = Declaration(range(start, stop))
        self.angles = 0
        self.named = False  # past the name: in bases, initialisers or a value
        self.is_class = False
        self.has_initialisers = False

    def read(self) -> Declaration:
        while self.index < self.stop:
            word = self.tokens.word(self.index)
            is_last = word == ";" or (word == "{" and self._read_braces())
            self._read_word(word)
            self.index = self.tokens.after(self.index)
            if is_last:
                break
        self.found.span = range(self.found.span.start, min(self.index, self.stop))
        return self.found

    def _read_word(self, word: str) -> None:
        if self.named:
            self.has_initialisers |= word == ":" and self.found.parameters is not None
        elif word == "operator":
            self._read_operator()
        elif word in ("<", ">"):
            self.angles += 1 if word == "<" else -1
        elif self.angles:
            return
        elif word == "(" and self.tokens.word(self.index - 1) not in _NOT_CALLS:
            self.found.parameters = self._group()
            self.named = True
        elif word in ("=", ":", ","):
            self.named = True
        elif word in _CLASS_KEYS:
            self.is_class = word != "enum"
        elif word.isidentifier() and word not in _NOT_CALLS and word != "final":
            self.found.name = word

    def _read_operator(self) -> None:
        self.index = self.tokens.after(self.index + 1)
        while self.index < self.stop and self.tokens.word(self.index) not in ("(", ";"):
            self.index += 1
        self.found.name, self.found.parameters, self.named = "operator", self._group(), True

    def _read_braces(self) -> bool:
        """Says whether they end the declaration."""
        braces = self._group()
        if self.angles:  # a value among template arguments, or else a `<` that was a comparison
            return self.tokens.word(braces.stop) not in (">", ",", ";")
        if self.found.parameters:
            if self.has_initialisers and self.tokens.word(self.index - 1) not in (")", "}", "."):
                return False
            if self.tokens.word(braces.stop) not in ("catch", "{"):
                self.found.body = braces
            return self.found.body is not None
        if self.is_class and self.tokens.word(self.index - 1) != "=":
            self.found.members = declarations(self.tokens, braces[1:-1])
            self.is_class = False
        return False

    def _group(self) -> range:
        return range(self.index, self.tokens.after(self.index))
