"""Slang's tests: shaders that carry TEST and TEST_INPUT lines."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from goldendb.formats.check_lines import check_lines
from goldendb.formats.context import MAX_TEXT_BYTES, ReadContext, read_text
from goldendb.formats.includes import gather_kernel
from goldendb.formats.slang import simple
from goldendb.formats.slang.flags import NO_VALIDATION, Flags, read_flags
from goldendb.formats.slang.inputs import Inputs, misplaced_inputs, read_inputs
from goldendb.formats.slang.lines import PROFILE, Line, ignores_itself, lines_for, open_lines, read_lines
from goldendb.model.blob import Blob
from goldendb.model.case import OTHER_API, Case, Launch, Unchecked, Unrunnable
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.expectations import Printed, SlangExpectation
from goldendb.model.shader import PathBindings
from goldendb.model.targets import language_of

ENTRY = "computeMain"
_BUFFER_CHECK, _VALUES = "filecheck-buffer", "expected.txt"
_RUNNERS_MACROS = ("-D__SLANG__=1", "-D__HLSL__=1")


@dataclass
class _Variant:
    """The lines that run the same thing."""

    flags: Flags
    checks: list[tuple[Line, int, bool]] = field(default_factory=list)  # line, its index, typed output
    obstacles: list[tuple[Line, str]] = field(default_factory=list)  # the lines that cannot run, and why
    is_validated: bool = False

    @property
    def why_skipped(self) -> str:
        line, obstacle = self.obstacles[-1]
        return f"line {line.number} {obstacle}"


def read_cases(path: Path, context: ReadContext) -> list[Case | Unrunnable]:
    if _is_plain_module(path):
        return []
    name, text = context.relative(path), read_text(context.sources.file_for(path))
    if ignores_itself(text):
        return [Unrunnable(name, "", "skip", "the file says TEST_IGNORE_FILE")]
    lines = read_lines(text, name)
    compiles = simple.simple_cases(path, text, lines, context)
    if not lines or (compiles and not any(line.runs_a_kernel and line.enabled for line in lines)):
        return compiles
    return [*_compute_cases(path, text, lines, context), *compiles]


def unchecked_parts(path: Path, context: ReadContext) -> list[Unchecked]:
    name = context.relative(path)
    text = "" if _is_plain_module(path) else read_text(context.sources.file_for(path))
    if ignores_itself(text):
        return []
    if not (lines := read_lines(text, name)):
        return [Unchecked(name, 0, "file without a test", "it has no TEST line")]
    chosen = [line for line, _ in _chosen_lines(lines, name, context)]
    found = (_unchecked(name, line, context) for line in lines if line.enabled and line not in chosen)
    parts = [part for part in found if part.reason]
    running = [variant for variant in _variants(lines, name, context).values() if variant.checks]
    blocked = [*(pair for variant in running for pair in variant.obstacles), *simple.left_out(lines, context)]
    parts += [Unchecked(name, line.number, f"{line.command} line", f"it {why}") for line, why in blocked]
    if any(line.enabled for line in lines):
        parts += [*_idle_checks(name, text, lines), *_idle_files(path, lines, context)]
        parts += [
            Unchecked(name, line, "TEST_INPUT line", "it is indented") for line in misplaced_inputs(text)
        ]
    return parts


def _idle_checks(name: str, text: str, lines: list[Line]) -> Iterator[Unchecked]:
    """Slang's runner passes over an option that it does not know, such as the B of `filecheck=A,B`."""
    named, used = {"CHECK"}, set[str]()
    for line in lines:
        for option, prefix in line.options.items():
            named.add(prefix if prefix or "diag" in line.options else option)
            is_idle = line.command == PROFILE or (line.command in simple.COMMANDS and option == _BUFFER_CHECK)
            used.update([] if is_idle else [prefix])
    for number, prefix in check_lines(text, named - used):
        yield Unchecked(name, number, "CHECK line", f"no TEST line gives {prefix} to FileCheck")


def _idle_files(path: Path, lines: list[Line], context: ReadContext) -> Iterator[Unchecked]:
    """Files of values that are empty, or that FileCheck's patterns replace."""
    readers: dict[Path, list[Line]] = {}
    for line in lines:
        compares = line.enabled and line.runs_a_kernel and line.command != PROFILE
        if compares and (file := _expected_file(path, _VALUES, line.index, line.index)):
            readers.setdefault(file, []).append(line)
    for file, its_lines in readers.items():
        if all(_BUFFER_CHECK in line.options for line in its_lines):
            yield Unchecked(context.relative(file), 0, "file of values", f"{_BUFFER_CHECK}= takes its place")
        elif not read_text(file).strip():
            yield Unchecked(
                context.relative(file), 0, "file of values", "it is empty, so any output meets it"
            )


def _unchecked(name: str, line: Line, context: ReadContext) -> Unchecked:
    """The reason is the same on every backend, and is empty where the line has a case after all."""
    if line.runs_a_kernel:
        reason = f"it is for {line.api}" if line.api else "it is for the APIs that no other line names"
        return Unchecked(name, line.number, OTHER_API, reason)
    is_simple = line.command in simple.COMMANDS
    reason = simple.why_not_run(line, context) if is_simple else "goldendb does not run such lines"
    return Unchecked(name, line.number, f"{line.command} line", reason)


def _compute_cases(path: Path, text: str, lines: list[Line], context: ReadContext) -> list[Case | Unrunnable]:
    name = context.relative(path)
    if not (variants := _variants(lines, name, context)):
        reason = "no enabled TEST line runs a compute kernel"
        if any(line.runs_a_kernel and line.enabled for line in lines):
            reason = (
                f"no enabled TEST line is for {context.device.backend}. To try it, add --ignore-conditions"
            )
        return [Unrunnable(name, "", "skip", reason)]
    try:
        inputs = read_inputs(text, name) if any(variant.checks for variant in variants.values()) else None
    except Unsupported as lack:
        return [Unrunnable(name, "", "skip", str(lack))]
    return [
        _case(path, text, variant, inputs, context)
        if inputs and variant.checks
        else Unrunnable(name, label, "skip", variant.why_skipped)
        for label, variant in variants.items()
    ]


def _is_plain_module(path: Path) -> bool:
    """A module is passed over whatever its encoding. A test in UTF-16 is not, so that it gets its error."""
    try:
        return path.stat().st_size <= MAX_TEXT_BYTES and b"TEST" not in path.read_bytes().replace(b"\0", b"")
    except OSError:
        return False  # `read_text` says why


def _variants(lines: list[Line], name: str, context: ReadContext) -> dict[str, _Variant]:
    variants: dict[str, _Variant] = {}
    for line, index in _chosen_lines(lines, name, context):
        flags = _flags(line, name, context)
        variant = variants.setdefault(flags.variant, _Variant(flags))
        if obstacle := _obstacle(flags, context):
            variant.obstacles.append((line, obstacle))
        else:
            variant.checks.append((line, index, flags.typed))
            variant.is_validated |= flags.is_validated
    return variants


def _flags(line: Line, name: str, context: ReadContext) -> Flags:
    try:
        return read_flags(line, context.device.backend)
    except CaseError as error:
        raise CaseError(f"{name}:{line.number}: {error}") from None


def _chosen_lines(lines: list[Line], name: str, context: ReadContext) -> list[tuple[Line, int]]:
    if chosen := lines_for(lines, context.device.backend):
        return chosen
    found = open_lines(lines, context.device.backend)
    enabled = [line for line in lines if line.runs_a_kernel and line.enabled]
    if context.ignore_conditions and enabled:
        first = next((line for line in enabled if line.command != PROFILE), enabled[0])
        taken = _flags(first, name, context).variant
        found = [first, *(line for line in found if _flags(line, name, context).variant != taken)]
    return [(line, line.index) for line in found]


def _obstacle(flags: Flags, context: ReadContext) -> str:
    missing = [feature for feature in flags.features if feature not in context.device.features]
    if not flags.compute:
        return "is not for a compute pipeline, which is the only kind that goldendb runs from these files"
    if {"-r", "-load-core-module"}.intersection(flags.compiler):
        return "links a module that another TEST line compiles, which goldendb does not keep"
    if missing and not context.ignore_conditions:
        return f"needs a device with {', '.join(missing)}"
    return ""


def _case(path: Path, text: str, variant: _Variant, inputs: Inputs, context: ReadContext) -> Case:
    name = context.relative(path)
    folder = posixpath.dirname(name) or "."
    options = [*_RUNNERS_MACROS, *(word.replace("$dirname", folder) for word in variant.flags.compiler)]
    if not any(option.startswith("-O") for option in options):
        options.append("-O0")
    language = language_of(path.suffix) or "slang"
    kernel = gather_kernel(path, context.sources, language, [ENTRY], options, relative_to=context.root)
    if not variant.is_validated and (not context.toolchain or context.toolchain.kind == "slangc"):
        # As a command, it is no part of the kernel's hash. Other compilers would run it.
        kernel = replace(kernel, commands=((NO_VALIDATION,),))
    expectations = (e for check in variant.checks for e in _expectations(path, text, inputs, *check))
    return Case(
        path=name,
        variant=variant.flags.variant,
        kernel=replace(kernel, shader=inputs.options),
        launches=(Launch(ENTRY, variant.flags.grid),),
        buffers=inputs.buffers,
        samplers=inputs.samplers,
        bindings=PathBindings(inputs.assignments),
        expectations=tuple(dict.fromkeys(expectations)),
        lenient=True,
    )


def _expectations(
    path: Path, text: str, inputs: Inputs, line: Line, index: int, typed: bool
) -> list[SlangExpectation]:
    if line.command == PROFILE:
        return []
    if unknown := line.options.keys() - {"filecheck", _BUFFER_CHECK}:
        raise CaseError(
            f"{path.name}:{line.number}: {min(unknown)} is neither filecheck nor filecheck-buffer"
        )
    found = []
    printed = tuple(map(Printed, inputs.printed))
    for option, suffix in ((_BUFFER_CHECK, _VALUES), ("filecheck", "expected")):
        if option in line.options:
            wanted = SlangExpectation(printed, Blob(text.encode()), path.name, line.options[option], typed)
        elif beside := _expected_file(path, suffix, index, line.index):
            wanted = SlangExpectation(printed, Blob(read_text(beside).encode()), beside.name, None, typed)
        else:
            continue
        found.append(
            replace(wanted, printed=(), typed=False, console=True) if option == "filecheck" else wanted
        )
    return found


def _expected_file(path: Path, suffix: str, index: int, written_index: int) -> Path | None:
    """A line derived from another uses that one's numbered file as a last resort."""
    endings = (
        [f"{index}.{suffix}"] * bool(index) + [suffix] + [f"{written_index}.{suffix}"] * bool(written_index)
    )
    return next(filter(Path.is_file, (path.with_name(f"{path.name}.{ending}") for ending in endings)), None)
