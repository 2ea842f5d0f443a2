"""The files within a test, as `split-file` would write them."""

import re
from dataclasses import dataclass

from goldendb.model.errors import CaseError

_MARKER = re.compile(r"^(?:.|//)--- (.*)$\n?", re.MULTILINE)


@dataclass(frozen=True)
class Section:
    line: int  # of its first line within the test
    text: str


def split_sections(text: str, file: str) -> dict[str, Section]:
    sections: dict[str, Section] = {}
    markers = list(_MARKER.finditer(text))
    ends = [*(marker.start() for marker in markers[1:]), len(text)]
    for marker, end in zip(markers, ends, strict=False):
        name, line = marker[1].strip(), text.count("\n", 0, marker.start()) + 1
        if name in sections:
            raise CaseError(f"{file}:{line}: there is already a section named {name}. Rename one")
        if not name or name.startswith("/") or ".." in name.split("/"):
            raise CaseError(f"{file}:{line}: `{name}` cannot name a section. Use a plain file name")
        sections[name] = Section(line + 1, text[marker.end() : end])
    return sections
