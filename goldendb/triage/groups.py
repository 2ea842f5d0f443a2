"""Groups the runs of a batch by cause and kind, worst first."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from goldendb.goldens import Goldens
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.hints import command
from goldendb.model.run import Run
from goldendb.model.text import listed
from goldendb.triage.diagnosis import Diagnosis, Symptom, diagnose
from goldendb.triage.kinds import KINDS
from goldendb.triage.layers import COMPILED, Layer, causes, conclusion
from goldendb.triage.status import Status, batch_status

_HARMFUL = ("error", "crash", "timeout", "fail", "flaky", "diff")
_VERDICTS = (*_HARMFUL, "stale", "slower", "xpass", "new")
# The kinds of runs that have no two buffers to compare.
_OTHER_KINDS = {
    "memory": "has a race, a bad access or unwritten outputs",
    "compiler-crashed": "the compiler crashed",
    "compiler-hung": "the compiler hung",
    "compiler-invalid": "the compiler wrote invalid SPIR-V",
    "compiler-refused": "the compiler newly refuses it",
    "error": "cannot be read, compiled or bound",
    "crash": "the kernel faulted",
    "timeout": "runs too long",
    "unmet": "does not meet its expectation",
    "unknown": "its outputs cannot be compared",
    "stale": "not comparable with its golden",
    "slower": "got slower",
    "xpass": "a known failure no longer fails",
    "new": "no golden yet",
}
_PHRASES = _OTHER_KINDS | KINDS
_SEVERITY = ["memory", *KINDS, *_OTHER_KINDS]
_GENERALLY = {
    "source": "the same edit in several files",
    "inputs": "inputs changed",
    "launch": "launch changed",
}
_PARTICULARS = re.compile(r"\S*[/\\]\S*|\S+\.\w+[:(]\S*|\b0x[0-9a-f]+|\d[\d,.]*")


@dataclass(frozen=True)
class Member:
    diagnosis: Diagnosis
    decision: str  # approved, rejected, or empty while it waits
    obstacle: str  # why it can be decided only by its id, if so

    @property
    def run(self) -> Run:
        return self.diagnosis.run

    @property
    def symptom(self) -> Symptom | None:
        """The one that gave the verdict."""
        is_about_values = self.run.verdict in ("flaky", "diff", "fail") and not self.run.fails_memory_check
        return next(iter(self.diagnosis.symptoms), None) if is_about_values else None

    @property
    def kind(self) -> str:
        if self.symptom:
            return self.symptom.kind.name
        label = self.run.label
        if fault := self.diagnosis.compiler_fault:
            return f"compiler-{fault}"
        if label == "fail":
            return "memory" if self.run.fails_memory_check else "unmet"
        if label == "error" and self.run.gave_outputs:
            return "unknown"
        return label if label in _OTHER_KINDS else "unknown"

    @property
    def accuracy(self) -> str:
        """Whether the output that gave the verdict is `nearer` to its reference, `further` or `as near`."""
        return self.symptom.accuracy.trend if self.symptom and self.symptom.accuracy else ""

    @property
    def detail(self) -> str:
        if self.symptom:
            return f"{self.symptom.pair.actual.name}: {self.symptom.kind.phrase}"
        return self.diagnosis.unreadable or _headline(self.run.why)


@dataclass(frozen=True)
class Group:
    number: int
    verdict: str
    kind: str
    cause: str
    members: list[Member]
    worse: tuple[int, ...] = ()  # of one that looks harmless: the groups in which its cause is not

    @property
    def phrase(self) -> str:
        """Of its kind: the members' own, where they agree."""
        phrases = {
            member.symptom.kind.phrase
            for member in self.members
            if member.symptom and member.kind == self.kind
        }
        unsure = sum(member.kind != self.kind for member in self.members)
        doubt = f" ({unsure:,} too small to tell)" * bool(unsure)
        return (phrases.pop() if len(phrases) == 1 else _PHRASES[self.kind]) + doubt

    @property
    def change(self) -> Hashable:
        """Equal for groups that one change broke in different ways. A group with no known change stands alone."""
        return _cause_key(self.members[0]) if _blamed(self.members[0]) else self.number

    @property
    def warning(self) -> str:
        if not self.worse:
            return ""
        others = f"group{'s' * (len(self.worse) > 1)} {listed(list(map(str, self.worse)))}"
        return f"the same change came with worse results in {others}. Look there first"

    @property
    def waiting(self) -> list[Member]:
        return [member for member in self.members if not member.decision]


@dataclass(frozen=True)
class Triage:
    status: Status
    groups: list[Group]

    def group(self, number: int) -> Group:
        if not 1 <= number <= len(self.groups):
            raise UsageError(
                f"there is no group {number}: the batch has {len(self.groups)}. See: {command('triage')}"
            )
        return self.groups[number - 1]


def triage(goldens: Goldens, batch_id: str | None = None) -> Triage:
    """Runs that have been decided keep their places, so that approving one group renumbers no other."""
    status = batch_status(goldens, batch_id)
    by_cause: dict[Hashable, list[Member]] = defaultdict(list)
    for run in (run for run in status.runs if run.needs_attention):
        member = Member(_diagnosis(goldens, run), status.decision(run), status.obstacles.get(run.id, ""))
        by_cause[run.label, _cause_key(member)].append(member)
    found = [(kind, some) for members in by_cause.values() for kind, some in _by_kind(members).items()]
    found.sort(key=lambda g: (_VERDICTS.index(g[1][0].run.label), _SEVERITY.index(g[0]), -len(g[1])))
    groups: list[Group] = []
    harmful: dict[Hashable, list[int]] = defaultdict(list)  # by each change that is blamed
    for number, (_, members) in enumerate(found, 1):
        if not _looks_harmless(members[0]) and members[0].run.label in _HARMFUL:
            for change in _changes(members[0]):
                harmful[change].append(number)
    for number, (kind, members) in enumerate(found, 1):
        changes = _changes(members[0]) if _looks_harmless(members[0]) else ()
        worse = tuple(sorted({other for change in changes for other in harmful[change]}))
        groups.append(Group(number, members[0].run.label, kind, _cause(members), members, worse))
    return Triage(status, groups)


def _looks_harmless(member: Member) -> bool:
    return bool(member.symptom and member.symptom.kind.is_benign)


def _changes(member: Member) -> list[Hashable]:
    """Each edit counts by itself, since two kernels may share only one of theirs."""
    return [
        (layer.name, change)
        for layer in _blamed(member)
        for change in (layer.cause if isinstance(layer.cause, frozenset) else [layer.cause])
    ]


def _diagnosis(goldens: Goldens, run: Run) -> Diagnosis:
    try:
        return Diagnosis(run, None, None, [], []) if run.verdict == "new" else diagnose(goldens, run.id)
    except Damaged as damage:
        return Diagnosis(run, None, None, [], [], str(damage))


def _blamed(member: Member) -> list[Layer]:
    found = [] if member.diagnosis.acquittal else causes(member.diagnosis.layers)
    if member.run.build and member.run.build.failure:  # no input, launch or device has reached the compiler
        return [layer for layer in found if layer.name in COMPILED]
    if member.run.verdict == "stale":  # the inputs forbid a comparison, and an edit must not hide behind them
        return [layer for layer in found if layer.name in ("source", "inputs")] or found
    return found


def _cause_key(member: Member) -> Hashable:
    if blamed := _blamed(member):
        return tuple((layer.name, layer.cause) for layer in blamed)
    if member.diagnosis.acquittal:
        return member.diagnosis.acquittal
    if member.diagnosis.compiler_fault and member.run.build:
        return member.run.build.toolchain
    is_message = member.run.verdict in ("error", "crash")
    of_source = [(layer.state == "unknown", layer.other_edits) for layer in member.diagnosis.layers[:1]]
    return *of_source, _PARTICULARS.sub("", member.detail) if is_message else ""


def _by_kind(members: list[Member]) -> dict[str, list[Member]]:
    """A buffer too small to show a pattern joins the commonest that it fits, among those of its cause."""
    found: dict[str, list[Member]] = defaultdict(list)
    clear = [m.kind for m in members if not (m.symptom and m.symptom.kind.might_be)]
    counts = {kind: clear.count(kind) for kind in set(clear)}
    for member in sorted(members, key=lambda m: bool(m.symptom and m.symptom.kind.might_be)):
        fits = [member.kind, *sorted(member.symptom.kind.might_be if member.symptom else ())]
        found[max(fits, key=lambda kind: counts.get(kind, 0))].append(member)
    return found


def _cause(members: Sequence[Member]) -> str:
    phrases = []
    for alike in zip(*map(_blamed, members), strict=True):
        spellings = list(dict.fromkeys(layer.phrase for layer in alike))
        phrases.append(
            spellings[0] if len(spellings) == 1 else _GENERALLY.get(alike[0].name, listed(spellings, 2))
        )
    if phrases:
        return "; ".join(phrases)
    first = members[0]
    if first.diagnosis.acquittal:
        return first.diagnosis.acquittal
    if first.diagnosis.compiler_fault and first.run.build:
        return first.run.build.toolchain
    if first.run.verdict in ("error", "crash"):
        return textwrap.shorten(first.detail, 200, placeholder="...")
    return conclusion(first.diagnosis.layers) if first.diagnosis.layers else "no earlier good run"


def _headline(reason: str) -> str:
    """Of a compiler's many lines, the first error."""
    lines = reason.splitlines() or [""]
    if lines[0].startswith("the compiler crashed"):
        return lines[0]
    return next((line for line in lines if re.search(r"\berror\b|^ERROR", line)), lines[0]).strip()
