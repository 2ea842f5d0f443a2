"""What a project says about cases whose own files cannot say it."""

import re
from functools import cache

from goldendb.model.base import Data
from goldendb.model.build import ToolchainSpec
from goldendb.model.tolerance import Tolerance


class SlangTest(Data, frozen=True):
    """One TEST line on one API, as slang-test names it."""

    index: int
    is_copy: bool  # which slang-test made for an API that the file does not name
    backend: str | None  # None for a line that runs nothing on a device


class Override(Data, frozen=True):
    """One table of `[[overrides]]`, or one entry of a list of expected failures. None leaves a setting alone."""

    origin: str  # where it is written, for messages
    patterns: tuple[str, ...]
    backends: tuple[str, ...] = ()
    toolchains: tuple[str | ToolchainSpec, ...] = ()  # kinds, and the toolchains that the settings name
    test: SlangTest | None = None
    tolerance: Tolerance | None = None
    xfail: str | None = None  # an empty reason takes an earlier one back
    skip: str | None = None  # likewise
    timeout: float | None = None
    options: tuple[str, ...] | None = None


def matches(pattern: str, path: str, variant: str | None = None) -> bool:
    """Whether it covers the file, or with a `variant`, that case of it."""
    covers = _compiled(pattern).fullmatch
    return bool(covers(path) or (variant is not None and covers(f"{path}[{variant}]")))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Unlike in `fnmatch`, brackets stand for themselves, and a folder for all that lies beneath it."""
    wildcards = {"**/": "(?:.*/)?", "?": "."}
    parts = re.findall(r"\*\*/|\*+|\?|[^*?]+", pattern.rstrip("/"))
    body = "".join(wildcards.get(part) or (".*" if "*" in part else re.escape(part)) for part in parts)
    return re.compile(body + r"(?:/.*)?", re.DOTALL)
