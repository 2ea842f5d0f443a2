"""GCC quotes a line from the user's file, but counts its columns in the preprocessed and rewritten line."""

import re
from collections import defaultdict

from goldendb.compilers.host.tokens import LINE_MARKER

_QUOTATION = re.compile(
    r"^(?P<file>.+?):(?P<line>\d+):\d+(?P<message>: .*)\n"
    r"(?P<margin> *(?P=line) \| )(?P<code>.*)\n"
    r" +\| (?P<lead>[ ~]*)\^.*(?:\n +\| .*)*",
    re.MULTILINE,
)


def corrected(messages: str, compiled: str) -> str:
    """Where the two lines differ before the caret, it moves to the name that the message gives, or is left out."""
    lines = _lines_by_place(compiled)

    def correction(found: re.Match[str]) -> str:
        file, line, message, margin, code = found.group("file", "line", "message", "margin", "code")
        before = code.ljust(column := len(found["lead"]))[:column].lstrip()
        versions = lines.get((file, int(line)), [])
        if not versions or any(version.lstrip().startswith(before) for version in versions):
            return found[0]
        name = re.match(r": error: (?:.* has no member named )?'(\w+)'(?! has no member)", message)
        places = list(re.finditer(rf"\b{name[1]}\b", code)) if name else []
        if len(places) != 1:
            return found.string[found.start() : found.end("code")]
        start, end = places[0].span()
        caret = "| ".rjust(len(margin)) + " " * start + "^".ljust(end - start, "~")
        return f"{file}:{line}:{start + 1}{message}\n{margin}{code}\n{caret}"

    return _QUOTATION.sub(correction, messages)


def _lines_by_place(compiled: str) -> dict[tuple[str, int], list[str]]:
    """A line has several versions if its file is included twice, or if a system header's macro splits it."""
    lines, file, number = defaultdict(list), "", 0
    for text in compiled.split("\n"):
        if marker := LINE_MARKER.match(text + "\n"):
            file, number = marker[2], int(marker[1])
        else:
            lines[file, number].append(text)
            number += 1
    return lines
