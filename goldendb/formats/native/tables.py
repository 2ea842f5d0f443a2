"""The tables of a case file, as they are written."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

import msgspec

from goldendb.model.errors import CaseError
from goldendb.model.text import suggestion

Number = int | float | str  # a string is arithmetic over the params
Extents = list[Number] | Number
Table = dict[str, Any]


class LaunchTable(msgspec.Struct):
    entry: str | None = None
    grid: Extents | None = None
    block: Extents | None = None
    arguments: list[str] | None = None
    shared_bytes: Number | None = None
    cluster: Extents | None = None
    cooperative: bool | None = None


class CaseTable(LaunchTable, kw_only=True):
    source: str | None = None
    binary: str | None = None
    language: str | None = None
    call: str | None = None
    arrays: Literal["torch", "cupy", "numpy"] | None = None
    returns: Table = {}
    format: int = 1
    options: list[str] = []
    link: list[str | Table] = []
    flags_from: str | bool | None = None
    arch: str | None = None
    params: Table = {}
    variants: list[Table] = []
    same_across: list[str] | None = None
    args: Table = {}
    symbols: Table = {}
    launches: list[Table] = []
    reference: str | None = None
    timeout: Number | None = None
    backends: list[str] | None = None
    xfail: str | None = None
    bytes: Number | None = None
    flops: Number | None = None
    slowdown_percent: Number | None = None
    allow_races: dict[str, str] = {}
    explore: Table = {}


class LinkTable(msgspec.Struct):
    source: str
    options: list[str] | None = None  # in place of the case's
    flags_from: str | bool | None = None


class ArgumentTable(msgspec.Struct):
    dtype: str | list[Any] | dict[str, Any] | None = None
    shape: Extents | None = None
    value: Any = None
    address: str | None = None
    offset: Number | None = None
    null: bool = False
    data: list[Any] | None = None
    fill: Any = None
    arange: bool = False
    random: Table | None = None
    file: str | None = None
    access: str | None = None
    partial: bool = False
    unordered: bool = False
    tolerance: Table | None = None
    expect: Any = None
    expect_tolerance: Table | None = None
    texture: Table | None = None
    sampler: Table | None = None
    stream: bool = False
    tensor_map: Table | None = None

    def given(self, *keys: str) -> list[str]:
        """Those of the keys, or of all keys, that the file sets."""
        return [key for key in keys or self.__struct_fields__ if getattr(self, key) is not _UNSET.get(key)]


_UNSET = dict.fromkeys(("null", "arange", "partial", "unordered", "stream"), False)


class PointerTable(msgspec.Struct):
    address: str | None = None
    offset: Number = 0
    null: bool = False


class RandomTable(msgspec.Struct):
    seed: Number
    distribution: Literal["uniform", "integer", "normal"] | None = None
    low: Number | None = None
    high: Number | None = None
    mean: Number | None = None
    std: Number | None = None


class ToleranceTable(msgspec.Struct):
    ulp: Number = 0
    atol: Number = 0
    rtol: Number = 0


class KeyedError(CaseError):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key, self.problem = key, problem


@contextmanager
def at(key: str) -> Iterator[None]:
    """Puts the key before any error within, so that messages read `args.x.shape: ...`."""
    try:
        yield
    except KeyedError as error:
        raise KeyedError(f"{key}.{error.key}", error.problem) from None
    except CaseError as error:
        raise KeyedError(key, str(error)) from None


def unknown(what: str, name: str, known: Iterable[str]) -> CaseError:
    return CaseError(f"unknown {what} {name!r}. {suggestion(name, known)}")


T = TypeVar("T", bound=msgspec.Struct)

_TOML_WORDS = {
    "object": "a table",
    "array": "a list",
    "str": "a string",
    "int": "an integer",
    "float": "a float",
}


_EXAMPLES = {"random": "{ seed = 1 }", **dict.fromkeys(("tolerance", "expect_tolerance"), "{ atol = 1e-5 }")}


def read_table(raw: object, shape: type[T]) -> T:
    for key in raw if isinstance(raw, dict) else ():
        if key not in shape.__struct_fields__:
            raise unknown("key", key, shape.__struct_fields__)
    try:
        return msgspec.convert(raw, shape)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        problem = problem.replace("Object missing required field", "add the key").replace(" | null", "")
        problem = re.sub(r"`([a-z |]+)`(?=,)|(?<=got )`(\w+)`", _in_toml_words, problem)
        problem = problem[0].lower() + problem[1:]
        if example := _EXAMPLES.get(key.rstrip("`")):
            problem += f". Write it as {example}"
        raise (KeyedError(key.rstrip("`"), problem) if key else CaseError(problem)) from None


def _in_toml_words(match: re.Match[str]) -> str:
    return " or ".join(_TOML_WORDS.get(word, word) for word in (match[1] or match[2]).split(" | "))
