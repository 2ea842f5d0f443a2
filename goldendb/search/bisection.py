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
    is_gradual: bool = False  # it shows the symptom against the oldest, but not against the one before it

    @property
    def is_certain(self) -> bool:
        return not (self.untested or self.is_gradual)


@dataclass
class _Search:
    """What is known of the suspects between two ends."""

    first: Probe
    last: Probe
    symptom: Symptom
    is_fix: bool
    sides: dict[str, tuple[Side, Probe]] = field(default_factory=dict)  # in the order of trying

    def keys(self, side: Side) -> list[str]:
        return [key for key, (found, _) in self.sides.items() if found == side]

    def is_like_last(self, probe: Probe) -> bool:
        """In every detail, and not only in kind. Times never agree so closely."""
        ours, theirs = ((run.outputs, run.reason) for run in (probe.run, self.last.run))
        return not self.symptom.finding or (ours[0] == theirs[0] and (self.is_fix or ours[1] == theirs[1]))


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
        found, new = self._search(_Search(first, last, symptom, is_fix))
        # Small changes may have crossed the limit before a large one came.
        start, later = new, found
        while later.is_gradual and start.key != last.key:
            if not symptom.is_shown_by((last := self._probe(last.key, start, symptom, 1 / 3)).run):
                break
            later, start = self._search(_Search(start, last, symptom, is_fix))
            if not later.is_gradual:
                later.notes.append(
                    f"Smaller changes before it also contribute, for example at {found.label}."
                )
                return later
        return found

    def _search(self, search: _Search) -> tuple[Culprit, Probe]:
        first, last, symptom, is_fix = search.first, search.last, search.symptom, search.is_fix
        search.sides |= {first.key: ("old", first), last.key: ("new", last)}
        new = self._lasting_change(search)
        if isinstance(commits := self.suspects, Commits) and self._is_inherited(search, commits, new.key):
            self.suspects = dataclasses.replace(commits, skips_older_branches=True)
            new = self._lasting_change(search)
        old, suspects = search.keys("old"), self.suspects
        candidates = suspects.between(old, new.key)
        doubts = [suspects.label(key) for key in search.keys("skip") if key in candidates]
        notes = [*self._notes, *self._remarks(search, new)]
        run, before = new.run, search.sides[suspects.before(new.key, old)][1]
        if before is not first or (is_fix and new is not last):
            run = self._probe(new.key, before, symptom, 1 / 6).run
        is_gradual = not (is_fix or doubts or symptom.is_shown_by(run))
        label = suspects.label(new.key)
        return Culprit(suspects.noun, symptom, is_fix, label, doubts, run, notes, is_gradual), new

    def _side(self, search: _Search, key: str) -> tuple[Side, Probe]:
        if key not in search.sides:
            probe = self._probe(key, None if search.is_fix else search.first, search.symptom, 1 / 3)
            shown = search.symptom.is_shown_by(probe.run)
            side: Side = "skip" if shown is None else "new" if shown != search.is_fix else "old"
            self.tell(side, self.suspects.label(key), probe.run)
            search.sides[key] = side, probe
        return search.sides[key]

    def _earliest(self, search: _Search, start: Sequence[str], is_wanted: Callable[[Probe], bool]) -> Probe:
        """The first after `start` that is on the new side, and wanted."""
        passed, new = list(start), search.last
        while True:
            keys, untested = (
                self.suspects.between([*search.keys("old"), *passed], new.key),
                search.keys("skip"),
            )
            if not (key := next((key for key in keys if key not in untested), None)):
                return new
            side, probe = self._side(search, key)
            if side == "new" and is_wanted(probe):
                new = probe
            elif side == "new":
                passed.append(key)

    def _lasting_change(self, search: _Search) -> Probe:
        """One that differs from the newest may have been taken back, which shows on the way to the newest's own."""
        while True:
            found = self._earliest(search, (), lambda _: True)
            if search.is_like_last(found):
                return found
            known = len(search.keys("old"))
            self._earliest(search, [found.key], search.is_like_last)
            if len(search.keys("old")) == known:
                return found

    def _is_inherited(self, search: _Search, commits: Commits, key: str) -> bool:
        """A branch that left before the good commit may differ from it just by being older."""
        parents = commits.parents(key)
        if any(search.sides[parent][0] != "new" for parent in parents if parent in search.sides):
            return False
        return not any(self._side(search, parent)[0] == "old" for parent in parents)

    def _remarks(self, search: _Search, new: Probe) -> Iterator[str]:
        noun, symptom, found, last = self.suspects.noun, search.symptom, new.run, search.last.run
        if isinstance(commits := self.suspects, Commits) and commits.hides_branch(new.key):
            yield "The cause may lie in the branch that it merges, which is too old to be compared."
        if symptom.finding and found.outputs is not None and last.outputs not in (None, found.outputs):
            yield f"A later {noun} changes the outputs again. To find it, bisect from this one."
        part, whole = symptom.speed_of(found), symptom.speed_of(last)
        if not symptom.finding and part and whole and part.high and whole.low and 1.1 * part.high < whole.low:
            yield f"A later {noun} makes it slower still. To find it, bisect from this one."
        if symptom.finding and symptom.finding.verdict == "flaky":
            yield f"An earlier {noun} may have passed by chance. To be more certain, raise --repeat."
        if (
            search.is_fix
            and (other := Symptom.of(last))
            and other.finding
            and other.finding.verdict != "diff"
        ):
            yield f"At the newest {noun}, the case {other}."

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
                self._notes.append(
                    f"Every commit was tested with the current {self.path}, because their own "
                    "versions differ. A change in that file cannot be found this way."
                )
                return self._ends()
        if not (first and last):
            raise UsageError(
                "the case can be tested at fewer than two of the "
                f"{self.suspects.noun}s, so there is nothing to compare"
            )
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
            raise UsageError(f"the case has different inputs at {newer}, so its outputs cannot be compared")
        doubts = "".join(f"\n{line}" for line in (*last.run.speed_lines, *self._notes))
        raise UsageError(f"nothing to bisect: the case is no worse at {newer} than at {older}{doubts}")

    def _probe(
        self, key: str, against: Probe | None, symptom: Symptom | None = None, part: float = 1
    ) -> Probe:
        """Runs the case and stores the run.

        With a `symptom`, only what can show that is timed, and a slowdown must reach `part` of it.
        """
        batch = replace(self.batch, id=new_id())
        times = against is not None and self.evaluator.timed and not (symptom and symptom.finding)
        times_compiler = (
            times and isinstance(self.suspects, Toolchains) and (not symptom or symptom.is_compile_time)
        )
        evaluator = dataclasses.replace(self.evaluator, batch=batch.id, timed=times)
        try:
            with self.suspects.version(key) as version:
                # An older commit may just lack the test's files, and is then lent today's.
                unreadable: Literal["error", "skip"] = "error" if against and version.commit else "skip"
                case = case_among(version.cases, self.path, self.variant, unreadable)
                if isinstance(case, Case):
                    threshold = case.slowdown_percent or evaluator.slowdown_percent or 0
                    # A small step on the way is not the one that is sought.
                    least = max(threshold, 100 * (symptom.ratio**part - 1)) if symptom else threshold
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


def _finished(job: Steps[Run]) -> Run:
    return next(run for run in drive([job], 1) if run)
