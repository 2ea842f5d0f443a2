"""RUN lines, read as data: which sections are compiled how, and which pipelines run them."""

import re
import shlex
from collections.abc import Set
from dataclasses import dataclass, field

from goldendb.formats.offload.conditions import directive_lines, holds
from goldendb.model.errors import CaseError, Unsupported

_CONDITIONAL = re.compile(r"%if +([^%]*?) *%\{((?:(?!%\{).)*?)%\}(?: *%else *%\{((?:(?!%\{).)*?)%\})?")
_COMPILERS = ("%dxc_target", "%dxc_target_lib", "dxc")
_RUNNERS = ("%offloader", "%gpu-exec")
_VALUED_FLAG = re.compile(r"[-/](T|E|Fo|HV|D)(.*)")
_KEPT_FLAG = re.compile(r"-(enable-16bit-types|Gis|Zp[rc]|O[0-3d]|fvk-use-(dx|scalar|gl)-layout)")
# These choose among DXC's own behaviours, or what it reports.
_IDLE_FLAG = re.compile(r"-(spirv|Zi|Qembed_debug|Vd|W[\w-]+|fspv-[\w-]+(=.*)?)")
_RUNNER_OPTION = re.compile(r"--?(validation-layer|debug-layer|warp|api=\w+)")


@dataclass(frozen=True)
class Compile:
    source: str  # a section's name
    profile: str = field(compare=False)  # Slang needs none
    entry: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Execution:
    line: int = field(compare=False)
    pipeline: str  # a section's name
    objects: tuple[Compile, ...]
    prefix: str | None  # FileCheck's
    must_fail: bool


class _NotUnderstood(Exception):
    pass


@dataclass
class Script:
    executions: list[Execution] = field(default_factory=list)
    inspections: list[str] = field(default_factory=list)  # of DirectX containers, which Slang does not write
    _objects: dict[str, Compile] = field(default_factory=dict)

    def add(self, line: int, words: list[str], where: str) -> None:
        must_fail = words[0] == "not"
        program, *arguments = words[must_fail:] or [""]
        if program in _RUNNERS:
            self.executions.append(self._execution(line, arguments, must_fail, where))
        elif must_fail:
            raise _NotUnderstood
        elif program in _COMPILERS:
            self._compile(arguments)
        elif program == "obj2yaml":
            self.inspections.append(" ".join(words))
        elif words != ["split-file", "%s", "%t"] and not _compares_with_absent_picture(words):
            raise _NotUnderstood

    def _compile(self, arguments: list[str]) -> None:
        values, flags, sources = {"E": "main"}, [], []
        words = iter(arguments)
        for word in words:
            if valued := _VALUED_FLAG.fullmatch(word):
                values[valued[1]] = valued[2] or next(words, "")
                flags += [f"-D{values['D']}"] if valued[1] == "D" else []
            elif _KEPT_FLAG.fullmatch(word):
                flags.append(word)
            elif not _IDLE_FLAG.fullmatch(word):
                sources.append(_section(word))
        if len(sources) != 1 or not values.get("T") or not values.get("Fo"):
            raise _NotUnderstood
        self._objects[values["Fo"]] = Compile(sources[0], values["T"], values["E"], tuple(flags))

    def _execution(self, line: int, arguments: list[str], must_fail: bool, where: str) -> Execution:
        pipe = arguments.index("|") if "|" in arguments else len(arguments)
        files = []
        words = iter(arguments[:pipe])
        for word in words:
            if word in ("-r", "-o"):  # the picture to write
                next(words, None)
            elif word != "2>&1" and not _RUNNER_OPTION.fullmatch(word):
                files.append(word)
        if len(files) < 2 or not all(name.startswith("%t") for name in files):
            raise _NotUnderstood
        if unknown := [name for name in files[1:] if name not in self._objects]:
            raise CaseError(f"{where}: no earlier RUN line compiles {unknown[0]}")
        prefix = _check_prefix(arguments[pipe + 1 :]) if "|" in arguments else None
        objects = tuple(self._objects[name] for name in files[1:])
        return Execution(line, _section(files[0]), objects, prefix, must_fail)


def read_script(text: str, names: Set[str], file: str) -> Script:
    """Raises `Unsupported` at a line that is not understood, since it could change what the others do."""
    lines = list(directive_lines("RUN", text))
    # Early files give each API its own commands. All backends can follow Vulkan's.
    if not any(re.match(r"(not +)?%(offloader|gpu-exec)", command) for _, command in lines):
        names = {*names, "Vulkan"}
    script = Script()
    for line, command in lines:
        where = f"{file}:{line}"
        try:
            if words := shlex.split(_expand(command, names, where)):
                script.add(line, words, where)
        except (_NotUnderstood, ValueError):
            raise Unsupported(f"{where}: this RUN line is not understood: `{command}`") from None
    return script


def _expand(command: str, names: Set[str], where: str) -> str:
    while found := _CONDITIONAL.search(command):
        chosen = found[2] if holds(found[1], names, where) else found[3] or ""
        command = command[: found.start()] + chosen + command[found.end() :]
    return command


def _section(word: str) -> str:
    if not word.startswith("%t/"):
        raise _NotUnderstood
    return word.removeprefix("%t/")


def _check_prefix(words: list[str]) -> str:
    command = " ".join(words)
    option = r" --?check-prefix(?:es)?[= ]([\w,-]+)"
    if re.sub(option, "", command) != "FileCheck %s":
        raise _NotUnderstood
    return ",".join(re.findall(option, command)) or "CHECK"


def _compares_with_absent_picture(words: list[str]) -> bool:
    return words[0] == "imgdiff" and any(word.startswith("%goldenimage_dir/") for word in words)
