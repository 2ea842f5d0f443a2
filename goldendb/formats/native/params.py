"""Params: the variants that they make, and arithmetic over them."""

import ast
import itertools
import math
import operator
import re
from collections.abc import Iterator
from functools import lru_cache

import simpleeval

from goldendb.formats.native.tables import Extents, Table, at, unknown
from goldendb.model.case import Tuning
from goldendb.model.errors import CaseError

MAX_VARIANTS = 4096
MAX_EXPRESSION_LENGTH = 256
MAX_INTEGER_BITS = 128

Param = int | float | str | bool


def _power(base: float, exponent: float) -> float:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > MAX_INTEGER_BITS:
        raise OverflowError
    return base**exponent  # type: ignore[no-any-return]


_FUNCTIONS = {"min": min, "max": max, "cdiv": lambda a, b: -(-a // b)}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, ast.Constant, *_OPERATORS)
_GRAMMAR = "Use numbers, params, + - * / // % **, min, max and cdiv"
_INSERTION = re.compile(r"\$\{([^}]*)(\}?)")

_evaluator = simpleeval.SimpleEval(operators=_OPERATORS, functions=_FUNCTIONS)


@lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[ast.expr, frozenset[str]]:
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise CaseError(f"an expression has {len(text)} characters; the limit is {MAX_EXPRESSION_LENGTH}")
    try:
        tree = ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError):
        raise CaseError(f"cannot read {text!r} as arithmetic. {_GRAMMAR}") from None
    nodes = list(ast.walk(tree))
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    if not all(isinstance(n, _SYNTAX) for n in nodes) or not all(type(c) in (int, float) for c in constants):
        raise CaseError(f"cannot read {text!r} as arithmetic. {_GRAMMAR}")
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    for function in called:
        if (name := ast.unparse(function)) not in _FUNCTIONS:
            raise unknown("function", name, _FUNCTIONS)
    return tree.body, frozenset(n.id for n in nodes if isinstance(n, ast.Name) and n not in called)


class Params:
    """One variant's values."""

    def __init__(self, values: dict[str, Param], varying: list[str]) -> None:
        self.values = values
        self.used: set[str] = set()
        self.variant = ",".join(f"{name}={_spelled(values[name])}" for name in sorted(varying))
        self.fixed = {name: _spelled(value) for name, value in values.items() if name not in varying}

    def tuning(self, same_across: list[str] | None) -> Tuning | None:
        if same_across is None:
            return None
        with at("same_across"):
            if not same_across:
                raise CaseError("list the params that must not change the result, or remove the key")
            if strangers := [name for name in same_across if name not in self.values]:
                raise unknown("param", strangers[0], self.values)
        others = sorted(self.values.keys() - set(same_across))
        return Tuning(tuple(same_across), ",".join(f"{n}={_spelled(self.values[n])}" for n in others))

    def number(self, raw: object) -> int | float:
        if isinstance(raw, str):
            return self._evaluate(self.text(raw))
        if isinstance(raw, bool) or not isinstance(raw, int | float):
            raise CaseError(f"expected a number, got {str(raw)[:40]}")
        return raw

    def integer(self, raw: object, least: int | None = None) -> int:
        value = self.number(raw)
        if isinstance(value, float) and not value.is_integer():
            remedy = ". Divide with // or cdiv" if isinstance(raw, str) else ""
            raise CaseError(f"expected a whole number, got {value}{remedy}")
        if least is not None and value < least:
            raise CaseError(f"must be at least {least}, but is {int(value)}")
        return int(value)

    def extents(self, raw: Extents, least: int) -> tuple[int, ...]:
        return tuple(self.integer(item, least) for item in (raw if isinstance(raw, list) else [raw]))

    def text(self, raw: str) -> str:
        return _INSERTION.sub(self._inserted, raw)

    def _inserted(self, match: re.Match[str]) -> str:
        if not match[2]:
            raise CaseError(f"{match[0][:40]!r} has no closing brace")
        name = match[1].strip()
        self.used.add(name)
        return _spelled(self.values[name] if name in self.values else self._evaluate(name))

    def _evaluate(self, text: str) -> int | float:
        tree, names = _parse(text)
        self.used |= names
        for name in sorted(names):
            if name not in self.values:
                raise unknown("param", name, self.values)
            if isinstance(self.values[name], str):
                raise CaseError(f"the param {name!r} is text, which cannot be used in arithmetic")
        _evaluator.names = self.values
        try:
            value = _evaluator.eval(text, previously_parsed=tree)
            if isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
                raise OverflowError
        except OverflowError:
            raise CaseError(f"{text!r} is too large; the limit is 2**{MAX_INTEGER_BITS}") from None
        except (ArithmeticError, TypeError, ValueError) as error:
            raise CaseError(f"cannot evaluate {text!r}: {str(error).replace('<lambda>', 'cdiv')}") from None
        if isinstance(value, complex):
            raise CaseError(f"{text!r} is not a real number")
        return value if isinstance(value, float) else int(value)


def variants_of(params: Table, variants: list[Table]) -> Iterator[Params]:
    with at("params"):
        _check(params)
    with at("variants"):
        for variant in variants:
            _check(variant)
    tables = [({**params, **variant}, variant) for variant in variants or [{}]]
    count = sum(math.prod(len(_choices(value)) for value in table.values()) for table, _ in tables)
    if count > MAX_VARIANTS:
        raise CaseError(f"params: they make {count:,} cases; the limit is {MAX_VARIANTS:,} per file")
    seen = set()
    for table, variant in tables:
        varying = [name for name, value in table.items() if isinstance(value, list) or name in variant]
        for values in itertools.product(*map(_choices, table.values())):
            found = Params(dict(zip(table, values, strict=True)), varying)
            if found.variant in seen:
                raise CaseError(f"params: the variant [{found.variant}] is listed twice. Remove one")
            seen.add(found.variant)
            yield found


def _check(table: Table) -> None:
    for name, value in table.items():
        with at(name):
            if not name.isidentifier():
                raise CaseError("a param's name may hold only letters, digits and underscores")
            if value == []:
                raise CaseError("an empty list gives no case. List at least one value")
            if not all(isinstance(choice, Param) for choice in _choices(value)):
                raise CaseError("expected a number, string or boolean, or a list of them")


def _choices(value: Param | list[Param]) -> list[Param]:
    return value if isinstance(value, list) else [value]


def _spelled(value: Param) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
