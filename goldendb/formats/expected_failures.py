"""Lists of the tests that are expected to fail: slang-test's, and plain ones of paths and case names."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from goldendb.formats.context import ReadContext, read_text
from goldendb.formats.slang.flags import read_flags
from goldendb.formats.slang.lines import API_FLAGS, Line, read_lines
from goldendb.model.errors import CaseError, UsageError
from goldendb.model.overrides import Override, SlangTest
from goldendb.model.text import escaped

# The file, the test's index unless it is 0, `syn` for a line that slang-test made up, and the API.
_TEST_NAME = re.compile(r"([^\[\]*?]+\.(?:slang|hlsl|glsl))(?:\.([0-9]{1,9}))?(\s+syn)?(?:\s+\(([\w,]+)\))?")
_BACKENDS = {"vk": "vulkan", "vulkan": "vulkan", "cpu": "cpu", "cuda": "cuda"}
_UNIT_TEST = ".internal"


def read_lists(files: Sequence[str | os.PathLike[str]], root: Path) -> list[Override]:
    named = [files] if isinstance(files, str | os.PathLike) else files
    return [entry for file in named for entry in _entries(Path(file), root)]


def _entries(file: Path, root: Path) -> Iterator[Override]:
    """Leaves out what goldendb never runs: unit tests, and the lines of other APIs."""
    try:
        text = read_text(file)
    except CaseError as error:
        raise UsageError(f"--expected-failures: {error}") from None
    name = escaped(os.path.relpath(file, root))
    for number, line in enumerate(text.split("\n"), 1):
        entry, _, comment = (part.strip() for part in line.partition("#"))
        if not entry or entry.endswith(_UNIT_TEST):
            continue
        origin, pattern, test = f"{name}:{number}", entry.removeprefix("./"), None
        if found := _TEST_NAME.fullmatch(pattern):
            path, index, is_copy, api = found.groups()
            if api and f"-{api.partition(',')[0]}" not in API_FLAGS:
                raise UsageError(f"{origin}: ({api}) is not a slang-test API, such as (vk), (cpu) or (cuda)")
            if api and api not in _BACKENDS:
                continue
            pattern = _from_root(path, file, root)
            if index or is_copy or api or _starts_without_a_device(root / pattern):
                test = SlangTest(int(index or 0), bool(is_copy), _BACKENDS.get(api))
        backends = (test.backend,) if test and test.backend else ()
        yield Override(origin, (pattern,), backends, test=test, xfail=comment or "expected to fail")


def _from_root(path: str, file: Path, root: Path) -> str:
    """Slang's repository may lie beneath the root, and its lists lie within it."""
    homes = (folder for folder in (root, *file.absolute().parents) if (folder / path).is_file())
    return os.path.relpath(next(homes, root) / path, root)


def _starts_without_a_device(path: Path) -> bool:
    """Then the path alone is slang-test's name for that first line, and not for the whole file."""
    with suppress(CaseError):
        return any(
            not (line.runs_a_kernel or line.api) for line in read_lines(read_text(path), path.name)[:1]
        )
    return False


def variant_of(test: SlangTest, path: str, context: ReadContext) -> str | None:
    """Of the case that runs this line, if one does."""
    with suppress(CaseError):
        lines = read_lines(read_text(context.sources.file_for(context.root / path)), path)
        line = _source_of(test, lines) if test.is_copy else next(iter(lines[test.index :]), None)
        if line and line.enabled and line.runs_a_kernel == bool(test.backend):
            if not line.runs_a_kernel:
                return " ".join([line.command, *line.words])
            if test.is_copy or line.api in (None, context.device.backend):
                return read_flags(line, context.device.backend).variant
    return None


def _source_of(test: SlangTest, lines: list[Line]) -> Line | None:
    """slang-test appends a block of copies for each API that no line names: LLVM, WebGPU, CUDA, and then the rest.

    CUDA's are of the -cpu lines, and the others' of the lines without an API. Which blocks there are depends on
    the machine that the list was written for, so only the place within a block counts.
    """
    tests = [line for line in lines if line.runs_a_kernel or "RENDER" in line.command]
    used, place = {line.api for line in tests}, test.index - len(lines)
    without_api, for_cpu = ([line for line in tests if line.api == api] for api in (None, "cpu"))
    if test.backend is None or test.backend in used or place < 0:
        return None
    if test.backend == "cuda":
        starts = (blocks * len(without_api) for blocks in range(len({"llvm", "webgpu"} - used), -1, -1))
        return next((for_cpu[place - start] for start in starts if 0 <= place - start < len(for_cpu)), None)
    place -= len(for_cpu) * ("cuda" not in used)
    return without_api[place % len(without_api)] if without_api else None
