"""Reads `[explore]`, with which a case narrows the inputs that `goldendb explore` tries."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec

from goldendb.formats.native.params import Param, Params
from goldendb.formats.native.tables import CaseTable, Number, Table, at, read_table, unknown
from goldendb.model.errors import CaseError

KINDS = ("infinities", "nan", "huge", "tiny", "subnormals", "ties", "constants", "signs", "sorted")


class ExploreTable(msgspec.Struct):
    skip: str | None = None
    contents: list[str] | None = None
    params: Table = {}
    args: Table = {}


class ParamRange(msgspec.Struct):
    low: Number | None = None
    high: Number | None = None  # which is tried too
    multiple_of: Number = 1


class BufferRange(msgspec.Struct):
    low: Number
    high: Number  # as in `random`, it is never reached


@dataclass(frozen=True)
class Limits:
    skip: str | None
    contents: list[str] | None
    params: dict[str, ParamRange | list[Param]]  # an empty list keeps the case's own value
    args: dict[str, BufferRange | None]  # None keeps the case's own contents


def read_limits(case: CaseTable, params: Params) -> Limits:
    with at("explore"):
        table = read_table(case.explore, ExploreTable)
        with at("contents"):
            _check_names("kind", table.contents or (), KINDS)
        with at("params"):
            _check_names("param", table.params, {*case.params, *(n for v in case.variants for n in v)})
            own = {name: raw for name, raw in table.params.items() if name in params.values}
            ranges = {name: _param(name, raw, params) for name, raw in own.items()}
        with at("args"):
            _check_names("argument", table.args, [*case.args, *case.symbols])
            buffers = {name: _buffer(name, raw, params) for name, raw in table.args.items()}
    return Limits(table.skip, table.contents, ranges, buffers)


def _check_names(what: str, names: Collection[str], known: Collection[str]) -> None:
    if strangers := [name for name in names if name not in known]:
        raise unknown(what, strangers[0], sorted(known))


def _param(name: str, raw: Any, params: Params) -> ParamRange | list[Param]:
    with at(name):
        if raw is False:
            return []
        if isinstance(raw, list) and all(isinstance(value, Param) for value in raw):
            return raw
        if not isinstance(raw, dict):
            raise CaseError("write false, a list of values, or a range such as { low = 1, high = 4096 }")
        if type(params.values[name]) is not int:
            raise CaseError("only an integer param takes a range. List its values")
        limits = read_table(raw, ParamRange)
        with at("multiple_of"):
            params.integer(limits.multiple_of, 1)
        bounds = [params.integer(bound) for bound in (limits.low, limits.high) if bound is not None]
        if bounds != sorted(bounds):
            raise CaseError(f"low ({bounds[0]}) is above high ({bounds[1]})")
        return limits


def _buffer(name: str, raw: Any, params: Params) -> BufferRange | None:
    with at(name):
        if raw is False:
            return None
        if not isinstance(raw, dict):
            raise CaseError("write false, or a range such as { low = 0, high = 1 }")
        limits = read_table(raw, BufferRange)
        if not (low := params.number(limits.low)) < (high := params.number(limits.high)):
            raise CaseError(f"low ({low}) must be less than high ({high}); the range excludes high")
        return limits
