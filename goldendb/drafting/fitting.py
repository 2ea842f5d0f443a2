"""Tries a function's guesses until one runs, passes every check, and has outputs that are worth comparing."""

import itertools
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from goldendb.drafting.arguments import USUAL, Contents, kinds_of
from goldendb.drafting.attempts import Attempt, Grade
from goldendb.drafting.draft import Draft
from goldendb.drafting.guesses import Guess, Guesser
from goldendb.drafting.reach import Arrays, Failed, Reach, measure
from goldendb.drafting.source import first_error
from goldendb.formats import native
from goldendb.formats.overrides import overridden
from goldendb.model.build import Build
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CallFailed, CaseError, DeviceUnavailable, KernelFault, Unsupported
from goldendb.pool.processes import WorkerLost
from goldendb.pool.steps import Steps, drive
from goldendb.project import Project
from goldendb.runner.evaluation import Evaluator
from goldendb.worker import tasks

T = TypeVar("T")

_MOST_GUESSES, _MOST_ODD, _MOST_CHECKS, _MOST_HANGS, _MOST_CORRECTIONS = 16, 3, 9, 2, 4
_SLOW_SECONDS, _MOST_SECONDS = 3, 30  # of one launch, and of all such before it tries small sizes or stops
_SMALL = ("little", "equal")
_CLEAN = ("new", "pass", "skip")


@dataclass(frozen=True)
class Drafted:
    path: Path
    text: str
    verdict: str  # of its run, as in "it runs on cpu"
    notes: Sequence[str]
    compiles: bool = True
    is_broken: bool = False
    is_written: bool = True


class _NotBuilt(Exception):
    pass


class _TooSlow(Unsupported):
    pass


@dataclass
class Fitter:
    evaluator: Evaluator
    project: Project
    path: Path  # of the case file
    devices: Sequence[DeviceInfo]  # the first that can run it corrects the draft, and the last is the user's
    _hangs: int = 0
    _seconds: float = 0

    def fit(self, guesser: Guesser) -> Drafted:
        groups = guesser.groups()
        first, reason, compiles = next(groups, None), "", False
        if not first:
            raise CaseError(
                f"init found no valid launch configuration for {self.path.name}. Write that case file by hand"
            )
        for device in () if guesser.problem else self.devices:
            self._seconds = 0
            try:
                best = self._best(itertools.chain([first], groups), device)
            except (Unsupported, DeviceUnavailable, _NotBuilt) as error:
                compiles = compiles or not isinstance(error, _NotBuilt)
                reason, groups = first_error(error), itertools.islice(guesser.groups(), 1, None)
                continue
            if device != self.devices[-1] and best.grade < Grade.EMPTY:
                best.run = None
                self._check(best, self.devices[-1])
            return self._drafted(best)
        guess = next((guess for guess in first if guess.kind == "square"), first[0])
        Attempt(guess, draft := guess.draft()).oversize()
        if not draft.has_outputs:
            draft.notes.append(
                "Add an output yourself: init found no buffer or variable that it can compare."
            )
        cause = guesser.problem or reason
        draft.notes.append(
            f"This draft has not run, so its sizes are guesses and its buffers are oversized. Reason: {cause}"
        )
        return Drafted(self.path, draft.text, "it has not run", draft.notes, compiles, not compiles)

    def _best(self, groups: Iterable[list[Guess]], device: DeviceInfo) -> Attempt:
        attempts: list[Attempt] = []
        unbuilt: list[tuple[object, _NotBuilt]] = []
        for group in groups:
            if group[0].subject.template in (template for template, _ in unbuilt):
                continue
            try:
                self._try(group[: 6 if attempts else 10], device, attempts)
            except _NotBuilt as error:
                unbuilt.append((group[0].subject.template, error))
            except _TooSlow:
                if not any(attempt.grade < Grade.BROKEN for attempt in attempts):
                    raise
                for attempt in attempts:  # one that is odd has not been checked yet
                    if attempt.grade == Grade.ODD:
                        self._check(attempt, device)
                break
            if any(attempt.grade <= Grade.ODD for attempt in attempts) or self._is_spent(attempts):
                break
        if not attempts:
            raise unbuilt[0][1]
        best, first = min(attempts, key=lambda attempt: attempt.grade), attempts[0]
        if best.guess.params != first.guess.params and best.guess.origin == first.guess.origin:
            sizes = ", ".join(f"{name} = {value}" for name, value in first.guess.params.items())
            best.draft.notes.append(
                f"The first sizes tried ({sizes}) did not work: {first.problem.rstrip('.')}. "
                "If the kernel should support those sizes, it has a bug."
            )
        elif best.guess.origin != first.guess.origin:
            best.draft.notes.append(
                f"The launch configuration in the source did not work: {first.problem.rstrip('.')}."
            )
        return best

    def _try(self, guesses: Sequence[Guess], device: DeviceInfo, attempts: list[Attempt]) -> None:
        """An odd one is checked, which is slow, only once a few more guesses have been no better."""
        earlier = len(attempts)
        for guess in guesses:
            try:
                attempts.append(self._with_best_contents(guess, device, attempts))
            except _TooSlow:
                if guess.kind in _SMALL or not (small := [g for g in guesses if g.kind in _SMALL]):
                    raise
                self._seconds = 0
                self._try(small, device, attempts)
                return
            if attempts[-1].grade == Grade.GOOD:
                return
            odd = [attempt for attempt in attempts if attempt.grade == Grade.ODD]
            failed = sum(attempt.grade == Grade.FAILS for attempt in attempts[earlier:])
            is_last = guess is guesses[-1] or self._is_spent(attempts) or failed > _MOST_CHECKS // 2
            if (is_last or len(odd) >= _MOST_ODD) and any(
                self._check(a, device).grade == Grade.ODD for a in odd
            ):
                return
            if is_last:
                return

    def _is_spent(self, attempts: Sequence[Attempt]) -> bool:
        checks = sum(attempt.grade == Grade.FAILS for attempt in attempts)
        return len(attempts) >= _MOST_GUESSES or checks >= _MOST_CHECKS or self._hangs >= _MOST_HANGS

    def _with_best_contents(self, guess: Guess, device: DeviceInfo, earlier: Sequence[Attempt]) -> Attempt:
        """It tries other contents too, where those may be the trouble."""
        floats = USUAL
        found = [self._attempt(guess, guess.draft(), device)]
        if found[0].has_nans or (found[0].grade == Grade.EMPTY and not earlier):
            found.insert(0, self._attempt(guess, guess.draft(floats := Contents(is_positive=True)), device))
        if all(attempt.is_dull for attempt in found) and len(earlier) < 2:
            found.append(self._attempt(guess, guess.draft(Contents(is_wide=True)), device))
        has_indices = any(
            "f" not in kinds_of(memory.element) and "access" not in memory.table
            for memory in found[0].draft.memory.values()
        )
        if min(attempt.grade for attempt in found) > Grade.ODD and has_indices and len(earlier) < 4:
            found.append(self._attempt(guess, guess.draft(replace(floats, is_counting=True)), device))
        has_counters = any(
            "f" not in kinds_of(memory.element) and not memory.is_const
            for memory in found[0].draft.memory.values()
        )
        if min(attempt.grade for attempt in found) > Grade.ODD and has_counters and len(earlier) < 4:
            found.append(self._attempt(guess, guess.draft(replace(floats, is_cleared=True)), device))
        return min(found, key=lambda attempt: (attempt.grade, attempt.has_nans, attempt.is_dull))

    def _attempt(self, guess: Guess, draft: Draft, device: DeviceInfo) -> Attempt:
        attempt, hangs = Attempt(guess, draft), self._hangs
        for room in attempt.rooms:
            attempt.oversize(room)
            try:
                attempt.shape(self._measured(attempt, device))
                return self._check(attempt, device) if attempt.grade == Grade.GOOD else attempt
            except Failed as failure:
                attempt.problem = str(failure) or "the kernel writes far outside its buffers"
                if self._hangs > hangs or "assert" in attempt.problem.lower():
                    break
        attempt.oversize()
        return attempt

    def _measured(self, attempt: Attempt, device: DeviceInfo) -> dict[str, Reach]:
        draft, rooms, lengths = attempt.draft, attempt.lengths, attempt.guess.lengths
        try:
            # It is still built, since a header that does not compile alone may lack the variables that it writes.
            case = self._case(draft if draft.has_outputs else draft.with_output(), device)
            built = _finish(self.evaluator.builder.build(case.kernel, device.target, 0, self.evaluator.tree))
        except (CaseError, WorkerLost) as error:
            raise _NotBuilt(error) from None
        if not draft.has_outputs:
            return dict.fromkeys(draft.memory, Reach())
        launch = partial(self._launch, built.build, device)
        reach = measure(case, launch, {name: lengths.up_to(room) for name, room in rooms.items()})
        for name, seen in reach.items():
            if name in rooms and max(seen.read, seen.written) >= rooms[name]:
                raise Failed(f"the kernel reaches the end of {name} at every length tried")
        return reach

    def _launch(self, build: Build, device: DeviceInfo, case: Case) -> Arrays:
        evaluator, start = self.evaluator, time.monotonic()
        if self._seconds > _MOST_SECONDS:
            raise _TooSlow(f"its launches on {device.backend} are too slow to measure its buffers")
        try:
            if case.kernel.is_called_apart(device.backend):
                run = _finish(replace(evaluator, sanitize="off").evaluate(case, device, build))
                if (outputs := run.outputs) is None:
                    raise Failed(first_error(run.reason))
            else:
                bare = structs.replace(case, kernel=structs.replace(case.kernel, files={}))
                pool = evaluator.machine.pool(device.backend)
                outputs = pool.submit(
                    tasks.execute_once, bare, build, device.backend, evaluator.timeout
                ).result()
        except (KernelFault, CallFailed, WorkerLost, CaseError) as failure:
            self._hangs += isinstance(failure, WorkerLost) and failure.timed_out
            raise Failed(first_error(failure)) from None
        finally:
            if (seconds := time.monotonic() - start) > _SLOW_SECONDS:
                self._seconds += seconds
        if outputs is None:
            raise Failed
        return {output.name: output.array.reshape(-1) for output in outputs}

    def _check(self, attempt: Attempt, device: DeviceInfo) -> Attempt:
        """Runs it as `goldendb run` would, once more after each correction."""
        for turn in () if attempt.run else range(_MOST_CORRECTIONS + 1):
            attempt.run = run = _finish(self.evaluator.evaluate(self._case(attempt.draft, device), device))
            if run.verdict in _CLEAN:
                break
            if turn == _MOST_CORRECTIONS or not attempt.correct(run, turn):
                attempt.grade, attempt.problem = Grade.FAILS, first_error(run.reason)
                break
        return attempt

    def _case(self, draft: Draft, device: DeviceInfo) -> Case:
        context = self.project.context(device)
        case = overridden(native.case_from(draft.text, self.path, context), context)
        if isinstance(case, Unrunnable):
            raise (Unsupported if case.verdict == "skip" else CaseError)(case.reason)
        return structs.replace(case, xfail=None)

    def _drafted(self, best: Attempt) -> Drafted:
        draft, run = best.draft, best.run
        if best.grade == Grade.EMPTY:
            draft.is_disabled = True
            key = "entry" if "entry" in draft.head else "call"
            draft.notes.append(
                f"This draft is disabled because it would check nothing: {best.problem}. "
                f"Fix its inputs, then remove the # before `{key}`."
            )
        elif best.grade > Grade.ODD:
            draft.notes.append(
                f"This draft fails, because of either unsuitable inputs or a bug in the kernel: {best.problem}"
            )
        if any("tolerance" in memory.table for memory in (draft.memory | draft.variables).values()):
            draft.notes.append(
                "The tolerances allow for atomic additions in any order. Tighten them if you can."
            )
        verdict = "it checks nothing" if draft.is_disabled else "it fails"
        if run and best.grade <= Grade.ODD:
            verdict = f"it {'skips' if run.verdict == 'skip' else 'runs'} on {run.device.backend}"
        return Drafted(self.path, draft.text, verdict, draft.notes, is_broken=best.grade > Grade.FAILS)


def _finish(job: Steps[T]) -> T:
    return next(result for result in drive([job], 1) if result is not None)
