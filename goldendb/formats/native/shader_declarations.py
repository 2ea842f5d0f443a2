"""Finds the parameters that HLSL or GLSL declares, from its text.

SPIR-V alone cannot tell a resource that was optimized away from a misspelt one, and Clang's lacks the names of
members. Offsets and bindings never come from here, and whatever is in doubt is left out.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from goldendb.model.shader import LOOSE_GLOBALS, Declared
from goldendb.model.text import without_comments

_TOKEN = re.compile(r"\w+|::|\S")
_CONDITIONAL = re.compile(r"^(?=[ \t]*#[ \t]*(?:if|el|endif|include))", re.M)
_DOUBT = "@"  # stands where the preprocessor may add or remove text
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_NOT_PARAMETERS = {"static", "groupshared", "shared", "typedef", "using", "precision", "in", "out", "enum"}
_RESOURCE = re.compile(r"Buffer|Texture|Sampler")

Tokens = list[str]


def declared_parameters(sources: Iterable[str], is_glsl: bool) -> tuple[Declared, ...]:
    marked = (
        # The mark is put on a line of its own, since directives go with the comments.
        without_comments(_CONDITIONAL.sub(f"{_DOUBT}\n", source))
        for source in sources
    )
    statements = [found for text in marked for found in _statements(_TOKEN.findall(text))]
    counts = Counter(head[-1] for head, _, _ in statements if head[-2:-1] == ["struct"])
    structs = {
        head[-1]: body for head, body, _ in statements if head[-2:-1] == ["struct"] and counts[head[-1]] == 1
    }
    found, loose = list[Declared](), list[Declared]()
    for head, body, tail in statements:
        words = _outside_brackets(head)
        if _NOT_PARAMETERS & set(words) or "struct" in words:
            continue
        if "constant_id" in head:
            number = next((word for word in head[head.index("constant_id") :][:3] if word.isdigit()), None)
            if number and (names := _names(head)):
                found.append(Declared(names[0], constant_id=int(number)))
        elif body and {"cbuffer", "tbuffer", "uniform", "buffer"} & set(words):
            names = (_names(["", *tail]) if is_glsl else []) + _names(head)
            found += [Declared(name, "block", _members(body, structs)) for name in names]
        elif not body and ("uniform" in words or not is_glsl):
            for variable in _variables(head, structs):
                is_loose = not (is_glsl or "push_constant" in head or _RESOURCE.search(variable.type))
                (loose if is_loose else found).append(variable)
    return (*found, *[Declared(LOOSE_GLOBALS, "block", tuple(loose))] * bool(loose))


def _statements(tokens: Tokens) -> Iterator[tuple[Tokens, Tokens, Tokens]]:
    """What stands before each one's braces, within them, and after them if it ends a block of GLSL."""
    start = index = 0
    while index < len(tokens):
        if tokens[index] == "{":
            head, end = tokens[start:index], _closer(tokens, index)
            stop = end + 1
            if {"uniform", "buffer"} & set(_outside_brackets(head)) and ";" in tokens[end:]:
                stop = tokens.index(";", end)
            yield head, tokens[index + 1 : end] or [";"], tokens[end + 1 : stop]
            start = index = stop
        elif tokens[index] == ";":
            yield tokens[start:index], [], []
            start = index = index + 1
        else:
            index += 1


def _closer(tokens: Tokens, opener: int) -> int:
    depth = 0
    for index in range(opener, len(tokens)):
        depth += (tokens[index] == tokens[opener]) - (tokens[index] == _CLOSERS[tokens[opener]])
        if not depth:
            return index
    return len(tokens)


def _outside_brackets(tokens: Tokens) -> Tokens:
    """Of each pair, the opener stays."""
    kept, index = [], 0
    while index < len(tokens):
        kept.append(tokens[index])
        index = (_closer(tokens, index) if tokens[index] in _CLOSERS else index) + 1
    return kept


def _names(statement: Tokens) -> list[str]:
    """Of its declarators. A function's prototype has none."""
    names = []
    for part in " ".join(_outside_brackets(statement)).split(","):
        words = [word for word in re.split(r" [:=] ", f"{part} ")[0].split() if word not in ("[", _DOUBT)]
        if words and words[-1].isidentifier():
            names.append(words[-1])
    return names


def _variables(statement: Tokens, structs: Mapping[str, Tokens]) -> list[Declared]:
    if not (names := _names(statement)):
        return []
    before = statement[: statement.index(names[0])]
    types = [word for word in _outside_brackets(before) if word.isidentifier()]
    struct = next((word for word in reversed(before) if word in structs), "")
    others = {name: body for name, body in structs.items() if name != struct}
    members = _members(structs[struct], others) if struct else ()
    return [Declared(name, types[-1], members) for name in names] if types else []


def _members(body: Tokens, structs: Mapping[str, Tokens]) -> tuple[Declared, ...]:
    """In the order of their offsets, or none."""
    if _DOUBT in body or re.search(r"packoffset \(|:: offset \(", " ".join(body)):
        return ()
    statements = (head for head, inner, _ in _statements(body) if not inner and "static" not in head)
    return tuple(variable for statement in statements for variable in _variables(statement, structs))
