"""What `goldendb build` prints and writes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click

from goldendb.model.build import Entry
from goldendb.report.text import counted, indented, safe
from goldendb.runner.building import Bound

_COLOURS = {"built": "green", "error": "red", "xfail": "yellow", "skip": "yellow"}
_FIGURES = {
    "registers": "registers",
    "spill_bytes": "spilled bytes",
    "stack_bytes": "stack bytes",
    "shared_bytes": "shared bytes",
}
_ALWAYS_SHOWN = ("registers", "spill_bytes")
_MOST_LINES = 20  # of a message


def bound_lines(bound: Bound, with_target: bool) -> list[str]:
    outcome = click.style(bound.outcome.ljust(5), fg=_COLOURS[bound.outcome])
    lines = [f"{outcome}  {safe(bound.name)}{f' ({bound.target})' * with_target}"]
    for finding in bound.findings:
        lines += indented("warning: " * (finding.verdict == "warning") + finding.message, 7, _MOST_LINES)
    return lines + [line for text in _resources(bound) for line in indented(text, 7)]


def _resources(bound: Bound) -> Iterator[str]:
    for name, entry in bound.entries.items():
        if entry.registers is None:
            continue
        old, parts = _golden_entry(bound, name), []
        for field, label in _FIGURES.items():
            was, now = getattr(old, field, None), getattr(entry, field)
            if was is not None and was != now:
                parts.append(f"{label} {was} to {now}")
            elif now or field in _ALWAYS_SHOWN:
                parts.append(f"{now} {label}")
        yield f"{name}: {', '.join(parts)} ({_comparison(bound, old)})"


def _golden_entry(bound: Bound, name: str) -> Entry | None:
    """A lone entry may have been renamed."""
    is_lone = len(bound.entries) == len(bound.golden_entries) == 1
    old = next(iter(bound.golden_entries.values())) if is_lone else bound.golden_entries.get(name)
    return old if old and old.registers is not None else None


def _comparison(bound: Bound, old: Entry | None) -> str:
    if not old:
        return "no golden to compare with"
    if bound.golden_target != bound.target:
        return f"against the golden of {bound.golden_target}"
    return (
        "same machine code as the golden" if bound.is_same_code else "machine code differs from the golden's"
    )


def _has_grown(bound: Bound, field: str) -> bool:
    pairs = ((_golden_entry(bound, name), entry) for name, entry in bound.entries.items())
    return any(old and (getattr(new, field) or 0) > (getattr(old, field) or 0) for old, new in pairs)


def _unchecked(results: Sequence[Bound]) -> list[str]:
    parts = ["results, races and speed, since nothing was run"]
    if functions := sum(bound.is_function for bound in results):
        parts.append(f"the launches and registers of {counted(functions, 'host function')}")
    if skipped := sum(bound.outcome == "skip" for bound in results):
        parts.append(counted(skipped, "skipped case"))
    return parts


def summary_lines(results: Sequence[Bound]) -> list[str]:
    counts = Counter(bound.outcome for bound in results)
    totals = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in _COLOURS if counts[outcome])  # type: ignore[index]
    lines = ["", f"{counted(len(results), 'case')}: {totals}"]
    for field in _ALWAYS_SHOWN:
        if grown := sum(_has_grown(bound, field) for bound in results):
            lines.append(f"More {_FIGURES[field]} than the golden: {counted(grown, 'case')}")
    return [*lines, f"Not checked: {'; '.join(_unchecked(results))}"]


def as_json(results: Sequence[Bound]) -> dict[str, Any]:
    def figures(entry: Entry | None) -> dict[str, Any] | None:
        return {field: getattr(entry, field) for field in _FIGURES} if entry else None

    builds = [
        {
            "case": bound.name,
            "path": bound.path,
            "target": bound.target,
            "outcome": bound.outcome,
            "messages": [{"verdict": f.verdict, "message": f.message} for f in bound.findings],
            "kernel_hash": bound.kernel_hash,
            "toolchain": bound.toolchain,
            "golden_target": bound.golden_target,
            "same_machine_code": bound.is_same_code,
            "entries": {
                name: {**(figures(entry) or {}), "golden": figures(_golden_entry(bound, name))}
                for name, entry in bound.entries.items()
            },
        }
        for bound in results
    ]
    return {"builds": builds, "unchecked": _unchecked(results)}
