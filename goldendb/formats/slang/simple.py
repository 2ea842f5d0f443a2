"""SIMPLE lines, which run slangc and check what it prints."""

import posixpath
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from goldendb.formats.context import ReadContext, read_text
from goldendb.formats.includes import gather_kernel
from goldendb.formats.slang.lines import Line
from goldendb.model.blob import Blob
from goldendb.model.case import Case, Unrunnable
from goldendb.model.expectations import SlangcExpectation
from goldendb.model.targets import language_of

COMMANDS = ("SIMPLE", "SIMPLE_EX")

_KEEP_SOURCE = "-preserve-embedded-source"  # slang-test's own
_SILENCE = "result code = 0\nstandard error = {\n}\nstandard output = {\n}\n"
_SPIRV = ("spirv", "spirv-asm", "spirv-assembly")


def why_not_run(line: Line, context: ReadContext) -> str:
    """Why no case stands for a SIMPLE line, if none does."""
    if "diag" in line.options:
        return "goldendb does not check the annotations of diag="
    if line.is_diagnostic and "filecheck" not in line.options:
        return "goldendb checks a DIAGNOSTIC_TEST only with filecheck="
    if not (context.toolchain and context.toolchain.kind == "slangc" and context.toolchain.path):
        return "it needs the slangc program. Choose one with --toolchain slangc=PATH"
    return ""


def simple_cases(
    path: Path, text: str, lines: Sequence[Line], context: ReadContext
) -> list[Case | Unrunnable]:
    cases: list[Case | Unrunnable] = []
    for variant, group in _groups(lines, context).items():
        if running := [line for line, obstacle in group if not obstacle]:
            cases.append(_case(path, text, variant, running, context))
        else:
            line, obstacle = group[0]
            cases.append(
                Unrunnable(context.relative(path), variant, "skip", f"line {line.number} {obstacle}")
            )
    return cases


def left_out(lines: Sequence[Line], context: ReadContext) -> list[tuple[Line, str]]:
    """The lines that cannot run although their case does, and why."""
    running = (group for group in _groups(lines, context).values() if not all(why for _, why in group))
    return [(line, obstacle) for group in running for line, obstacle in group if obstacle]


def _groups(lines: Sequence[Line], context: ReadContext) -> dict[str, list[tuple[Line, str]]]:
    """Lines with the same arguments are one case. Each comes with its obstacle."""
    groups: dict[str, list[tuple[Line, str]]] = {}
    for line in lines:
        if line.enabled and line.command in COMMANDS and not why_not_run(line, context):
            groups.setdefault(" ".join([line.command, *line.words]), []).append(
                (line, _obstacle(line, lines))
            )
    return groups


def _obstacle(line: Line, lines: Sequence[Line]) -> str:
    written = {file for earlier in lines[: line.index] for file in _values(earlier, "-o")}
    if written.intersection(line.words).difference(_values(line, "-o")):
        return "reads a file that an earlier TEST line writes, which goldendb does not keep"
    if {"exe", "executable"}.intersection(_values(line, "-target")[:1]):
        return "builds a program to be run, which goldendb does not do"
    if any(word.startswith("-DNV_SHADER_EXTN_SLOT=") for word in line.words):
        return "needs NVAPI's headers, which goldendb does not have"
    if system := {"windows", "32-bit"}.intersection(line.categories):
        return f"is for a {min(system)} compiler"
    return ""


def _values(line: Line, flag: str) -> list[str]:
    return [value for word, value in pairwise(line.words) if word == flag]


def _case(path: Path, text: str, variant: str, lines: Sequence[Line], context: ReadContext) -> Case:
    first, name = lines[0], context.relative(path)
    language = language_of(path.suffix) or "slang"
    # slang-test runs in the root, and patterns name files from there. As an include folder, it is the kernel's base.
    kernel = gather_kernel(path, context.sources, language, [], ["-I."], relative_to=context.root)
    folder = posixpath.dirname(kernel.main) or "."
    words = [word.replace("$dirname", folder) for word in first.words if word != _KEEP_SOURCE]
    command = (*[kernel.main] * (first.command == "SIMPLE"), *words)
    expectations = tuple(dict.fromkeys(_expectation(path, text, line) for line in lines))
    return Case(
        name,
        variant,
        replace(kernel, commands=(command,)),
        launches=(),
        buffers=(),
        expectations=expectations,
    )


def _expectation(path: Path, text: str, line: Line) -> SlangcExpectation:
    hides_source = _KEEP_SOURCE not in line.words and any(t in _SPIRV for t in _values(line, "-target")[:1])
    if "filecheck" in line.options:
        return SlangcExpectation(Blob(text.encode()), path.name, line.options["filecheck"], hides_source)
    for ending in [f"{line.index}.expected"] * bool(line.index) + ["expected"]:
        if (file := path.with_name(f"{path.name}.{ending}")).is_file():
            return SlangcExpectation(Blob(read_text(file).encode()), file.name, None, hides_source)
    return SlangcExpectation(Blob(_SILENCE.encode()), f"{path.name} has no .expected file")
