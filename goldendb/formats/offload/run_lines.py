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
_FOR_THE_SHELL = re.compile(r"[|&;<>`$]|%(?!t)")
_PREFIX_OPTION = re.compile(r" --?check-prefix(?:es)?[= ]([\w,-]+)")
_RUNNER_OPTION = re.compile(r"--?(validation-layer|debug-layer|warp|api=\w+)")


@dataclass(frozen=True)
class Compile:
    line: int = field(compare=False)
    source: str  # a section's name
    profile: str
    entry: str
    flags: tuple[str, ...]  # those that enter the kernel's hash
    unknown: tuple[str, ...]  # those among them that only a real compiler can take
    arguments: tuple[str, ...]  # all but the output, with paths from the folder of the sections

    @property
    def names_other_files(self) -> bool:
        return any("%t" in word or word.startswith(("-I", "/I")) for word in self.unknown)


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
    compiles: list[Compile] = field(default_factory=list)
    inspections: list[str] = field(default_factory=list)  # of DirectX containers, which are not built here
    pictures: list[int] = field(default_factory=list)  # the lines that compare one with a reference
    excluded: list[int] = field(default_factory=list)  # the lines of which `%if` leaves nothing
    prefixes: set[str] = field(default_factory=set)  # FileCheck's, whether or not their `%if` holds
    _objects: dict[str, Compile] = field(default_factory=dict)

    @property
    def unused_compiles(self) -> list[Compile]:
        used = {compiled for execution in self.executions for compiled in execution.objects}
        return [compiled for compiled in dict.fromkeys(self.compiles) if compiled not in used]

    def add(self, line: int, words: list[str], where: str) -> None:
        must_fail = words[0] == "not"
        program, *arguments = words[must_fail:] or [""]
        if program in _RUNNERS:
            self.executions.append(self._execution(line, arguments, must_fail, where))
        elif must_fail:
            raise _NotUnderstood
        elif program in _COMPILERS:
            self._compile(line, arguments)
        elif program == "obj2yaml":
            self.inspections.append(" ".join(words))
        elif program == "imgdiff" and any(word.startswith("%goldenimage_dir/") for word in arguments):
            if any(set(word) & set("|&;") for word in arguments):  # another command follows
                raise _NotUnderstood
            self.pictures.append(line)
        elif words != ["split-file", "%s", "%t"]:
            raise _NotUnderstood

    def _compile(self, line: int, arguments: list[str]) -> None:
        values, flags, others, passed = {"E": "main"}, [], [], list[str]()
        words = iter(arguments)
        for word in words:
            spelled = [word]
            if valued := _VALUED_FLAG.fullmatch(word):
                spelled += [] if valued[2] else [next(words, "")]
                values[valued[1]] = valued[2] or spelled[1]
                flags += [f"-D{values['D']}"] if valued[1] == "D" else []
            elif _FOR_THE_SHELL.search(word):
                raise _NotUnderstood
            elif not _IDLE_FLAG.fullmatch(word):
                flags.append(word)
                others += [] if _KEPT_FLAG.fullmatch(word) else [word]
            passed += [] if valued and valued[1] == "Fo" else map(_without_scratch, spelled)
        paths = [word for word in others if word.startswith("%t/")]
        sources = [path for path in paths if len(paths) == 1 or path.endswith(".hlsl")]
        if len(sources) != 1 or not values.get("T") or not values.get("Fo"):
            raise _NotUnderstood
        for listed in (flags, others):
            listed.remove(sources[0])
        self._objects[values["Fo"]] = compiled = Compile(
            line, _section(sources[0]), values["T"], values["E"], tuple(flags), tuple(others), tuple(passed)
        )
        self.compiles.append(compiled)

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
        script.prefixes.update(",".join(_PREFIX_OPTION.findall(command)).split(","))
        try:
            if words := shlex.split(_expand(command, names, where)):
                script.add(line, words, where)
            elif command:
                script.excluded.append(line)
        except (_NotUnderstood, ValueError):
            raise Unsupported(f"{where}: goldendb does not understand this RUN line: `{command}`") from None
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


def _without_scratch(word: str) -> str:
    """A compiler runs in the folder that `%t` stands for."""
    return re.sub(r"%t/?$", ".", word).replace("%t/", "").replace("%t", "t")


def _check_prefix(words: list[str]) -> str:
    command = " ".join(words)
    if _PREFIX_OPTION.sub("", command) != "FileCheck %s":
        raise _NotUnderstood
    return ",".join(_PREFIX_OPTION.findall(command)) or "CHECK"
