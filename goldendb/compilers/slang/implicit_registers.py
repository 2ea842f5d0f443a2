"""Gives resources without a `register` the ones that DXC would.

Slang also numbers those that are never used, puts an unbounded array in a space of its own, and refuses
`register(space1)`.
"""

import re
from collections import defaultdict

from msgspec.structs import replace

from goldendb.model.reflection import Reflection, Slot, Variable

SPACE_ONLY = re.compile(r":\s*register\s*\(\s*space(\d+)\s*\)")

_LETTERS: tuple[Slot, ...] = ("b", "t", "u", "s")
_UNBOUNDED = 1 << 32


def renumbered(reflection: Reflection, source: str) -> Reflection:
    """`source` has no comments. A resource counts as used if its name occurs besides its declaration."""
    variables = list(reflection.globals.fields)
    spaces = [_implicit_space(variable.name, source) for variable in variables]
    taken: dict[tuple[Slot, int], list[range]] = defaultdict(list)
    for variable, space in zip(variables, spaces, strict=True):
        for letter, size in _sizes(variable).items() if space is None and _is_used(variable, source) else ():
            first, its_space = variable.slots.get(letter, (0, 0))
            taken[letter, its_space].append(range(first, first + size))
    scope = reflection.scope
    if scope and reflection.globals.size:  # the block of plain globals comes first
        scope = replace(scope, slots={"b": (_take(taken["b", 0], 1), 0)})
    for index, (variable, space) in enumerate(zip(variables, spaces, strict=True)):
        if space is not None:
            sizes = _sizes(variable) if _is_used(variable, source) else {}
            slots = {letter: (_take(taken[letter, space], size), space) for letter, size in sizes.items()}
            counts = {letter: -1 if size == _UNBOUNDED else size for letter, size in sizes.items()}
            variables[index] = replace(variable, slots=slots, type=replace(variable.type, slots=counts))
    return replace(reflection, globals=replace(reflection.globals, fields=tuple(variables)), scope=scope)


def _implicit_space(name: str, source: str) -> int | None:
    """None where the declaration gives a register, or a macro may hide one."""
    endings = re.findall(rf"\b{re.escape(name)}\b(?:\s*\[[^]]*\])*\s*(:\s*register\s*\([^)]*\)|.)", source)
    placed = next((ending for ending in endings if len(ending) > 1), None)
    if placed:
        return int(found[1]) if (found := SPACE_ONLY.match(placed)) else None
    return 0 if endings and endings[0] in ";,{" else None


def _is_used(variable: Variable, source: str) -> bool:
    contents = variable.type.element
    is_cbuffer = contents and contents.name.startswith("SLANG_ParameterGroup_")
    named = contents.fields if contents and is_cbuffer else [variable]
    return any(len(re.findall(rf"\b{re.escape(one.name)}\b", source)) != 1 for one in named)


def _sizes(variable: Variable) -> dict[Slot, int]:
    layout = variable.type
    if layout.kind == "array" and layout.count is None and layout.element:
        return {letter: _UNBOUNDED for letter in _LETTERS if letter in layout.element.slots}
    return {letter: layout.slots[letter] for letter in _LETTERS if letter in layout.slots}


def _take(taken: list[range], size: int) -> int:
    """The first gap that is wide enough."""
    first = 0
    for used in sorted(taken, key=lambda used: used.start):
        if first + size <= used.start:
            break
        first = max(first, used.stop)
    taken.append(range(first, first + size))
    return first
