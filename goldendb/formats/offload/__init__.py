"""Reads the test files of LLVM's offload-test-suite."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from goldendb.formats.context import ReadContext, read_text
from goldendb.formats.offload.cases import TestFile, make_case
from goldendb.formats.offload.conditions import true_names, why_expected_to_fail, why_skipped
from goldendb.formats.offload.run_lines import Execution, Script, read_script
from goldendb.formats.offload.sections import split_sections
from goldendb.model.case import Case, Unrunnable
from goldendb.model.errors import CaseError, Unsupported

_SIGNATURE = re.compile(rb"RUN:.*%(offloader|gpu-exec|dxc_target)")
_SEARCHED_BYTES = 64 << 20


def read_cases(path: Path, context: ReadContext) -> list[Case | Unrunnable]:
    if not _is_ours(path):
        return []
    name, names = context.relative(path), true_names(context.device)
    text = read_text(context.sources.file_for(path))
    try:
        if not context.ignore_conditions and (reason := why_skipped(text, names, name)):
            raise Unsupported(reason)
        script = read_script(text, names, name)
    except Unsupported as reason:
        return [Unrunnable(name, "", "skip", str(reason))]
    test = TestFile(name, text, split_sections(text, name), context.device.backend)
    xfail = None if context.ignore_conditions else why_expected_to_fail(text, names, name)
    return [replace(case, xfail=xfail) if isinstance(case, Case) else case for case in _cases(test, script)]


def _is_ours(path: Path) -> bool:
    """Other tools use these suffixes too. Zero bytes are dropped so that UTF-16 gets its own message."""
    try:
        with path.open("rb") as file:
            return bool(_SIGNATURE.search(file.read(_SEARCHED_BYTES).replace(b"\0", b"")))
    except OSError:
        return True  # `read_text` says why


def _cases(test: TestFile, script: Script) -> Iterator[Case | Unrunnable]:
    for variant, execution in _by_variant(script.executions).items():
        try:
            yield make_case(test, variant, execution)
        except (CaseError, Unsupported) as error:
            yield Unrunnable(
                test.path, variant, "error" if isinstance(error, CaseError) else "skip", str(error)
            )
    if script.inspections:
        reason = f"this RUN line inspects a DirectX container: `{script.inspections[0]}`"
        yield Unrunnable(test.path, "obj2yaml", "skip", reason)
    if not script.executions:
        yield Unrunnable(test.path, "", "skip", "no RUN line runs a pipeline")


def _by_variant(executions: list[Execution]) -> dict[str, Execution]:
    """A variant is the least that tells a file's RUN lines apart: never a position."""
    distinct = list(dict.fromkeys(executions))
    if len(distinct) == 1:
        return {"": distinct[0]}
    uses = Counter(execution.pipeline for execution in distinct)
    return {run.pipeline if uses[run.pipeline] == 1 else _spelled_out(run): run for run in distinct}


def _spelled_out(execution: Execution) -> str:
    words = ["not"] * execution.must_fail + [execution.pipeline]
    for stage in execution.objects:
        words += [f"{stage.source}:{stage.entry}", *stage.flags]
    return " ".join([*words, execution.prefix or ""]).strip()
