"""Finds the first toolchain or commit at which a case behaves as it does at the last."""

import dataclasses
import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import UsageError
from goldendb.model.outcome import Finding
from goldendb.model.run import Batch, Run, Speed, new_id
from goldendb.pool.steps import Steps, drive
from goldendb.runner.evaluation import Evaluator
from goldendb.runner.rivals import Rival, case_among, standing_in
from goldendb.search.suspects import Commits, Suspects, Toolchains
from goldendb.store.writer import save_runs

Side = Literal["old", "new", "skip"]

_LIKE = 0.6  # how alike two compilers' words for one error are, at least


class Probe(NamedTuple):
    key: str
    rival: Rival

    @property
    def run(self) -> Run:
        return self.rival.run


@dataclass(frozen=True)
class Symptom:
    """What sets one end apart from the other: a finding, or else a slowdown."""

    finding: Finding | None = None
    is_compile_time: bool = False
    ratio: float = 1.0

    @staticmethod
    def of(run: Run) -> "Symptom | None":
        """A failed check goes before a difference, which may have begun with a harmless change."""
        failures = [f for f in run.findings if f.verdict in ("error", "crash", "timeout", "fail", "flaky")]
        found = [f for f in failures if f.check != "golden"] + [
            f for f in run.findings if f.verdict == "diff"
        ]
        if found:
            return Symptom(found[0])
        slower = run.slowdown
        return Symptom(None, slower is run.compile_speed, slower.ratio or 1) if slower else None

    def __str__(self) -> str:
        if not self.finding:
            return "compiles more slowly" if self.is_compile_time else "runs more slowly"
        phrases = {"diff": "gives other outputs", "error": "does not build", "fail": "fails a check"}
        phrases |= {"crash": "crashes", "timeout": "hangs", "flaky": "is flaky"}
        return phrases[self.finding.verdict]

    def speed_of(self, run: Run) -> Speed | None:
        return run.compile_speed if self.is_compile_time else run.speed

    def is_shown_by(self, run: Run) -> bool | None:
        """None where something else keeps the run from telling."""
        if not (wanted := self.finding):
            speed = self.speed_of(run)
            return speed.verdict == "slower" if speed and speed.verdict != "unsure" else None
        same = [f for f in run.findings if (f.verdict, f.check) == (wanted.verdict, wanted.check)]
        if wanted.verdict == "error":
            if same:
                return _is_like(same[0].message, wanted.message) or None
            return None if run.verdict == "skip" else False
        if same:
            return True
        is_stale = wanted.verdict == "diff" and any(f.verdict == "stale" for f in run.findings)
        return None if run.outputs is None or is_stale else False


def _is_like(message: str, other: str) -> bool:
    """Whether two errors are one, although lines have moved or the compiler has changed its layout."""

    def words(text: str) -> list[str]:
        lines = text.splitlines() or [""]
        line = next((line for line in lines if "error" in line or "crash" in line), lines[0])
        return re.findall(r"[^\W\d]\w+", re.split(r"\berror\b[^:]*:", line)[-1])

    def names(text: str) -> set[str]:
        line = next((line for line in text.splitlines() if "error" in line), "")
        return set(re.findall(r"""['"`](\w+)['"`]""", line))

    is_about_others = names(message) and names(other) and not names(message) & names(other)
    return (
        not is_about_others and difflib.SequenceMatcher(None, words(message), words(other)).ratio() >= _LIKE
    )


@dataclass(frozen=True)
class Culprit:
    noun: str
    symptom: Symptom
    is_fix: bool  # the symptom is that of the oldest, and ends here
    label: str  # of the first that is known to be like the newest
    untested: list[str]  # any of which may have been earlier
    run: Run  # compared with the nearest one before it
    notes: list[str]


@dataclass
class Bisection:
    evaluator: Evaluator
    batch: Batch
    device: DeviceInfo
    suspects: Suspects
    path: str
    variant: str
    tell: Callable[[Side, str, Run], None]
    _notes: list[str] = field(default_factory=list)

    def culprit(self) -> Culprit:
        first, last = self._ends()
        symptom, is_fix = self._symptom(first, last)
        self.tell("old", self.suspects.label(first.key), first.run)
        self.tell("new", self.suspects.label(last.key), last.run)
        old, new, untested = {first.key: first}, last, list[str]()
        while key := next((k for k in self.suspects.between(old, new.key) if k not in untested), None):
            probe = self._probe(key, None if is_fix else first, symptom)
            shown = symptom.is_shown_by(probe.run)
            side: Side = "skip" if shown is None else "new" if shown != is_fix else "old"
            self.tell(side, self.suspects.label(key), probe.run)
            if side == "skip":
                untested.append(key)
            elif side == "old":
                old[key] = probe
            else:
                new = probe
        self._note_later_changes(symptom, new.run, last.run)
        if (before := old[self.suspects.before(new.key, list(old))]) is not first:
            new = self._probe(new.key, before, symptom)
        doubts = [self.suspects.label(key) for key in untested if key in self.suspects.between(old, new.key)]
        label = self.suspects.label(new.key)
        return Culprit(self.suspects.noun, symptom, is_fix, label, doubts, new.run, self._notes)

    def _ends(self) -> tuple[Probe, Probe]:
        """The outermost two that can be tested. The newer is compared with the older."""
        oldest, newest = self.suspects.ends()
        first = next(self._testable(oldest, None), None)
        later = [key for key in newest if first and key not in oldest[: oldest.index(first.key) + 1]]
        last = next(self._testable(later, first), None)
        is_absent = not (first and last)
        if isinstance(commits := self.suspects, Commits) and not commits.lends_file:
            has_other_inputs = last and last.run.verdict == "stale" and self.path.endswith(".case.toml")
            if is_absent or has_other_inputs:
                self.suspects = dataclasses.replace(commits, lends_file=True)
                self._notes.append(f"Every commit was tested with today's {self.path}, as their own differ.")
                return self._ends()
        if not (first and last):
            raise UsageError(f"there are not two {self.suspects.noun}s at which the case can be tested")
        # A compiler that is too old for the case says nothing of what later ones make of it.
        while (
            isinstance(self.suspects, Toolchains)
            and first.run.outputs is None
            and self._has_own_fault(first, last)
        ):
            rest = oldest[oldest.index(first.key) + 1 : oldest.index(last.key)]
            if not (following := next(self._testable(rest, None), None)):
                break
            self.tell("skip", self.suspects.label(first.key), first.run)
            first, last = following, self._probe(last.key, following)
        return first, last

    def _has_own_fault(self, first: Probe, last: Probe) -> bool:
        found = Symptom.of(last.run)
        return found is not None and found.is_shown_by(first.run) is None

    def _testable(self, keys: Sequence[str], against: Probe | None) -> Iterator[Probe]:
        for key in keys:
            if (probe := self._probe(key, against)).run.verdict != "skip":
                yield probe
            elif not isinstance(self.suspects, Commits) or self.suspects.lends_file:
                self.tell("skip", self.suspects.label(key), probe.run)

    def _symptom(self, first: Probe, last: Probe) -> tuple[Symptom, bool]:
        older, newer = (self.suspects.label(probe.key) for probe in (first, last))
        before, after = Symptom.of(first.run), Symptom.of(last.run)
        if before and before.finding and before.finding.verdict == "flaky":
            raise UsageError(f"the case is flaky at {older}, so nothing can be compared with it")
        if before and before.is_shown_by(last.run) is False:
            return before, True
        if after and (not after.finding or after.is_shown_by(first.run) is False):
            return after, False
        differs = [finding for finding in last.run.findings if finding.verdict == "diff"]
        if differs:
            return Symptom(differs[0]), False
        if before:
            raise UsageError(
                f"the case {before} at {older} already: {first.run.reason}\nStart from an older one"
            )
        if last.run.verdict == "stale":
            raise UsageError(f"the case has other inputs at {newer}, so its outputs cannot be compared")
        doubts = "".join(f"\n{line}" for line in last.run.speed_lines)
        raise UsageError(f"nothing to bisect: the case is no worse at {newer} than at {older}{doubts}")

    def _probe(self, key: str, against: Probe | None, symptom: Symptom | None = None) -> Probe:
        """Runs the case and stores the run. With a `symptom`, only what can show that is timed."""
        batch = replace(self.batch, id=new_id())
        times = against is not None and self.evaluator.timed and not (symptom and symptom.finding)
        times_compiler = (
            times and isinstance(self.suspects, Toolchains) and (not symptom or symptom.is_compile_time)
        )
        evaluator = dataclasses.replace(self.evaluator, batch=batch.id, timed=times)
        try:
            with self.suspects.version(key) as version:
                case = case_among(version.cases, self.path, self.variant)
                if isinstance(case, Case):
                    threshold = case.slowdown_percent or evaluator.slowdown_percent or 0
                    # A small step on the way is not the one that is sought.
                    least = max(threshold, 100 * (symptom.ratio ** (1 / 3) - 1)) if symptom else threshold
                    case = replace(case, xfail=None, slowdown_percent=least)
                evaluator = dataclasses.replace(evaluator, tree=version.tree, toolchain=version.toolchain)
                if version.commit:
                    batch = replace(batch, git_commit=version.commit, git_branch=None, git_dirty=False)
                run = _finished(self._judged(evaluator, case, against, times_compiler))
        except UsageError as problem:
            run = _finished(
                evaluator.evaluate(Unrunnable(self.path, self.variant, "skip", str(problem)), self.device)
            )
        save_runs(evaluator.builder.store, batch, [run])
        return Probe(key, Rival(run, self.suspects.label(key), evaluator.toolchain))

    def _judged(
        self, evaluator: Evaluator, case: Case | Unrunnable, against: Probe | None, times_compiler: bool
    ) -> Steps[Run]:
        if against:
            return (yield from against.rival.judge(evaluator, case, self.device, times_compiler))
        return standing_in((yield from evaluator.evaluate(case, self.device)), f"a {self.suspects.noun}")

    def _note_later_changes(self, symptom: Symptom, found: Run, last: Run) -> None:
        noun = self.suspects.noun
        if symptom.finding and found.outputs is not None and last.outputs not in (None, found.outputs):
            self._notes.append(f"A later {noun} changes the outputs again. To find it, bisect from this one.")
        part, whole = symptom.speed_of(found), symptom.speed_of(last)
        if not symptom.finding and part and whole and part.high and whole.low and 1.1 * part.high < whole.low:
            self._notes.append(f"A later {noun} makes it slower still. To find it, bisect from this one.")


def _finished(job: Steps[Run]) -> Run:
    return next(run for run in drive([job], 1) if run)
