"""A file's TEST_INPUT lines, in the old syntax and the new."""

import re
from dataclasses import dataclass

from goldendb.formats.slang.resources import Resources
from goldendb.formats.slang.tokens import Tokens
from goldendb.model.blob import Blob
from goldendb.model.case import Buffer
from goldendb.model.errors import CaseError
from goldendb.model.shader import (
    MAX_ARRAY_LENGTH,
    Assignment,
    Members,
    New,
    Raw,
    Sampler,
    ShaderOptions,
    ShaderValue,
    spell_path,
)

_INPUT = re.compile(r"//[ \t]*TEST_INPUT:(.*)")
_GLOBAL_TYPE = ("globalSpecializationArg", "global_type", "globalExistentialType")
_ENTRY_TYPE = ("entryPointSpecializationArg", "type", "entryPointExistentialType")

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Inputs:
    buffers: tuple[Buffer, ...]
    samplers: tuple[Sampler, ...]
    printed: tuple[str, ...]
    assignments: tuple[Assignment, ...]
    options: ShaderOptions


def misplaced_inputs(text: str) -> list[int]:
    """The numbers of the indented lines, which Slang's runner passes over too."""
    lines = enumerate(text.split("\n"), 1)
    return [number for number, line in lines if line[:1].isspace() and _INPUT.match(line.lstrip())]


def read_inputs(text: str, name: str) -> Inputs:
    reader = _Reader()
    for number, line in enumerate(text.split("\n"), 1):
        if match := _INPUT.match(line):
            try:
                reader.statement(Tokens(match[1]))
            except CaseError as error:
                raise CaseError(f"{name}:{number}: {error}") from None
            except RecursionError:
                raise CaseError(f"{name}:{number}: the value is nested too deeply") from None
    if len(reader.scopes) > 1:
        raise CaseError(f"{name}: a begin_array or begin_object has no `//TEST_INPUT: end`")
    return reader.result()


@dataclass
class _Scope:
    """The whole file, or the lines between a `begin_` and its `end`."""

    path: Path
    entries: int = 0


class _Reader:
    def __init__(self) -> None:
        self.resources = Resources()
        self.scopes = [_Scope(())]
        self.assignments: list[Assignment] = []
        self.global_types: list[str] = []
        self.entry_types: list[str] = []
        self.concrete_types: list[str] = []
        self.conformances: list[tuple[str, str, int | None]] = []

    def result(self) -> Inputs:
        options = ShaderOptions(
            global_types=tuple(self.global_types),
            entry_types=tuple(self.entry_types),
            conformances=tuple(dict.fromkeys(self.conformances)),
            concrete_types=tuple(dict.fromkeys(self.concrete_types)),
        )
        buffers, samplers = tuple(self.resources.buffers.values()), tuple(self.resources.samplers.values())
        return Inputs(buffers, samplers, tuple(self.resources.printed), tuple(self.assignments), options)

    def statement(self, tokens: Tokens) -> None:
        """As in Slang's runner, whatever follows a complete statement is ignored."""
        if tokens.accept(*_GLOBAL_TYPE):
            self.global_types.append(tokens.type_name())
        elif tokens.accept(*_ENTRY_TYPE):
            self.entry_types.append(tokens.type_name())
        elif tokens.accept("type_conformance"):
            concrete = tokens.type_name()
            tokens.expect(":")
            self.conformances.append(
                (concrete, tokens.type_name(), tokens.count() if tokens.accept("=") else None)
            )
        elif tokens.accept("set"):
            path = self._place(tokens.path())
            tokens.expect("=")
            self.assignments.append(Assignment(path, self._value(tokens, path)))
        elif tokens.accept("end"):
            if len(self.scopes) == 1:
                raise CaseError("this `end` has no begin_array or begin_object")
            self.scopes.pop()
        elif kind := tokens.accept("array", "begin_array", "begin_object"):
            self._container(kind, tokens)
        elif tokens.peek() and not tokens.accept("render_targets"):
            make = self.resources.read(tokens)
            path, printed = self._attributes(tokens)
            self.assignments.append(Assignment(path, make(_name_of(path), printed)))

    def _place(self, named: Path | None) -> Path:
        """An entry without a name goes by its position, in which named ones count too."""
        scope = self.scopes[-1]
        scope.entries += 1
        return scope.path + (named or (scope.entries - 1,))

    def _attributes(self, tokens: Tokens) -> tuple[Path, bool]:
        named, printed = None, False
        if tokens.accept(":"):
            while tokens.at_word():
                if tokens.accept("out"):
                    printed = True
                elif tokens.accept("name"):
                    tokens.accept("=")
                    named = tokens.path()
                else:
                    raise tokens.unexpected("`out` or `name`")
                tokens.accept(",")
        return self._place(named), printed

    def _container(self, kind: str, tokens: Tokens) -> None:
        length, concrete = 0, None
        if tokens.accept("(") and not tokens.accept(")"):
            tokens.expect("type" if kind == "begin_object" else "size")
            tokens.expect("=")
            if kind == "begin_object":
                self.concrete_types.append(concrete := tokens.type_name())
            elif (length := tokens.count()) > MAX_ARRAY_LENGTH:
                raise CaseError(f"an array can have at most {MAX_ARRAY_LENGTH} elements, and not {length}")
            tokens.expect(")")
        path, _ = self._attributes(tokens)
        empty = Members(((None, Raw(Blob(b""))),) * length)
        self.assignments.append(Assignment(path, New(empty, concrete) if concrete else empty))
        if kind != "array":
            self.scopes.append(_Scope(path))

    def _value(self, tokens: Tokens, path: Path, printed: bool = False) -> ShaderValue:
        if tokens.accept("out"):
            return self._value(tokens, path, printed=True)
        if tokens.accept("dynamic"):
            return self._value(tokens, path, printed)
        if tokens.accept("specialize"):  # dynamic dispatch gives the same results
            tokens.expect("(")
            while not tokens.accept(")"):
                self.concrete_types.append(tokens.type_name())
                tokens.accept(",")
            return self._value(tokens, path, printed)
        if tokens.accept("new"):
            concrete = tokens.type_name() if tokens.at_word() else None
            self.concrete_types += [concrete] if concrete else []
            return New(self._value(tokens, path), concrete)
        if opener := tokens.accept("{", "["):
            return self._members(tokens, path, "}" if opener == "{" else "]")
        if tokens.at_word():
            return self.resources.read(tokens)(_name_of(path), printed)
        return Raw(Blob(tokens.slot().to_bytes(4, "little")))

    def _members(self, tokens: Tokens, path: Path, closer: str) -> Members:
        items: list[tuple[str | None, ShaderValue]] = []
        while not tokens.accept(closer):
            name = None
            if tokens.peek(1) == ":":
                name = tokens.word()
                tokens.expect(":")
            items.append((name, self._value(tokens, (*path, name or len(items)))))
            if tokens.peek() != closer:
                tokens.expect(",")
        return Members(tuple(items))


def _name_of(path: Path) -> str:
    return spell_path(path if isinstance(path[0], str) else ("globals", *path))
