"""Reads the test files of LLVM's offload-test-suite."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from goldendb.formats.check_lines import check_lines
from goldendb.formats.context import ReadContext, read_text
from goldendb.formats.offload.cases import TestFile, make_case, make_compile_case
from goldendb.formats.offload.conditions import compiler_name, true_names, why_expected_to_fail, why_skipped
from goldendb.formats.offload.document import keys_after_end
from goldendb.formats.offload.run_lines import Compile, Execution, Script, read_script
from goldendb.formats.offload.sections import split_sections
from goldendb.model.case import Case, Unchecked, Unrunnable
from goldendb.model.errors import CaseError, Unsupported

_SIGNATURE = re.compile(rb"RUN:.*%(offloader|gpu-exec|dxc_target)")
_SEARCHED_BYTES = 64 << 20


def read_cases(path: Path, context: ReadContext) -> list[Case | Unrunnable]:
    if not _is_ours(path):
        return []
    try:
        test, script, xfail = _read(path, context)
    except Unsupported as reason:
        return [Unrunnable(context.relative(path), "", "skip", str(reason))]
    return [replace(case, xfail=xfail) if isinstance(case, Case) else case for case in _cases(test, script)]


def unchecked_parts(path: Path, context: ReadContext) -> list[Unchecked]:
    name = context.relative(path)
    if not _is_ours(path):
        reason = "no RUN line has %dxc_target or %offloader"
        return [Unchecked(name, 0, ".test file", reason)] if path.suffix == ".test" else []
    try:
        test, script, _ = _read(path, context)
    except Unsupported:  # the file's `skip` stands for all of it
        return []
    used = {prefix for run in script.executions for prefix in (run.prefix or "").split(",")}
    patterns = [line for line, _ in check_lines(test.text, {"CHECK", *script.prefixes} - used)]
    pipelines = {run.pipeline for run in script.executions}
    strays = [
        line for key, part in test.sections.items() if key in pipelines for line in keys_after_end(part)
    ]
    parts = (
        (
            script.pictures,
            "picture",
            "goldendb does not run imgdiff, so the output is compared only with its golden",
        ),
        (script.excluded, "RUN line", "its %if does not hold here"),
        (patterns, "CHECK line", "no pipeline's output goes to FileCheck with that prefix"),
        (strays, "YAML key", "it follows the `...` that ends the pipeline"),
    )
    return [Unchecked(name, line, kind, reason) for lines, kind, reason in parts for line in lines]


def _is_ours(path: Path) -> bool:
    """Other tools use these suffixes too. Zero bytes are dropped so that UTF-16 gets its own message."""
    try:
        with path.open("rb") as file:
            return bool(_SIGNATURE.search(file.read(_SEARCHED_BYTES).replace(b"\0", b"")))
    except OSError:
        return True  # `read_text` says why


def _read(path: Path, context: ReadContext) -> tuple[TestFile, Script, str | None]:
    """Also gives why the file is expected to fail. Raises `Unsupported` if all of it is skipped."""
    name, compiler = context.relative(path), compiler_name(context.toolchain)
    text, names = read_text(context.sources.file_for(path)), true_names(context.device, compiler)
    if not context.ignore_conditions and (reason := why_skipped(text, names, name)):
        raise Unsupported(reason)
    script = read_script(text, names, name)
    test = TestFile(name, text, split_sections(text, name), context.device.backend, compiler)
    return test, script, None if context.ignore_conditions else why_expected_to_fail(text, names, name)


def _cases(test: TestFile, script: Script) -> Iterator[Case | Unrunnable]:
    for variant, execution in _by_variant(script.executions).items():
        yield _attempted(test, variant, partial(make_case, test, variant, execution))
    for compiled in script.unused_compiles:
        variant = f"compile {_as_written(compiled)}"
        yield _attempted(test, variant, partial(make_compile_case, test, variant, compiled))
    if script.inspections:
        reason = (
            f"goldendb builds no DirectX container, which this RUN line inspects: `{script.inspections[0]}`"
        )
        yield Unrunnable(test.path, "obj2yaml", "skip", reason)
    if not (script.executions or script.compiles):
        yield Unrunnable(test.path, "", "skip", "no RUN line compiles or runs anything for this backend")


def _attempted(test: TestFile, variant: str, make: Callable[[], Case]) -> Case | Unrunnable:
    try:
        return make()
    except (CaseError, Unsupported) as error:
        return Unrunnable(test.path, variant, "error" if isinstance(error, CaseError) else "skip", str(error))


def _by_variant(executions: list[Execution]) -> dict[str, Execution]:
    """A variant is the least that tells a file's RUN lines apart.

    Of the lines that differ only in what is outside the kernel's hash, such as -HV, the first has the short name.
    """
    alike: dict[str, list[Execution]] = {}
    for run in dict.fromkeys(executions):
        alike.setdefault(_spelled_out(run, _as_hashed), []).append(run)
    uses = Counter(runs[0].pipeline for runs in alike.values())
    variants = {}
    for spelled, (first, *others) in alike.items():
        variants["" if len(alike) == 1 else first.pipeline if uses[first.pipeline] == 1 else spelled] = first
        variants |= {_spelled_out(run, _as_written): run for run in others}
    return variants


def _spelled_out(execution: Execution, spell: Callable[[Compile], str]) -> str:
    words = ["not"] * execution.must_fail + [execution.pipeline, *map(spell, execution.objects)]
    return " ".join([*words, execution.prefix or ""]).strip()


def _as_hashed(compiled: Compile) -> str:
    return " ".join([f"{compiled.source}:{compiled.entry}", *compiled.flags])


def _as_written(compiled: Compile) -> str:
    return shlex.join(compiled.arguments)
