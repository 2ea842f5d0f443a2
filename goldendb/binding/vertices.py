"""Matches a draw's vertex attributes to the vertex shader's inputs, by semantic."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from goldendb.model.errors import CaseError
from goldendb.model.pipeline import Draw
from goldendb.model.reflection import EntryLayout, TypeLayout


def located(draw: Draw, shader: EntryLayout) -> Draw:
    given = {_key(attribute.semantic): attribute for attribute in draw.attributes}
    attributes = []
    for semantic, location in _inputs(shader.parameters, 0):
        if semantic not in given:
            offered = ", ".join(attribute.semantic for attribute in draw.attributes) or "none"
            raise CaseError(
                f"the vertex shader reads {semantic[0]}{semantic[1] or ''}, but the attributes are {offered}"
            )
        attributes.append(replace(given[semantic], location=location))
    return replace(draw, attributes=tuple(attributes))


def _key(semantic: str) -> tuple[str, int]:
    index = re.search(r"[0-9]*$", semantic)
    assert index
    return semantic[: index.start()].upper(), int(index[0] or 0)


def _inputs(struct: TypeLayout, start: int) -> Iterator[tuple[tuple[str, int], int]]:
    for variable in struct.fields:
        if "input" not in variable.slots:  # a system value, or an output
            continue
        location = start + variable.slots["input"][0]
        if variable.type.kind == "struct":
            yield from _inputs(variable.type, location)
            continue
        for step in range(variable.type.slots["input"]):
            yield (variable.semantic.upper(), variable.semantic_index + step), location + step
