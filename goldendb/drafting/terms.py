"""Numbers that remember how they follow from a case's params."""

import ast
import itertools
import keyword
import math
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_ARITHMETIC: dict[str, tuple[type[ast.operator], Callable[[Any, Any], Any]]] = {
    "+": (ast.Add, operator.add),
    "-": (ast.Sub, operator.sub),
    "*": (ast.Mult, operator.mul),
    "/": (ast.Div, operator.truediv),
    "//": (ast.FloorDiv, operator.floordiv),
    "%": (ast.Mod, operator.mod),
}
# A case file cannot spell these, so their results are plain numbers.
_OTHERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
}
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {"min": min, "max": max, "cdiv": lambda a, b: -(-a // b)}
_MOST_NODES = 400
_LONGEST = 120  # characters of an expression that is still worth reading


class Unknown(Exception):
    """An expression's value cannot be told."""


class Term(NamedTuple):
    value: int | float
    tree: ast.expr

    @property
    def names(self) -> list[str]:
        found = (node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name))
        return [name for name in dict.fromkeys(found) if name not in _FUNCTIONS]

    def subtracts(self, name: str) -> bool:
        """Whether the param is taken away from something, as `first` is in `last - first`."""
        parts = (node for node in ast.walk(self.tree) if isinstance(node, ast.BinOp))
        return any(isinstance(part.op, ast.Sub) and ast.unparse(part.right) == name for part in parts)

    @property
    def quotient(self) -> tuple[str, str] | None:
        """The two params, if it is one divided by another."""
        match self.tree:
            case ast.BinOp(ast.Name(dividend), ast.FloorDiv(), ast.Name(divisor)) if dividend != divisor:
                return dividend, divisor
        return None

    @property
    def spelled(self) -> int | float | str:
        """As a case file has it."""
        text = ast.unparse(self.tree)
        return text if self.names and len(text) <= _LONGEST else self.value


def constant(value: int | float) -> Term:
    return Term(value, ast.Constant(value))


def param(name: str, value: int) -> Term:
    return Term(value, ast.Name(name))


def param_name(text: str) -> str:
    name = re.sub(r"\W+", "_", text).strip("_") or "n"
    is_taken = keyword.iskeyword(name) or name in _FUNCTIONS
    return "n" * name[0].isdigit() + name + "_" * is_taken


def combine(symbol: str, left: Term, right: Term) -> Term:
    """By one of C's binary operators, or by `min`, `max` or `cdiv`."""
    try:
        term = _combined(symbol, left, right)
    except (ArithmeticError, KeyError, TypeError, ValueError):
        raise Unknown from None
    # Unrolled arithmetic, such as `x = x * x` many times over, would grow without bound.
    if next(itertools.islice(ast.walk(term.tree), _MOST_NODES, None), None):
        raise Unknown
    return term if term.names else constant(term.value)


def _combined(symbol: str, left: Term, right: Term) -> Term:
    if symbol in _FUNCTIONS:
        if symbol == "cdiv" and right.value == 1 and not right.names and isinstance(left.value, int):
            return left
        value = _FUNCTIONS[symbol](left.value, right.value)
        return Term(value, ast.Call(ast.Name(symbol), [left.tree, right.tree], []))
    if symbol in _OTHERS:
        return constant(int(_OTHERS[symbol](left.value, right.value)))
    if symbol in ("<<", ">>"):
        return _combined("*" if symbol == "<<" else "/", left, constant(1 << min(int(right.value), 64)))
    if symbol == "/" and isinstance(left.value + right.value, int):
        symbol = "//"
    kind, function = _ARITHMETIC[symbol]
    value = function(left.value, right.value)
    if (
        not right.names
        and right.value == (0 if symbol in "+-" else 1)
        and symbol != "%"
        and value == left.value
    ):
        return Term(value, left.tree)
    if not left.names and (symbol, left.value) in (("*", 1), ("+", 0)):
        return Term(value, right.tree)
    return Term(value, _as_cdiv(ast.BinOp(left.tree, kind(), right.tree)))


def _as_cdiv(tree: ast.BinOp) -> ast.expr:
    """The usual ways to round a quotient up."""
    match tree:
        case ast.BinOp(
            ast.BinOp(ast.BinOp(a, ast.Add(), b), ast.Sub(), ast.Constant(1)), ast.FloorDiv(), c
        ) if ast.dump(b) == ast.dump(c):
            return ast.Call(ast.Name("cdiv"), [a, c], [])
        case ast.BinOp(
            ast.BinOp(a, ast.Add(), ast.Constant(int(less))), ast.FloorDiv(), ast.Constant(size) as c
        ) if less + 1 == size:
            return ast.Call(ast.Name("cdiv"), [a, c], [])
        case ast.BinOp(
            ast.BinOp(ast.BinOp(a, ast.Sub(), ast.Constant(1)), ast.FloorDiv(), c), ast.Add(), ast.Constant(1)
        ):
            return ast.Call(ast.Name("cdiv"), [a, c], [])
    return tree


def rounded(term: Term, up: bool = False) -> Term:
    if isinstance(term.value, int):
        return term
    if not math.isfinite(term.value):
        raise Unknown
    value = math.ceil(term.value) if up else math.floor(term.value)
    if not term.names:
        return constant(value)
    match term.tree:
        case ast.BinOp(left, ast.Div(), right):
            pass
        case _:
            left, right = term.tree, ast.Constant(1)
    return Term(
        value, ast.Call(ast.Name("cdiv"), [left, right], []) if up else ast.BinOp(left, ast.FloorDiv(), right)
    )
