"""Follows C++ that computes sizes, as host code does before a launch. What it cannot work out becomes a param."""

import itertools
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from goldendb.compilers.syntax import (
    Function,
    declared_name,
    descendants,
    parse,
    parts_of,
    text_of,
)
from goldendb.drafting.source import Call, Source
from goldendb.drafting.terms import Term, Unknown, combine, constant, param, param_name, rounded
from goldendb.formats.native.dtypes import read_dtype
from goldendb.formats.native.spelling import NO_PARAMS
from goldendb.model.dtypes import size_of
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import bare_name

Dims = tuple[Term, Term, Term]
Value = Term | list[Term]  # a number, or a dim3

_UNSET = 64  # the value of a param that has none yet
_DEEPEST, _MOST_TURNS = 8, 40
_REAL = ("float", "double")
_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_OF_REALS: dict[str, Callable[..., float]] = {
    "sqrt": math.sqrt,
    "log2": math.log2,
    "log": math.log,
    "pow": math.pow,
}
_OF_DEVICE = {
    "warpSize": 32,
    "maxThreadsPerBlock": 1024,
    "multiProcessorCount": 2,
    "maxThreadsPerMultiProcessor": 2048,
}


class _Returned(Exception):
    def __init__(self, value: Value) -> None:
        self.value = value


@dataclass
class Interpreter:
    source: Source
    values: Mapping[str, int]  # of the params
    pinned: dict[str, Term] = field(
        default_factory=dict
    )  # by their text: expressions with another value here
    freed: dict[int | float, Term] = field(default_factory=dict)  # constants that a param stands in for
    types: dict[str, str] = field(
        default_factory=dict
    )  # what template parameters and local aliases stand for
    variables: dict[str, Value] = field(default_factory=dict)
    required: dict[str, int] = field(default_factory=dict)  # the params that the way to a launch needs
    is_taken: bool = True  # whether the conditions on that way hold
    depth: int = 0

    def param(self, text: str) -> Term:
        name = param_name(text)
        return param(name, self.values.get(name, _UNSET))

    def run_to(self, call: Call) -> None:
        """Executes what precedes it in its function."""
        way = [call.node]
        while way[-1].parent and way[-1] != call.caller.body:
            way.append(way[-1].parent)
        for inner, outer in reversed(list(itertools.pairwise(way))):
            with suppress(Unknown):
                self._enter(outer, inner)
            if outer.type in ("compound_statement", "case_statement", "for_statement"):
                for earlier in parts_of(outer):
                    is_step = earlier == outer.child_by_field_name("update")
                    if earlier.end_byte <= inner.start_byte and not is_step:
                        with suppress(_Returned):
                            self.execute(earlier)
            if outer.type == "for_statement":
                with suppress(Unknown):
                    self._advance(outer)

    def _advance(self, loop: Node) -> None:
        """To its third turn, where it only counts. A 0 or a 1 would hide mistakes in a kernel's indices."""
        step = loop.child_by_field_name("update")
        for _ in range(2) if step and step.type == "update_expression" else ():
            later = replace(self, variables=dict(self.variables))
            later.execute(step)
            if later.number(loop.child_by_field_name("condition")).value:
                self.variables = later.variables

    def _enter(self, outer: Node, inner: Node) -> None:
        if outer.type == "if_statement" and inner != (condition := outer.child_by_field_name("condition")):
            is_then = inner == outer.child_by_field_name("consequence")
            for test in descendants(condition, "binary_expression") if is_then else ():
                if text_of(test.child_by_field_name("operator")) == "==":
                    self._require(*parts_of(test))
            self.is_taken &= bool(self.number(condition).value) == is_then
        elif outer.type == "case_statement" and outer.parent and (switch := outer.parent.parent):
            self._require(switch.child_by_field_name("condition"), outer.child_by_field_name("value"))

    def _require(self, subject: Node | None, wanted: Node | None) -> None:
        term, value = self.number(subject), self.number(wanted)
        if term.names == [term.spelled] and not value.names:
            self.required[str(term.spelled)] = int(value.value)
        elif not value.names and value.value and (names := term.quotient):  # as in `width / heads == 64`
            self.required |= dict(zip(names, (2 * int(value.value), 2), strict=True))

    def execute(self, node: Node | None) -> None:
        match node and node.type, node:
            case "compound_statement" | "expression_statement" | "else_clause" | "comma_expression", _:
                for part in parts_of(node):
                    self.execute(part)
            case "declaration", Node() as node:
                for declarator in node.children_by_field_name("declarator"):
                    self.declare(text_of(node.child_by_field_name("type")), declarator)
            case "type_definition" | "alias_declaration", Node() as node:
                name = node.child_by_field_name("declarator") or node.child_by_field_name("name")
                self.types.setdefault(
                    text_of(name), self.type_named(text_of(node.child_by_field_name("type")))
                )
            case "assignment_expression" | "update_expression", Node() as node:
                self._assign(node)
            case "call_expression", Node() as node:  # it may set what it gets the address of
                for address in descendants(node, "pointer_expression"):
                    self.variables.pop(text_of(address.child_by_field_name("argument")), None)
            case "if_statement", Node() as node:
                with suppress(Unknown):
                    holds = self.number(node.child_by_field_name("condition")).value
                    self.execute(node.child_by_field_name("consequence" if holds else "alternative"))
            case "while_statement", Node() as node:
                with suppress(Unknown):
                    for _ in range(_MOST_TURNS):
                        if not self.number(node.child_by_field_name("condition")).value:
                            break
                        self.execute(node.child_by_field_name("body"))
            case "return_statement", _:
                with suppress(Unknown):
                    raise _Returned(self.evaluate(next(iter(parts_of(node)), None)))

    def declare(self, type_name: str, declarator: Node) -> None:
        name, given = declared_name(declarator) or "", declarator.child_by_field_name("value")
        if declarator.type == "function_declarator":  # `dim3 grid(a, b)` looks like a prototype
            call = expression("f" + text_of(declarator.child_by_field_name("parameters")))
            given = call and call.child_by_field_name("arguments")
        self.variables.pop(name, None)
        with suppress(Unknown):
            is_list = given is None or given.type in ("argument_list", "initializer_list")
            self.variables[name] = self._converted(
                type_name, parts_of(given) if is_list or not given else [given]
            )

    def _assign(self, node: Node) -> None:
        target, symbol = parts_of(node)[0], text_of(node.child_by_field_name("operator"))
        name, _, axis = text_of(target).partition(".")
        try:
            value = self.evaluate(node.child_by_field_name("right")) if symbol.endswith("=") else constant(1)
            if symbol != "=":
                value = combine(symbol[:-1], self.number(target), _number(value))
            if isinstance(dims := self.variables.get(name), list) and axis in ("x", "y", "z"):
                dims["xyz".index(axis)] = rounded(_number(value))
            else:
                self.variables[text_of(target)] = value
        except Unknown:
            self.variables.pop(text_of(target), None)

    def number(self, node: Node | None) -> Term:
        return _number(self.evaluate(node))

    def dims(self, node: Node | None) -> Dims:
        x, y, z = _dims(self.evaluate(node))
        return x, y, z

    def evaluate(self, node: Node | None) -> Value:
        if node is None:
            raise Unknown
        value = self.pinned.get(text_of(node)) or self._evaluate(node)
        return self.freed.get(value.value, value) if isinstance(value, Term) and not value.names else value

    def _evaluate(self, node: Node) -> Value:
        text, part = text_of(node), node.child_by_field_name
        match node.type:
            case "number_literal":
                return constant(_literal(text))
            case "true" | "false":
                return constant(int(text == "true"))
            case "identifier" | "qualified_identifier":
                return self._variable(text)
            case "field_expression":
                return self._field(text, text_of(part("argument")), text_of(part("field")))
            case "parenthesized_expression" | "condition_clause":
                return self.evaluate(next(reversed(parts_of(node)), None))
            case "type_descriptor" if (again := expression(text)) and again.type != node.type:
                return self.evaluate(again)  # as a template's argument, a constant looks like a type
            case "binary_expression":
                return combine(
                    text_of(part("operator")), self.number(part("left")), self.number(part("right"))
                )
            case "unary_expression":
                symbol, first = {"-": ("-", 0), "+": ("+", 0), "!": ("==", 0), "~": ("-", -1)}.get(
                    text[0], ("", 0)
                )
                return combine(symbol, constant(first), self.number(part("argument")))
            case "conditional_expression":
                return self.evaluate(
                    part("consequence" if self.number(part("condition")).value else "alternative")
                )
            case "cast_expression":
                return self._converted(text_of(part("type")), [part("value")])
            case "compound_literal_expression":
                return self._converted(text_of(part("type")), [*parts_of(part("value"))])
            case "initializer_list":
                return self._converted("dim3", [*parts_of(node)])
            case "sizeof_expression":
                return constant(self._size_of(text.removeprefix("sizeof").strip("() ")))
            case "call_expression":
                return self._call(part("function"), parts_of(part("arguments")))
        raise Unknown

    def _variable(self, name: str) -> Value:
        if name in self.variables:
            return self.variables[name]
        if "::" in name and name.rpartition("::")[2] in self.source.constants:  # it may depend on a template
            with suppress(CaseError, Unsupported):
                return constant(self.source.types([f"char[1 + {self.type_named(name)}]"])[0].shape[0] - 1)
        if (name := bare_name(name.rpartition(">")[2])) in self.source.constants and self.depth < _DEEPEST:
            with suppress(Unknown):
                return replace(self, variables={}, depth=self.depth + 1).evaluate(self.source.constants[name])
        return constant(_OF_DEVICE[name]) if name in _OF_DEVICE else self.param(name)

    def _field(self, text: str, owner: str, name: str) -> Value:
        if text in self.variables:
            return self.variables[text]
        if name in ("x", "y", "z") and isinstance(dims := self._variable(owner), list):
            return dims["xyz".index(name)]
        if name in _OF_DEVICE:
            return constant(_OF_DEVICE[name])
        # A subscript, as in `sets[device_id].N`, would give the name the role of an index.
        return self.param(re.sub(r"\[.*\]", "", text) if len(name) == 1 else name)

    def _converted(self, type_name: str, given: list[Node | None] | list[Node]) -> Value:
        if type_name == "dim3":
            return _dims(
                self.evaluate(given[0]) if len(given) == 1 else [self.number(part) for part in given]
            )
        if len(given) != 1 or "*" in type_name:
            raise Unknown
        value = self.evaluate(given[0])
        if type_name == "auto" or isinstance(value, list):
            return value
        return Term(float(value.value), value.tree) if self.type_named(type_name) in _REAL else rounded(value)

    def _call(self, callee: Node | None, given: list[Node]) -> Value:
        name = bare_name(text_of(callee))
        if name in _CASTS:
            return self._converted(text_of(next(descendants(callee, "type_descriptor"), None)), given)
        if name == "dim3" or (callee and callee.type == "primitive_type"):
            return self._converted(name, given)
        for function in self.source.named(name) if self.depth < _DEEPEST else ():
            if len(function.parameters) == len(given):
                return self._inlined(function, given)
        numbers, name = [self.number(part) for part in given], re.sub(r"^f(?=m)|f$", "", name)
        if name in ("min", "max") and len(numbers) == 2:
            return combine(name, *numbers)
        if name in ("ceil", "floor") and len(numbers) == 1:
            return rounded(numbers[0], up=name == "ceil")
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            return constant(_OF_REALS[name](*(number.value for number in numbers)))
        raise Unknown

    def _inlined(self, function: Function, given: list[Node]) -> Value:
        pairs = zip(function.parameters, given, strict=True)
        variables = {
            p.name or "": self._converted(p.type if p.type in _REAL else "auto", [node]) for p, node in pairs
        }
        try:
            replace(self, variables=variables, pinned={}, freed={}, depth=self.depth + 1).execute(
                function.body
            )
        except _Returned as returned:
            return returned.value
        raise Unknown

    def type_named(self, text: str) -> str:
        return re.sub(r"(?<![:\w])\w+", lambda word: self.types.get(word[0], word[0]), text)

    def _size_of(self, text: str) -> int:
        name = self.type_named(text)
        with suppress(CaseError):
            return size_of(read_dtype(name, NO_PARAMS))
        with suppress(CaseError, Unsupported):
            if dtype := (found := self.source.types([name])[0]).dtype:
                return size_of(dtype, found.shape)
        raise Unknown


def expression(text: str) -> Node | None:
    found = next(descendants(parse(f"auto x = {text};"), "init_declarator"), None)
    return found.child_by_field_name("value") if found and not found.has_error else None


def _number(value: Value) -> Term:
    if isinstance(value, list):
        raise Unknown
    return value


def _dims(value: Value) -> list[Term]:
    given = value if isinstance(value, list) else [value]
    return [*map(rounded, given), *[constant(1)] * 3][:3]


def _literal(text: str) -> int | float:
    text = text.lower().replace("'", "")
    with suppress(ValueError):
        digits = text.rstrip("ulz")
        return int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
    with suppress(ValueError):
        return float(text.rstrip("fl"))
    raise Unknown
