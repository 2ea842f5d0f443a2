"""Chooses a function's template arguments."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tree_sitter import Node

from goldendb.compilers.syntax import DeclaredParameter, Function, declared_name, descendants, text_of
from goldendb.drafting.interpreter import Interpreter, expression
from goldendb.drafting.sizes import words_of
from goldendb.drafting.source import Call, Source, template_arguments
from goldendb.drafting.terms import Unknown, constant
from goldendb.formats.native.params import Param
from goldendb.model.errors import UsageError

Arguments = dict[str, Param]  # by the names of the template's parameters; those at the end may be left out

_DEEPEST = 3  # callers that are asked for their own arguments
_INTEGER = re.compile(r"(std::)?(unsigned|u?int(\d+_t)?|size_t|long|short|char)\b.*")


def choices(source: Source, function: Function, entry: str) -> Iterator[tuple[Arguments, Call | None]]:
    """The likeliest first, each with the launch that it is from. Those of `entry` are in all of them."""
    entry = re.sub(r"(?<=[\w>])\s*\([^()]*\)$", "", entry)  # its parameters' types
    nodes = template_arguments(expression(entry)) if "<" in entry else []
    if len(nodes) > len(function.template) or (not nodes and re.search(r"<\s*[^\s>]", entry)):
        names = ", ".join(_names(function)) or "none"
        raise UsageError(f"--entry: these are not template arguments of {function.name}, which takes {names}")
    given = _read(function, nodes, Interpreter(source, {}), as_written=True)
    sites = source.calls_of(function) or (source.launches_elsewhere(function) if function.is_kernel else [])
    calls = [(_at_call(function, call, 0), call) for call in sites]
    for found, call in sorted(
        calls, key=lambda pair: (not given.items() <= pair[0].items(), _is_dead(pair[1]))
    ):
        yield _completed(function, found | given), call if call.configuration else None
    for listed in source.instantiations(function) if function.template else ():
        yield _completed(function, _read(function, listed, Interpreter(source, {})) | given), None
    for number in ("float", "int", *("half", "half2") * source.mentions("half2")):
        yield _completed(function, given, number), None


def _is_dead(call: Call) -> bool:
    """Whether the way to it has a condition that fails, and that no param is bound by."""
    interpreter = caller_of(call)
    interpreter.run_to(call)
    return not (interpreter.is_taken or interpreter.required)


def caller_of(call: Call, depth: int = 0) -> Interpreter:
    """Ready to run the function that makes the call, with template arguments of its own."""
    source, function, interpreter = call.source, call.caller, Interpreter(call.source, {})
    outer = source.calls_of(function)[:1] if function.template and depth < _DEEPEST else []
    found = _at_call(function, outer[0], depth + 1) if outer else {}
    if function.template and not outer:
        found = _read(function, next(source.instantiations(function), []), interpreter)
    for name, value in _completed(function, found).items():
        if isinstance(value, str):
            interpreter.types[name] = value
        else:
            interpreter.variables[name] = constant(int(value))
    for name, parameter in zip(_names(function), function.template, strict=True):
        if parameter.default and name not in interpreter.types.keys() | interpreter.variables.keys():
            with suppress(Unknown):
                if parameter.type == "class":
                    interpreter.types[name] = interpreter.type_named(text_of(parameter.default))
                else:
                    interpreter.variables[name] = interpreter.number(parameter.default)
    return interpreter


def _at_call(function: Function, call: Call, depth: int) -> Arguments:
    if not function.template:
        return {}
    interpreter = caller_of(call, depth)
    interpreter.run_to(call)
    declared = {p.name: p.type for p in call.caller.parameters} | {
        declared_name(part): text_of(node.child_by_field_name("type"))
        for node in descendants(call.caller.body, "declaration")
        for part in node.children_by_field_name("declarator")
    }
    deduced: Arguments = {}
    for parameter, argument in reversed(list(zip(function.parameters, call.arguments, strict=False))):
        cast = next(descendants(argument, "type_descriptor"), None)
        spelled = (
            text_of(cast.child_by_field_name("type")) if cast else declared.get(text_of(argument), "auto")
        )
        if argument.type == "call_expression" and not cast:  # a functor's constructor
            spelled = text_of(argument.child_by_field_name("function"))
            is_type = argument.children[0].type in ("identifier", "template_function", "qualified_identifier")
            spelled = spelled if is_type and call.source.is_struct(spelled) else "auto"
        if parameter.type in _names(function) and spelled not in ("auto", "void"):
            deduced[parameter.type] = interpreter.type_named(spelled)
    found = deduced | _read(function, call.template_arguments, interpreter)
    return {
        name: call.source.qualified(value, call.caller) if isinstance(value, str) else value
        for name, value in found.items()
    }


def _read(
    function: Function, nodes: Sequence[Node], interpreter: Interpreter, as_written: bool = False
) -> Arguments:
    found: Arguments = {}
    for name, parameter, node in zip(_names(function), function.template, nodes, strict=False):
        is_number = parameter.type == "bool" or _INTEGER.fullmatch(parameter.type)
        if as_written or not is_number:
            found[name] = interpreter.type_named(text_of(node))
        with suppress(Unknown):
            if is_number and not (term := interpreter.number(node)).names:
                found[name] = bool(term.value) if parameter.type == "bool" else int(term.value)
    return found


def _completed(function: Function, found: Arguments, number: str = "float") -> Arguments:
    listed = list(zip(_names(function), function.template, strict=True))
    while listed and listed[-1][0] not in found and listed[-1][1].default:
        listed.pop()
    return {name: found[name] if name in found else _guess(parameter, number) for name, parameter in listed}


def _guess(parameter: DeclaredParameter, number: str) -> Param:
    words, default = words_of(parameter.name or ""), text_of(parameter.default)
    if default:
        return int(default) if default.isdecimal() else default
    if parameter.type == "class":
        return "int" if words & {"index", "idx", "int", "offset", "size", "id"} else number
    if parameter.type == "bool":
        return False
    if not _INTEGER.fullmatch(parameter.type):
        return f"{parameter.type}(0)"
    if words & {"threads", "tpb", "blocksize"} or {"block", "size"} <= words or words == {"block"}:
        return 128
    return 32 if words & {"warp", "tile", "dim"} else 4


def _names(function: Function) -> list[str]:
    return [parameter.name or f"T{number}" for number, parameter in enumerate(function.template)]
