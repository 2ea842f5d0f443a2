"""What `diff --goldens` prints, for the reviewer of a pull request."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click

from goldendb.compare.outputs import compare
from goldendb.goldens.changes import Change
from goldendb.model.dtypes import describe
from goldendb.model.outcome import Output
from goldendb.model.run import Run
from goldendb.model.tolerance import EXACT
from goldendb.report.differences import worst_errors
from goldendb.report.markdown import MOST_CHARACTERS, literal, markdown_table
from goldendb.report.text import counted, duration, safe, shortened
from goldendb.triage.kinds import KINDS, Kind, classify
from goldendb.triage.layers import conclusion, layers

_NOUNS = {"output": "golden", "speed": "speed baseline", "known-failure": "known failure"}
_ORDER = ("changed", "removed", "added", "renamed", "reapproved")
_CELL_LENGTH = 300


@dataclass(frozen=True)
class OutputChange:
    name: str
    moved: str  # how many elements, or why they cannot be compared
    worst: str = ""
    kind: Kind | None = None

    @property
    def phrase(self) -> str:
        return self.kind.phrase if self.kind else ""


@dataclass(frozen=True)
class Entry:
    change: Change
    state: str  # one of _ORDER
    outputs: list[OutputChange]
    notes: list[str]
    is_loosened: bool = False  # by --force, a slowdown, or a change of what is compared

    @property
    def rank(self) -> tuple[bool, int, int]:
        """Worst first, since a table may have no room for the rest."""
        kinds = [list(KINDS).index(o.kind.name) if o.kind else 0 for o in self.outputs]
        return not self.is_loosened, _ORDER.index(self.state), min(kinds, default=0)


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
        return sorted(self.entries, key=lambda entry: entry.rank)


def entry_of(change: Change) -> Entry:
    """Raises `Damaged`."""
    old, new = (side and side.run() for side in (change.old, change.new))
    outputs = list(_output_changes(old, new)) if old and new else []
    speed = list(_speed_change(old, new)) if old and new and change.kind == "speed" else []
    is_changed = bool(outputs or speed or (old and new and old.inputs_digest != new.inputs_digest))
    state = "changed" if is_changed else _quiet_state(change)
    # The same approval under another name is no news, nor is that of a wider scope.
    is_moved = change.old and change.new and change.old.entry == change.new.entry
    approval = change.new.entry if change.new and change.new.scope == change.scope and not is_moved else None
    cautions = list(_loosenings(old, new)) if old and new else []
    if approval and new and new.failed_checks and change.kind != "known-failure":
        cautions.append(
            f"approved although it failed a check: {new.failed_checks[0].message.splitlines()[0]}"
        )
    notes = [*[_NOUNS[change.kind]] * (change.kind != "output"), *speed, *cautions, *_origins(change)]
    if old and new and not is_moved:
        notes += [*["the same outputs"] * (not outputs), conclusion(layers(old, new))]
        if new.speed and new.speed.ratio and new.speed.verdict == "faster":
            notes.append(f"it was faster than its baseline, taking {new.speed.ratio:.3g} times as long")
    if approval:
        notes.append(f"by {approval.who}" + f": {approval.why}" * bool(approval.why))
    return Entry(change, state, outputs, notes, bool(cautions))


def _quiet_state(change: Change) -> str:
    """Where no value has changed."""
    if not (change.new and change.new.scope == change.scope):
        return "removed"
    if not (change.old and (change.old.scope, change.old.entry.kind) == (change.scope, change.kind)):
        return "added"
    return "reapproved" if change.old.case == change.case else "renamed"


def _origins(change: Change) -> Iterator[str]:
    if change.old and change.old.case != change.case:
        yield f"was {change.old.case}"
    if change.old and change.old.scope != change.scope:
        yield f"replaces the golden of {change.old.scope} here"
    if change.new and change.new.scope != change.scope:
        yield f"the golden of {change.new.scope} now applies"


def _output_changes(old: Run, new: Run) -> Iterator[OutputChange]:
    """Bit for bit, since a tolerance would let goldens drift unseen."""
    before, after = ({output.name: output for output in run.outputs or ()} for run in (old, new))
    for name in {**before, **after}:
        was, now = (_type(side.get(name)) for side in (before, after))
        if was != now:
            yield OutputChange(name, f"was {was}, and is {now}")
            continue
        unordered = all(run.case and run.case.buffer(name).unordered for run in (old, new))
        if difference := compare(before[name], after[name], EXACT, unordered):
            kind = classify(before[name], after[name], EXACT, unordered)
            moved = f"{difference.count:,} of {difference.total:,}"
            yield OutputChange(name, moved, worst_errors(difference), kind)


def _type(output: Output | None) -> str:
    return describe(output.dtype, output.shape) if output else "absent"


def _speed_change(old: Run, new: Run) -> Iterator[str]:
    if old.id != new.id and (was := old.median_seconds()) and (now := new.median_seconds()):
        yield f"its median time went from {duration(was)} to {duration(now)}"


def _loosenings(old: Run, new: Run) -> Iterator[str]:
    """The ways in which the case may now let more pass."""
    before = {buffer.name: buffer for buffer in old.case.buffers} if old.case else {}
    for buffer in new.case.buffers if new.case else ():
        was = before.get(buffer.name, buffer)
        if was.tolerance != buffer.tolerance:
            yield f"the tolerance of {buffer.name} went from {was.tolerance} to {buffer.tolerance}"
        if buffer.unordered and not was.unordered:
            yield f"the order of {buffer.name} is no longer compared"
    if old.expectation != "none" and new.expectation == "none":
        yield "it no longer has an expectation"
    if old.id != new.id and new.speed and new.speed.ratio and new.speed.verdict == "slower":
        yield f"it was slower than its baseline, taking {new.speed.ratio:.3g} times as long"


def change_lines(found: GoldenChanges) -> Iterator[str]:
    for entry in found.ordered:
        change = entry.change
        yield f"{entry.state:<10}  {safe(change.case)}  {click.style(safe(change.scope), dim=True)}"
        details = [
            f"{o.name}: {o.moved} elements moved; worst error {o.worst}; {o.phrase}"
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
            *(
                shortened(cell, _CELL_LENGTH)
                for cell in (e.change.case, e.change.scope, o.name, o.moved, o.worst)
            ),
            "; ".join(shortened(note, _CELL_LENGTH) for note in (o.phrase, *e.notes) if note),
        )
        for e in found.ordered
        for o in e.outputs or [OutputChange("", "")]
    ]
    header = ("change", "case", "target", "output", "elements moved", "worst error", "notes")
    table = markdown_table(header, rows)
    shown = _fitting(table, MOST_CHARACTERS - sum(map(len, head)) - 1000)
    rest = [
        "",
        f"And {counted(len(table) - len(shown), 'more row')}, which the command lists without `--markdown`.",
    ] * (shown != table)
    return "\n".join([*head, *(["", *shown] if rows else []), *rest]) + "\n"


def _fitting(lines: Sequence[str], room: int) -> list[str]:
    return [line for line in lines if (room := room - len(line) - 1) >= 0]
