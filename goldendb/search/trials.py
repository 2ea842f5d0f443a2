"""Tries one input on both sides, and says what came of it."""

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from goldendb.model.case import Case
from goldendb.model.dtypes import describe, is_float, leaves
from goldendb.model.errors import CaseError
from goldendb.model.expectations import Reference
from goldendb.model.outcome import Finding
from goldendb.model.run import Run
from goldendb.model.tolerance import Tolerance
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps
from goldendb.search.contents import Pattern
from goldendb.search.noise import Change, Comparison, Mismatch, Probe, changed
from goldendb.search.sides import Input, Old, Outputs, Side, outputs_of, reference_of, reference_outputs
from goldendb.triage.diagnosis import Pair, symptom_of
from goldendb.triage.rounding import typical_size

Patterns = tuple[Pattern, ...]

_GPU_WIDTH = 8
_PATIENCE = 3  # a launch that times out gets this many times as long before it counts


class Dropped(NamedTuple):
    """The input is outside the kernel's contract, or cannot run here."""

    reason: str


@dataclass(frozen=True)
class Failure:
    finding: Finding
    case: Case  # today's, as it ran
    expected: Outputs
    tolerances: dict[str, Tolerance]


@dataclass
class Trials:
    machine: Machine
    new: Side
    old: Old | None
    timeout: float | None = None
    warnings: list[str] = field(default_factory=list)  # the sanitizer's first, of each input that has any
    _own_sizes: dict[str, float] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """Enough inputs at a time to keep the workers busy. Those behind one that hangs or faults are a waste."""
        return 2 * self.machine.jobs if self.new.device.backend == "cpu" else _GPU_WIDTH

    def calibrate(self, run: Run) -> None:
        """From today's run on the case's own input."""
        for output in run.outputs or ():
            floats = (leaf.reshape(-1) for _, leaf in leaves(output.array) if is_float(leaf.dtype))
            self._own_sizes[output.name] = max(map(typical_size, floats), default=0.0)

    def attempt(self, given: Input, patterns: Patterns) -> Steps[Failure | Dropped | None]:
        """The old side goes first, so that an input that it faults on costs one worker and not two."""
        if not (old := self.old):
            return (yield from self._judge(given, patterns, (yield from self._run_new(given)), None))
        try:
            then = old.case_for(given)
        except CaseError as error:
            return Dropped(f"{old.name} cannot take it: {error}")
        if isinstance(expected := (yield from old.outputs(then, self.timeout)), str):
            return Dropped(f"{old.name} {expected}")
        run = yield from self._run_new(given)
        if self._agrees(run, patterns, expected):
            return None
        # Only now does it matter whether the input is within the contract, which takes every check to tell.
        if isinstance(before := (yield from self.check_old(given, patterns)), Dropped):
            return before
        return (yield from self._judge(given, patterns, run, before))

    def on_own_input(self, given: Input) -> Steps[Failure | str | None]:
        """For the case's own input, once `attempt` has put any difference down to rounding.

        Its values are ordinary, so a bias shows there that is smaller than the noise allowed on other inputs.
        Gives a note for any other difference.
        """
        if not (old := self.old) or isinstance(
            before := (yield from old.outputs(old.case_for(given), None)), str
        ):
            return None
        run, note = (yield from self.new.run(given.case, None)), None
        for name, actual in outputs_of(run).items():
            assert run.case
            buffer = run.case.buffer(name)
            pair = Pair("golden", before[name], actual, buffer.tolerance, buffer.unordered)
            if symptom := symptom_of(run.case, pair):
                note = f"on the case's own input, {name} differs from {old.name}: {symptom.kind.phrase}"
                if symptom.kind.name in ("bias", "factor", "offset"):
                    return Failure(
                        Finding("diff", "golden", note),
                        run.case,
                        {name: before[name]},
                        {name: buffer.tolerance},
                    )
        return note

    def check_old(self, given: Input, patterns: Patterns) -> Steps[Run | Dropped]:
        old = self.old
        assert old
        before = yield from old.run(old.case_for(given), self.timeout, sanitized=True)
        # Two launches that differ by rounding, as atomics do at any scale, are sound.
        if _failed_check(before) or (
            before.verdict == "flaky" and self._repeats(patterns, before).plain_mismatch("")
        ):
            return Dropped(f"{old.name} gives {before.verdict}: {before.reason}")
        return before

    def _run_new(self, given: Input) -> Steps[Run]:
        run = yield from self.new.run(given.case, self.timeout, sanitized=True)
        warnings = (f.message for f in run.findings if (f.verdict, f.check) == ("warning", "sanitizer"))
        self.warnings += islice(warnings, 1)
        return run

    def _agrees(self, run: Run, patterns: Patterns, expected: Outputs) -> bool:
        actual = outputs_of(run)
        if _failed_check(run) or run.verdict == "flaky" or _types(expected) != _types(actual):
            return False
        return not self._comparison(run, patterns, expected, actual).plain_mismatch("")

    def _judge(
        self, given: Input, patterns: Patterns, run: Run, before: Run | None
    ) -> Steps[Failure | Dropped | None]:
        if run.verdict == "timeout" and self.timeout:
            run = yield from self.new.run(given.case, _PATIENCE * self.timeout, sanitized=True)
        if run.verdict == "skip" or (run.verdict == "error" and not before) or not run.case:
            return Dropped(f"today's build gives {run.verdict}: {run.reason}")
        if failed := _failed_check(run):
            reference = None if before else reference_of(given.case)
            if reference and (yield from reference_outputs(self.machine, given.case, {})) is None:
                return _refused_by(reference)
            return self._failure(failed, run, before)
        if run.verdict == "flaky" and (yield from self._repeats_differ(given, patterns, run)):
            return self._failure(run.failed_checks[0], run, before)
        if before:
            return (yield from self._against_old(given, patterns, run, before))
        if reference_of(given.case):
            return (yield from self._against_reference(given, patterns, run))
        return None

    def _repeats(self, patterns: Patterns, run: Run) -> Comparison:
        return self._comparison(run, patterns, outputs_of(run), {o.name: o for o in run.repeat_outputs or ()})

    def _repeats_differ(self, given: Input, patterns: Patterns, run: Run) -> Steps[bool]:
        """A race moves under a nudge too, so where there is an old side, only that one's noise excuses."""
        probe = self._probe(self.old or self.new, given)
        return bool((yield from self._repeats(patterns, run).mismatch("", probe, probe)))

    def _comparison(self, run: Run, patterns: Patterns, expected: Outputs, actual: Outputs) -> Comparison:
        assert run.case
        tolerances = {buffer.name: buffer.tolerance for buffer in run.case.buffers}
        return Comparison(run.case, patterns, expected, actual, tolerances, self._own_sizes)

    def _probe(self, side: Side, given: Input) -> Probe:
        def probe(change: Change) -> Steps[Outputs | None]:
            outputs = yield from side.outputs(changed(side.case_for(given), change), self.timeout)
            return None if isinstance(outputs, str) else outputs

        return probe

    def _against_old(
        self, given: Input, patterns: Patterns, run: Run, before: Run
    ) -> Steps[Failure | Dropped | None]:
        assert self.old
        expected, actual = outputs_of(before), outputs_of(run)
        if (then := _types(expected)) != (now := _types(actual)):
            message = f"its outputs are {now}, but {self.old.name} gives {then}"
            return self._failure(Finding("diff", "golden", message), run, before)
        comparison = self._comparison(run, patterns, expected, actual)
        probes = self._probe(self.old, given), self._probe(self.new, given)
        if not (mismatch := (yield from comparison.mismatch(self.old.name, *probes))):
            return None
        if reference_of(given.case):
            missed = yield from self._against_reference(given, patterns, before, self.old)
            if isinstance(missed, Failure):
                return Dropped(f"{self.old.name} misses the reference: {missed.finding.message}")
        return self._failure(Finding("diff", "golden", mismatch.message), run, before, mismatch)

    def _against_reference(
        self, given: Input, patterns: Patterns, run: Run, side: Side | None = None
    ) -> Steps[Failure | Dropped | None]:
        reference, actual = reference_of(given.case), outputs_of(run)
        assert reference and run.case

        def probe(change: Change) -> Steps[Outputs | None]:
            return reference_outputs(self.machine, changed(given.case, change), actual)

        if not (expected := (yield from reference_outputs(self.machine, given.case, actual))):
            return _refused_by(reference)
        tolerances = reference.tolerances | {
            rules.name: rules.expect_tolerance for rules in given.case.returns
        }
        tolerances = {name: tolerances.get(name, Tolerance()) for name in expected}
        comparison = Comparison(run.case, patterns, expected, actual, tolerances, self._own_sizes, True)
        mismatch = yield from comparison.mismatch(
            reference.label, probe, self._probe(side or self.new, given)
        )
        if not mismatch:
            return None
        finding, name = Finding("fail", "expectation", mismatch.message), mismatch.output
        return Failure(finding, run.case, {name: expected[name]}, {name: mismatch.tolerance})

    def _failure(
        self, finding: Finding, run: Run, before: Run | None, mismatch: Mismatch | None = None
    ) -> Failure:
        """Only an output that differs is expected, so that a later change of rounding does not fail the case."""
        assert run.case
        if before and mismatch:
            name = mismatch.output
            return Failure(finding, run.case, {name: outputs_of(before)[name]}, {name: mismatch.tolerance})
        if before and before.case and finding.verdict == "diff":
            returned = (buffer for buffer in before.case.buffers if buffer.returned)
            case = replace(run.case, buffers=(*(b for b in run.case.buffers if not b.returned), *returned))
            return Failure(finding, case, outputs_of(before), {b.name: b.tolerance for b in case.buffers})
        return Failure(finding, run.case, {}, {})


def _failed_check(run: Run) -> Finding | None:
    """The sanitizer's goes before a crash, since it names the line and also shows on smaller inputs."""
    failed = (finding for finding in run.findings if finding.verdict not in ("warning", "flaky"))
    return min(failed, key=lambda finding: finding.check != "sanitizer", default=None)


def _refused_by(reference: Reference) -> Dropped:
    return Dropped(f"{reference.label} raises an error, or returns values that do not fit the outputs")


def _types(outputs: Outputs) -> str:
    return ", ".join(f"{name} as {describe(o.dtype, o.shape)}" for name, o in sorted(outputs.items()))
