"""Readers turn a file into cases. Each is a module with `read_cases(path, context)`.

One whose files can hold more than it runs also has `unchecked_parts(path, context)`.
"""

import traceback
from importlib import import_module
from pathlib import Path
from types import ModuleType

from msgspec.structs import replace

from goldendb.formats.context import ReadContext
from goldendb.formats.overrides import overridden
from goldendb.model.case import Case, Unchecked, Unrunnable
from goldendb.model.errors import CaseError, require_utf8
from goldendb.model.kernel import Kernel
from goldendb.model.text import escaped

_READERS = {
    ".case.toml": "native",
    ".slang": "slang",
    ".hlsl": "slang",
    ".test": "offload",
    ".yaml": "offload",
}
SUFFIXES = tuple(_READERS)


def read_cases(path: Path, context: ReadContext) -> list[Case | Unrunnable]:
    """With the context's overrides. Gives nothing for a file that holds no test, such as a module."""
    cases = _as_written(path, context)
    return [overridden(case, context) for case in cases] if context.overrides else cases


def as_built(kernel: Kernel, path: Path, variant: str, context: ReadContext) -> Kernel:
    """With the options that the project and the toolchain add for this case, on which its types may depend."""
    case = overridden(Case(context.relative(path), variant, kernel, (), ()), context)
    kernel = case.kernel if isinstance(case, Case) else kernel
    macros = (
        [word for word in context.toolchain.options if word[:2] in ("-D", "-U") and word[2:]]
        if context.toolchain
        else []
    )
    return replace(kernel, options=(*macros, *kernel.options))


def _as_written(path: Path, context: ReadContext) -> list[Case | Unrunnable]:
    if not (reader := _reader_of(path)):
        return []
    name = context.relative(path)
    try:
        if cases := list(reader.read_cases(path, context)):
            require_utf8(name)
        return cases
    except CaseError as error:
        reason = str(error)
    except Exception:  # whatever the cause, it costs only this file
        reason = f"a bug in goldendb; please report it\n{traceback.format_exc()}"
    return [Unrunnable(escaped(name), "", "error", escaped(reason))]


def unchecked_parts(path: Path, context: ReadContext) -> list[Unchecked]:
    """What `read_cases` gives no case for, not even a skipped one."""
    find = getattr(_reader_of(path), "unchecked_parts", None)
    try:
        return list(find(path, context)) if find else []
    except CaseError:  # the file has an `error`
        return []


def _reader_of(path: Path) -> ModuleType | None:
    name = next((name for suffix, name in _READERS.items() if path.name.endswith(suffix)), None)
    return import_module(f"{__name__}.{name}") if name else None
