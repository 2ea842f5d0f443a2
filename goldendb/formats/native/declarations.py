"""Finds the kernels that a CUDA file declares, from its text. Those that macros make are not found."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:\\\n|[^\n])*""", re.S | re.M
)
_TOKEN = re.compile(r"[A-Za-z_]\w*|\d[\w.]*|::|\.\.\.|\S")
_ATTRIBUTE = re.compile(r"__(launch_bounds|cluster_dims|maxnreg|attribute|block_size)__|__declspec")
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__", "struct", "typename"}
_BUILT_IN = {"unsigned", "signed", "char", "short", "int", "long", "float", "double", "bool", "void"}
_CLOSER = {"(": ")", "<": ">", "[": "]", "{": "}"}


@dataclass(frozen=True)
class DeclaredParameter:
    name: str | None
    type: str  # without qualifiers or stars
    stars: int
    const: bool  # of what it points to
    default: str | None = None


@dataclass(frozen=True)
class Declaration:
    name: str  # with its namespaces
    template: tuple[DeclaredParameter, ...]
    parameters: tuple[DeclaredParameter, ...]


def without_comments(source: str) -> str:
    """And without strings and preprocessor lines."""
    return _NOT_CODE.sub(" ", source)


@lru_cache(maxsize=256)
def declarations(source: str) -> tuple[Declaration, ...]:
    """A definition replaces the prototypes of its name."""
    tokens = _TOKEN.findall(without_comments(source))
    found = list(_scan(tokens))
    defined = {declaration.name for declaration, has_body in found if has_body}
    return tuple(dict.fromkeys(d for d, has_body in found if has_body or d.name not in defined))


def _scan(tokens: list[str]) -> Iterator[tuple[Declaration, bool]]:
    scopes: list[str] = []  # a namespace's name, or nothing for other braces
    start = 0  # of the current statement
    for index, token in enumerate(tokens):
        if token == "__global__" and (found := _declaration(tokens, start, index, scopes)):
            yield found
        elif token == "{":
            head = tokens[start:index]
            scopes.append("".join(head[head.index("namespace") + 1 :]) if "namespace" in head else "")
        elif token == "}" and scopes:
            scopes.pop()
        if token in ("{", "}", ";"):
            start = index + 1


def _declaration(
    tokens: list[str], start: int, index: int, scopes: list[str]
) -> tuple[Declaration, bool] | None:
    head = tokens[start:index]
    template: list[list[str]] = []
    if "template" in head:
        opener = start + head.index("template") + 1
        template = _group(tokens, opener)[0] if tokens[opener] == "<" else []
        if not template:  # an instantiation or a specialization
            return None
    while index + 1 < len(tokens) and tokens[index] not in (";", "{"):
        index += 1
        if tokens[index] == "(":
            items, end = _group(tokens, index)
            is_name = not _ATTRIBUTE.fullmatch(tokens[index - 1]) and "void" in tokens[start:index]
            if is_name:
                first = index - 1
                while tokens[first - 1] == "::":
                    first -= 2
                name = "::".join([*filter(None, scopes), "".join(tokens[first:index])])
                parameters = tuple(_parameter(item) for item in items if item != ["void"])
                has_body = tokens[end + 1 : end + 2] != [";"]
                return Declaration(name, tuple(map(_template_parameter, template)), parameters), has_body
            index = end
    return None


def _group(tokens: list[str], opener: int) -> tuple[list[list[str]], int]:
    """The comma-separated items within a bracket, and the index of its closer."""
    items: list[list[str]] = [[]]
    closers = [_CLOSER[tokens[opener]]]
    for index in range(opener + 1, len(tokens)):
        token = tokens[index]
        if token in _CLOSER:
            closers.append(_CLOSER[token])
        elif token == closers[-1]:
            closers.pop()
        if not closers:
            return [item for item in items if item], index
        if token == "," and len(closers) == 1:
            items.append([])
        else:
            items[-1].append(token)
    return [], len(tokens) - 1


def _without_default(tokens: list[str]) -> tuple[list[str], str | None]:
    if "=" not in tokens:
        return tokens, None
    return tokens[: tokens.index("=")], " ".join(tokens[tokens.index("=") + 1 :])


def _parameter(tokens: list[str]) -> DeclaredParameter:
    tokens, default = _without_default(tokens)
    is_array = "[" in tokens
    tokens = tokens[: tokens.index("[")] if is_array else tokens
    const = "const" in (tokens[: tokens.index("*")] if "*" in tokens else tokens)
    words = [token for token in tokens if token not in _QUALIFIERS and token not in ("*", "(", ")")]
    named = len(words) > 1 and words[-1].isidentifier() and words[-1] not in _BUILT_IN and words[-2] != "::"
    name = words.pop() if named else None
    spelled = re.sub(r" ?(::|[<>]) ?", r"\1", " ".join(words))
    return DeclaredParameter(name, spelled, tokens.count("*") + is_array, const, default)


def _template_parameter(tokens: list[str]) -> DeclaredParameter:
    return _parameter(["class" if token == "typename" else token for token in tokens])


@lru_cache(maxsize=256)
def struct_members(source: str) -> tuple[tuple[str, ...], ...]:
    """The names of the members of each struct that holds nothing but data."""
    found = []
    for body in re.findall(r"\bstruct\b[^;{}]*\{([^{}]*)\}", without_comments(source)):
        declarators = re.split("[;,]", re.sub(r"\[[^\]]*\]|<[^;]*>|=[^;,]*", "", body))
        found.append(tuple(match[1] for part in declarators if (match := re.search(r"(\w+)\s*$", part))))
    return tuple(found)


def parameter_names(sources: list[str], entry: str, is_function: bool = False) -> list[str | None] | None:
    """The names of an entry's parameters, if exactly one declaration fits."""
    name = re.sub(r"\s|^::", "", entry.partition("<")[0])
    if is_function:
        fitting = [found for source in sources for found in _definitions(source, name.rpartition("::")[2])]
    else:
        fitting = [
            found.parameters for source in sources for found in declarations(source) if found.name == name
        ]
    return [parameter.name for parameter in fitting[0]] if len(fitting) == 1 else None


@lru_cache(maxsize=256)
def _definitions(source: str, name: str) -> tuple[tuple[DeclaredParameter, ...], ...]:
    """The parameters of each function of this name that has a body."""
    tokens = _TOKEN.findall(without_comments(source))
    openers = (index for index in range(1, len(tokens)) if tokens[index - 1 : index + 1] == [name, "("])
    groups = (_group(tokens, opener) for opener in openers)
    return tuple(tuple(map(_parameter, items)) for items, end in groups if tokens[end + 1 : end + 2] == ["{"])
