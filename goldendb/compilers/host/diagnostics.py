"""Reads the compiler's and the linker's complaints, and tells a mistake from a limit of the host."""

import re
from collections.abc import Sequence

from goldendb.compilers.host.rewrite import Obstacle
from goldendb.compilers.nvcc_options import NvccOptions, Role
from goldendb.compilers.workspace import Workspace
from goldendb.model.errors import CaseError, GoldenDBError, SeemsUnsupported, Unsupported
from goldendb.model.text import FEW, listed

_MOST_LINES = 40
_GUESSED = " is not declared, unless it belongs to"
_ABSENT_HEADER = re.compile(r"fatal error: (?:(.+): No such file or directory|'(.+)' file not found)")
# GCC's ways of saying it, then Clang's.
_UNDECLARED = re.compile(
    r"error: .*?'(\w+)' (?:in namespace '.*' )?"
    r"(?:was not declared|has not been declared|does not name a|is not a (?:member|namespace)|that depend on)"
    r"|error: .*?(?:has no member named|undeclared identifier|unknown type name|no \w+ named) '(\w+)'"
    r"|error: expected namespace name\n.*?namespace (\w+)"
)


class Refusal(CaseError):
    """The host compiler or the linker finds a mistake, which may be only one of goldendb's translation."""


def guessed_feature(name: str, library: str) -> str:
    return f"`{name}`{_GUESSED} {library}"


def absent_header(messages: str) -> str | None:
    match = _ABSENT_HEADER.search(messages)
    return match and (match[1] or match[2])


def undeclared_names(messages: str) -> set[str]:
    return {"".join(groups) for groups in _UNDECLARED.findall(messages)}


def compile_error(messages: str, space: Workspace) -> GoldenDBError:
    if limit := re.search(r"error: static.*goldendb cannot run: ([^\"\n]+)", messages):
        return Unsupported(f"the cpu backend cannot run {limit[1]}")
    text = space.in_users_terms(messages)
    # What the generated code says of a mistake that is already reported is only noise.
    text = re.split(r"\n<wrapper>:", text)[0]
    text = re.sub(r"(?m)^In file included from <options>.*\n|,\n +from <options>:\d+", "", text)
    text = re.sub(r"\n.*\| constexpr auto goldendb_.*\n.*", "", text)
    kernel = space.kernel
    for kind, names in (("entry", kernel.entries), ("symbol", kernel.symbols)):
        for number, name in enumerate(names):
            text = f"{kind} {name}:".join(re.split(rf"<{kind} {number}>:[\d:]*", text))
    is_ambiguous = re.search(r"unable to deduce 'const auto'|<overloaded function type>", text)
    if is_ambiguous and "<expression error>" not in text:
        text += "\nIf the name is overloaded, add its parameters' types, as in k(float*, int)"
    lines = text.splitlines()
    is_certain = "a const variable cannot be set" in text  # NVIDIA's compilers are not asked that
    return (CaseError if is_certain else Refusal)(
        "\n".join(lines[:_MOST_LINES] + ["..."] * (len(lines) > _MOST_LINES))
    )


def reached_obstacles(messages: str, obstacles: Sequence[Obstacle]) -> list[Obstacle]:
    numbers = {int(number) for number in re.findall(r"goldendb_obstacle<(\d+)>", messages)}
    return [obstacles[number] for number in sorted(numbers)]


def link_error(messages: str, obstacles: Sequence[Obstacle], space: Workspace) -> GoldenDBError:
    if reached := reached_obstacles(messages, obstacles):
        return obstacle_error(max(reached, key=lambda o: o.is_mistake or _GUESSED in o.what), space)
    names = dict.fromkeys(re.findall(r"undefined (?:reference to [`']|symbol: )([^'\n]+)", messages))
    kernel = space.kernel
    if names and (
        any(unit.is_built for unit in kernel.linked) or NvccOptions(kernel.options).of(Role.LIBRARY)
    ):
        return SeemsUnsupported(
            f"the cpu backend links no library, and no source defines {listed(names, FEW)}"
        )
    if names:
        problem = (
            f"{kernel.main} uses functions or variables that are declared "
            f"but not defined: {listed(names, FEW)}"
        )
        return Refusal(f"{problem}. Add the file that defines them to `link`")
    return Refusal(space.in_users_terms(messages))


def obstacle_error(obstacle: Obstacle, space: Workspace) -> GoldenDBError:
    place = f"{space.in_users_terms(obstacle.file)}:{obstacle.line}"
    if _GUESSED in obstacle.what:  # it may as well be misspelled
        return Refusal(f"{place}: error: {obstacle.what}")
    if obstacle.is_mistake:
        return Refusal(f"{place}: device code calls the host function `{obstacle.what}`. Mark it __device__")
    return Unsupported(f"{place}: the cpu backend cannot run {obstacle.what}")
