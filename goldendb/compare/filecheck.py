"""LLVM FileCheck's default matching, which both upstream formats rely on."""

from dataclasses import dataclass, field
from itertools import groupby

from goldendb.compare.check_patterns import Directive, PatternError, Variables, canonical, directives

_LINES_AHEAD = {"SAME": 0, "NEXT": 1, "EMPTY": 1}
_SHOWN = 80


def filecheck(patterns: str, prefix: str, text: str) -> str | None:
    """None if `text` matches the directives in `patterns`, else a message with the directive's line."""
    try:
        checks = list(directives(patterns, prefix))
        if unused := set(prefix.split(",")) - {check.prefix for check in checks}:
            return f"the file has no `{min(unused)}:` line to check the output against"
        if not text:
            return "the output is empty, so there is nothing for FileCheck to check"
        first = next((check for check in checks if check.kind not in ("NOT", "DAG")), None)
        if first and first.kind in _LINES_AHEAD:
            raise PatternError(first.line, f"{first.spelling} has no earlier match to follow")
        _Matcher(canonical(text)).run(checks)
    except PatternError as error:
        return str(error)
    return None


@dataclass
class _Matcher:
    text: str
    variables: Variables = field(default_factory=dict)

    def run(self, checks: list[Directive]) -> None:
        """A label is found first, and confines the checks before it."""
        start, block = 0, []
        for check in checks:
            block.append(check)
            if check.kind == "LABEL":
                _, end = self._find(check, start, len(self.text))
                self._block(block, start, end)
                start, block = end, []
        self._block(block, start, len(self.text))

    def _block(self, checks: list[Directive], position: int, end: int) -> None:
        absent: list[Directive] = []
        for kind, group in groupby(checks, lambda check: check.kind):
            if kind == "NOT":
                absent = list(group)
                continue
            for step in [list(group)] if kind == "DAG" else [[check] for check in group]:
                match = self._any_order if kind == "DAG" else self._in_order
                first, last = match(step, position, end)
                self._forbid(absent, position, first)
                position, absent = last, []
        self._forbid(absent, position, end)

    def _in_order(self, checks: list[Directive], position: int, end: int) -> tuple[int, int]:
        (check,) = checks
        first, last = self._find(check, position, end)
        for _ in range(check.count - 1):
            _, last = self._find(check, last, end)
        ahead = _LINES_AHEAD.get(check.kind)
        if ahead is not None and self.text.count("\n", position, first) != ahead:
            wanted = self.text.find("\n", position) + 1 if ahead else position
            problem = f"{check} should first match in {self._quote(wanted)}, not in {self._quote(first)}"
            raise PatternError(check.line, problem)
        return first, last

    def _any_order(self, checks: list[Directive], position: int, end: int) -> tuple[int, int]:
        spans: list[tuple[int, int]] = []
        for check in checks:
            first, last = self._find(check, position, end)
            while overlaps := [stop for start, stop in spans if first < stop and start < last]:
                first, last = self._find(check, min(overlaps), end)
            spans.append((first, last))
        return min(spans)[0], max(spans)[1]

    def _forbid(self, checks: list[Directive], start: int, end: int) -> None:
        for check in checks:
            if span := check.search(self.text, start, end, self.variables):
                raise PatternError(check.line, f"{check} matches in {self._quote(span[0])}")

    def _find(self, check: Directive, start: int, end: int) -> tuple[int, int]:
        span = check.search(self.text, start, end, self.variables)
        if span is None:
            at = len(self.text) - len(self.text[start:].lstrip())
            raise PatternError(check.line, f"{check} matches nothing from {self._quote(at)}")
        return span

    def _quote(self, position: int) -> str:
        if position >= len(self.text):
            return "the end of the output"
        number = self.text.count("\n", 0, position) + 1
        start = self.text.rfind("\n", 0, position) + 1
        line = self.text[start : start + _SHOWN].partition("\n")[0]
        return f"output line {number} (`{line.strip()}`)"
