"""YAML whose scalars stay text until a field gives them a type, and whose errors name their line."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import dropwhile
from typing import TypeVar

import yaml

from goldendb.formats.offload import scalars
from goldendb.formats.offload.sections import Section
from goldendb.model.errors import CaseError
from goldendb.model.text import suggestion

T = TypeVar("T")

_MAX_DEPTH = 32
# LLVM passes over an empty entry of a bracketed list.
_COMMENT_OR_SPARE_COMMA = re.compile(r"(?<!\S)#.*|,(?=(?:\s|#.*+)*+,)")


class PipelineError(CaseError):
    """A pipeline that upstream's runner refuses too, which a negative test may expect."""


@dataclass(frozen=True, slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    file: str
    line: int
    key: str  # that it stands under

    def error(self, problem: str) -> PipelineError:
        return PipelineError(f"{self.file}:{self.line}: {problem}")

    def only(self, keys: str) -> "Node":
        """Refuses any key besides these, which are separated by spaces."""
        for key, node in self._mapping().items():
            if key not in keys.split():
                raise node.error(f"unknown key '{key}'. {suggestion(key, keys.split())}")
        return self

    def __contains__(self, key: str) -> bool:
        return key in self._mapping()

    def __getitem__(self, key: str) -> "Node":
        if key not in self:
            raise self.error(f"missing required key '{key}'")
        return self._mapping()[key]

    def get(self, key: str, default: str = "") -> "Node":
        return self._mapping().get(key) or Node(default, self.file, self.line, key)

    def __iter__(self) -> "Iterator[Node]":
        if self.value != "" and not isinstance(self.value, list):
            raise self.error(f"{self.key} must be a list")
        return iter(self.value if isinstance(self.value, list) else ())

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"a single value belongs here in {self.key}")
        return self.value

    def choice(self, choices: Collection[str]) -> str:
        if self.text() not in choices:
            raise self.error(f"unknown {self.key} '{self.value}'. {suggestion(self.text(), choices)}")
        return self.text()

    def flag(self) -> bool:
        return self.choice(("true", "True", "TRUE", "false", "False", "FALSE")).lower() == "true"

    def count(self, least: int = 0) -> int:
        value = self._parsed(lambda text: scalars.parse_integer(text, "uint32"))
        if value < least:
            raise self.error(f"{self.key} must be at least {least}")
        return value

    def number(self) -> float:
        return self._parsed(scalars.parse_float)

    def element(self, format: str) -> bytes:
        return self._parsed(lambda text: scalars.encode(text, format))

    def elements(self, format: str) -> bytes:
        return b"".join(item.element(format) for item in self)

    def _parsed(self, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.text())
        except ValueError as error:
            raise self.error(f"{self.key}: {error}") from None

    def _mapping(self) -> "dict[str, Node]":
        if self.value != "" and not isinstance(self.value, dict):
            raise self.error(f"{self.key} must hold `key: value` pairs")
        return self.value if isinstance(self.value, dict) else {}


def load(section: Section, file: str) -> Node:
    text = _COMMENT_OR_SPARE_COMMA.sub("", section.text.replace("\t", " "))
    try:
        events = yaml.parse(text, yaml.CBaseLoader)
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        if first is None:
            raise PipelineError(f"{file}:{section.line}: the pipeline is empty")
        return _Composer(events, file, section.line).node(first, "the pipeline", 0)
    except yaml.MarkedYAMLError as error:
        line = section.line + (error.problem_mark.line if error.problem_mark else 0)
        raise PipelineError(f"{file}:{line}: invalid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise PipelineError(f"{file}:{section.line}: invalid YAML: {error}") from None


def keys_after_end(section: Section) -> list[int]:
    """The lines of the top-level keys that `load` does not reach, nor does upstream's reader."""
    lines = enumerate(section.text.split("\n"), section.line)
    rest = dropwhile(lambda numbered: numbered[1].rstrip() != "...", lines)
    return [number for number, line in rest if re.match(r"[A-Z][a-z]\w*:", line)]


@dataclass(frozen=True)
class _Composer:
    events: Iterator[yaml.Event]
    file: str
    first_line: int

    def node(self, event: yaml.Event, key: str, depth: int) -> Node:
        line = self.first_line + (event.start_mark.line if event.start_mark else 0)
        if isinstance(event, yaml.ScalarEvent):
            return Node(event.value, self.file, line, key)
        if isinstance(event, yaml.AliasEvent) or depth > _MAX_DEPTH:
            raise PipelineError(
                f"{self.file}:{line}: a pipeline cannot use YAML aliases, or be nested this deeply"
            )
        if isinstance(event, yaml.SequenceStartEvent):
            return Node([self.node(item, key, depth + 1) for item in self._members()], self.file, line, key)
        pairs: dict[str, Node] = {}
        for member in self._members():
            name = self.node(member, key, depth + 1)
            if name.text() in pairs:
                raise name.error(f"the key '{name.value}' is given twice")
            pairs[name.text()] = self.node(next(self.events), name.text(), depth + 1)
        return Node(pairs, self.file, line, key)

    def _members(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event
