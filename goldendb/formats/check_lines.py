"""Finds FileCheck's directives in a test, for the list of what is not checked."""

import re
from collections.abc import Iterable, Iterator


def check_lines(text: str, prefixes: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The number and the prefix of each line that starts with a directive for one of these."""
    if names := "|".join(map(re.escape, sorted(filter(None, prefixes)))):
        directive = re.compile(rf"\W*({names})(-(NEXT|SAME|EMPTY|NOT|DAG|LABEL|COUNT-\d+))?(\{{LITERAL\}})?:")
        for number, line in enumerate(text.split("\n"), 1):
            if found := directive.match(line):
                yield number, found[1]
