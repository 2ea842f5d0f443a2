"""The lines of a run's stored source that a finding names."""

import posixpath
import re
from collections import Counter
from typing import Any

from goldendb.model.kernel import Kernel
from goldendb.report.text import shortened

_CONTEXT = 2  # lines before and after
_LINE_LENGTH = 400


def excerpts(kernel: Kernel, message: str) -> list[dict[str, Any]]:
    """One for each file that the message names as `FILE:LINE`. A line is its number, its text, and whether it is named."""
    found = []
    bare_names = Counter(map(posixpath.basename, kernel.files))
    for path, blob in kernel.files.items():
        whole, bare = posixpath.join(kernel.base, path), posixpath.basename(path)
        # A tool that gives only a file's name may mean any file that has it.
        spellings = "|".join(map(re.escape, [whole] + [bare] * (bare_names[bare] == 1)))
        if not (named := set(map(int, re.findall(rf"\b(?:at|from) (?:{spellings}):(\d+)", message)))):
            continue
        lines = [
            (number, shortened(text, _LINE_LENGTH), number in named)
            for number, text in enumerate(blob.text.removesuffix("\n").split("\n"), 1)
            if any(abs(number - line) <= _CONTEXT for line in named)
        ]
        found += [{"path": whole, "lines": lines}] * bool(lines)
    return found
