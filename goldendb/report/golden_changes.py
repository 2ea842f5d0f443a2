"""What `diff --goldens` prints, for the reviewer of a pull request."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click

from goldendb.compare.outputs import compare
from goldendb.goldens.changes import Approved, Change
from goldendb.model.dtypes import describe
from goldendb.model.outcome import Output
from goldendb.model.run import Run
from goldendb.model.tolerance import EXACT
from goldendb.report.differences import worst_errors
from goldendb.report.markdown import MOST_CHARACTERS, literal, markdown_table
from goldendb.report.text import counted, safe, shortened
from goldendb.triage.kinds import classify
from goldendb.triage.layers import conclusion, layers

_NOUNS = {"output": "golden", "speed": "speed baseline", "known-failure": "known failure"}
_ORDER = ("changed", "removed", "added", "renamed", "reapproved")
_CELL_LENGTH = 300


@dataclass(frozen=True)
class OutputChange:
    name: str
    moved: str  # how many elements, or why they cannot be compared
    worst: str = ""
    kind: str = ""


@dataclass(frozen=True)
class Entry:
    change: Change
    state: str  # one of _ORDER
    outputs: list[OutputChange]
    notes: list[str]


@dataclass(frozen=True)
class GoldenChanges:
    revision: str
    entries: list[Entry]
    damage: list[str]
    warnings: list[str]

    @property
    def summary(self) -> str:
        counts = Counter((entry.state, _NOUNS[entry.change.kind]) for entry in self.ordered)
        parts = [f"{counted(count, noun)} {state}" for (state, noun), count in counts.items()]
        parts += [f"{len(self.damage):,} could not be read"] * bool(self.damage)
        return (
            f"Since {self.revision}: {', '.join(parts)}."
            if parts
            else f"No golden has changed since {self.revision}."
        )

    @property
    def ordered(self) -> list[Entry]:
        return sorted(self.entries, key=lambda entry: _ORDER.index(entry.state))


def entry_of(change: Change) -> Entry:
    """Raises `Damaged`."""
    old, new = (side and side.run() for side in (change.old, change.new))
    outputs = list(_output_changes(old, new)) if old and new else []
    state = "changed" if outputs or (old and new and old.inputs_digest != new.inputs_digest) else "reapproved"
    notes = [f"{_NOUNS[change.kind]}"] * (change.kind != "output")
    if change.old and change.old.case != change.case:
        state = "changed" if state == "changed" else "renamed"
        notes.append(f"was {change.old.case}")
    if change.old and change.old.scope != change.scope:
        notes.append(f"replaces the golden of {change.old.scope} here")
    if change.new and change.new.scope != change.scope:
        notes.append(f"the golden of {change.new.scope} now applies")
    if not (change.new and change.new.scope == change.scope):
        state = "removed"
    elif not (change.old and (change.old.scope == change.scope or state == "changed")):
        state = "added"
    if old and new and state != "renamed":
        notes += _comparison(old, new, is_changed=bool(outputs))
    if change.new and new and state not in ("removed", "renamed"):
        notes += _approval(change.new, new)
    return Entry(change, state, outputs, notes)


def _output_changes(old: Run, new: Run) -> Iterator[OutputChange]:
    """Bit for bit, since a tolerance would let goldens drift unseen."""
    before, after = ({output.name: output for output in run.outputs or ()} for run in (old, new))
    for name in {**before, **after}:
        was, now = (_type(side.get(name)) for side in (before, after))
        if was != now:
            yield OutputChange(name, f"was {was}, and is {now}")
            continue
        unordered = bool(new.case and new.case.buffer(name).unordered)
        if difference := compare(before[name], after[name], EXACT, unordered):
            kind = classify(before[name], after[name], EXACT, unordered)
            moved = f"{difference.count:,} of {difference.total:,}"
            yield OutputChange(name, moved, worst_errors(difference), kind.phrase if kind else "")


def _type(output: Output | None) -> str:
    return describe(output.dtype, output.shape) if output else "absent"


def _comparison(old: Run, new: Run, is_changed: bool) -> Iterator[str]:
    yield from ["the same outputs"] * (not is_changed)
    yield conclusion(layers(old, new))
    if old.case and new.case:
        before = {buffer.name: buffer.tolerance for buffer in old.case.buffers}
        for buffer in new.case.buffers:
            if before.get(buffer.name, buffer.tolerance) != buffer.tolerance:
                yield f"the tolerance of {buffer.name} went from {before[buffer.name]} to {buffer.tolerance}"
    if new.speed and new.speed.ratio and new.speed.verdict in ("slower", "faster"):
        yield f"it was {new.speed.verdict} than its baseline, taking {new.speed.ratio:.3g} times as long"


def _approval(approved: Approved, run: Run) -> Iterator[str]:
    entry = approved.entry
    if run.failed_checks and entry.kind != "known-failure":
        yield f"approved although it failed a check: {run.failed_checks[0].message.splitlines()[0]}"
    yield f"by {entry.who}" + f": {entry.why}" * bool(entry.why)


def change_lines(found: GoldenChanges) -> Iterator[str]:
    for entry in found.ordered:
        change = entry.change
        yield f"{entry.state:<10}  {safe(change.case)}  {click.style(safe(change.scope), dim=True)}"
        details = [
            f"{o.name}: {o.moved} elements moved; worst error {o.worst}; {o.kind}"
            if o.worst
            else f"{o.name} {o.moved}"
            for o in entry.outputs
        ]
        yield from (" " * 12 + " ".join(safe(line).split()) for line in (*details, *entry.notes))
    yield from (f"error: {safe(damage)}" for damage in found.damage)
    yield from (f"warning: {safe(warning)}" for warning in found.warnings)
    yield safe(found.summary)


def change_markdown(found: GoldenChanges) -> str:
    """Rows that a comment on GitHub has no room for are counted."""
    head = ["### goldendb: changes to the goldens", "", literal(found.summary)]
    for problem in (*found.warnings, *found.damage[:10]):
        head += ["", f"**Warning:** {literal(shortened(problem, _CELL_LENGTH))}"]
    rows = [
        (
            e.state,
            e.change.case,
            e.change.scope,
            o.name,
            o.moved,
            o.worst,
            "; ".join(filter(None, [o.kind, *e.notes])),
        )
        for e in found.ordered
        for o in e.outputs or [OutputChange("", "")]
    ]
    header = ("change", "case", "target", "output", "elements moved", "worst error", "notes")
    table = markdown_table(header, ([shortened(cell, _CELL_LENGTH) for cell in row] for row in rows))
    shown = _fitting(table, MOST_CHARACTERS - sum(map(len, head)) - 1000)
    rest = ["", f"And {counted(len(table) - len(shown), 'more row')}."] * (shown != table)
    return "\n".join([*head, *(["", *shown] if rows else []), *rest]) + "\n"


def _fitting(lines: Sequence[str], room: int) -> list[str]:
    return [line for line in lines if (room := room - len(line) - 1) >= 0]
