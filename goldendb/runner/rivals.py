"""Judges a run by another run of its case, made just now by another toolchain or from another commit."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from goldendb.goldens.baselines import RunBaseline, Standing
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.outcome import FAILS_WITH_BOTH, FIXED, NEWLY_FAILS, OTHER_CODE, Finding
from goldendb.model.run import Batch, Run
from goldendb.pool.steps import Steps
from goldendb.runner.compile_times import with_compile_speed
from goldendb.runner.evaluation import Evaluator
from goldendb.runner.judge import concluded
from goldendb.store.writer import save_runs


@dataclass(frozen=True)
class Rival:
    """One run as the baseline of another."""

    run: Run
    name: str  # of its toolchain or its commit
    toolchain: ToolchainSpec | None

    def judge(
        self, evaluator: Evaluator, case: Case | Unrunnable, device: DeviceInfo, times_compiler: bool
    ) -> Steps[Run]:
        old = self.run
        run = yield from dataclasses.replace(evaluator, baselines=self).evaluate(case, device)
        if run.verdict == "skip" or old.verdict == "skip":
            return run
        run = replace(run, golden=old.id)  # also where one gave no outputs, for `explain`
        if times_compiler and evaluator.slowdown_percent and run.is_built and old.is_built:
            specs = evaluator.toolchain, self.toolchain
            limits = evaluator.slowdown_percent, evaluator.timeout
            run = yield from with_compile_speed(evaluator.machine, (run, old), specs, *limits)
        return run

    def standing(self, run: Run) -> Steps[Standing]:
        yield from ()
        old, is_right = self.run, run.expectation == "met" and not run.failed_checks
        # A declared failure would excuse the difference, and so hide the fix.
        if old.outputs is not None and not (is_right and old.failed_checks and run.case and run.case.xfail):
            return Standing(baseline := RunBaseline.of(old), baseline)
        reason = old.findings[0].message.partition("\n")[0]
        message = f"nothing was compared: {self.name} gives {old.findings[0].verdict} ({reason})"
        return Standing(absence=Finding("new" if is_right else "error", "golden", message))

    def skipped(self, run: Run) -> Steps[Finding | None]:
        yield from ()
        # A test may well be for one of two kinds of compiler. Its conditions leave no case.
        if self.run.outputs is None or not run.case:
            return None
        message = f"nothing was compared: it runs with {self.name}, and is now skipped ({run.reason})"
        return Finding("error", "execution", message)

    def has_cases(self, path: str, device: DeviceInfo) -> bool:
        return False

    def copy_into_history(self, runs: Sequence[Run]) -> None:
        """Whoever made the run stores it."""


def case_among(
    cases: Sequence[Case | Unrunnable], path: str, variant: str, unreadable: Literal["error", "skip"] = "skip"
) -> Case | Unrunnable:
    """The same case in another reading of its file, or else why there is none. `unreadable` is for an error."""
    found = next((case for case in cases if case.variant == variant), None)
    if isinstance(found, Case):
        return found
    unread = found or next((c for c in cases if isinstance(c, Unrunnable) and not c.variant), None)
    verdict = unreadable if unread and unread.verdict == "error" else "skip"
    return Unrunnable(path, variant, verdict, unread.reason if unread else "it has no such case")


def standing_in(run: Run, name: str) -> Run:
    """A run that was compared with nothing has not passed."""
    return concluded(run, Finding("new", "golden", f"it is the baseline run for {name}, so it has no golden"))


@dataclass
class OldToolchain:
    """Runs each case with an older toolchain too, in place of asking for its golden."""

    evaluator: Evaluator  # with the new one
    spec: ToolchainSpec
    batch: Batch  # of the old runs
    read_again: Callable[[Case | Unrunnable, DeviceInfo], Case | Unrunnable]  # for the old one
    _unsaved: dict[str, Run] = field(default_factory=dict)  # by the id of the run that each was made for

    def evaluate(self, case: Case | Unrunnable, device: DeviceInfo) -> Steps[Run]:
        evaluator = self.evaluator
        for spec in filter(None, (evaluator.toolchain, self.spec)):
            if isinstance(case, Case) and (reason := spec.refusal(case.kernel.language, device.backend)):
                case = Unrunnable(case.path, case.variant, "skip", reason)
        if isinstance(case, Unrunnable):
            return (yield from evaluator.evaluate(case, device))
        earlier = dataclasses.replace(
            evaluator, batch=self.batch.id, toolchain=self.spec, timed=False, sanitize="off"
        )
        old = standing_in(
            (yield from earlier.evaluate(self.read_again(case, device), device)), str(self.spec)
        )
        if old.case and old.case.xfail is not None and not _has_failed(old):
            # It excuses nothing with the old compiler, so it must not hide what the new one breaks.
            case = replace(case, xfail=None)
        run = yield from Rival(old, "the old toolchain", self.spec).judge(evaluator, case, device, True)
        self._unsaved[run.id] = old
        return replace(run, findings=(*run.findings, *_changes(old, run)))

    def copy_into_history(self, runs: Sequence[Run]) -> None:
        if olds := [old for run in runs if (old := self._unsaved.pop(run.id, None))]:
            save_runs(self.evaluator.builder.store, self.batch, olds)


def _has_failed(run: Run) -> bool:
    return bool(run.failed_checks) or not run.gave_outputs


def _changes(old: Run, new: Run) -> list[Finding]:
    if "skip" in (old.verdict, new.verdict):
        return []
    changes = {(True, True): [FAILS_WITH_BOTH], (True, False): [FIXED], (False, True): [NEWLY_FAILS]}
    has_other_code = (
        len({run.build.machine_code for run in (old, new) if run.build and not run.build.failure}) > 1
    )
    return changes.get((_has_failed(old), _has_failed(new)), []) + [OTHER_CODE] * has_other_code
