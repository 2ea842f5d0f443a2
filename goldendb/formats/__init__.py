"""Readers turn a file into cases. Each is a module with `read_cases(path, context)`."""

import traceback
from importlib import import_module
from pathlib import Path

from goldendb.formats.context import ReadContext
from goldendb.model.case import Case, Unrunnable
from goldendb.model.errors import CaseError, require_utf8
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
    """Gives nothing for a file that holds no test, such as a module that tests import."""
    reader = next((name for suffix, name in _READERS.items() if path.name.endswith(suffix)), None)
    if reader is None:
        return []
    name = context.relative(path)
    try:
        if cases := list(import_module(f"{__name__}.{reader}").read_cases(path, context)):
            require_utf8(name)
        return cases
    except CaseError as error:
        reason = str(error)
    except Exception:  # whatever the cause, it costs only this file
        reason = f"a bug in goldendb; please report it\n{traceback.format_exc()}"
    return [Unrunnable(escaped(name), "", "error", escaped(reason))]
