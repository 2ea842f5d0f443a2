"""Why and how one run went wrong, from the database alone."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

import msgspec

from goldendb.goldens import Goldens
from goldendb.model.case import Bytes, Case
from goldendb.model.dtypes import Array, describe, view
from goldendb.model.errors import Damaged, StoreError, UsageError
from goldendb.model.expectations import ExpectedValues
from goldendb.model.kernel import BINARY
from goldendb.model.outcome import FAILS_WITH_BOTH, FIXED, Output
from goldendb.model.run import Run
from goldendb.model.tolerance import Tolerance
from goldendb.store import Store, history
from goldendb.store.runs import load_run
from goldendb.triage.accuracy import Accuracy, accuracy
from goldendb.triage.kinds import KINDS, Kind, classify
from goldendb.triage.layers import Layer, layers

Against = Literal["golden", "first launch", "expected"]
COMPILER_FAULTS = {
    "crashed": "crashed on",
    "hung": "hung on",
    "invalid": "wrote invalid SPIR-V for",
    "refused": "refuses",
}


@dataclass(frozen=True)
class Pair:
    """An output, and what it should have been."""

    against: Against
    expected: Output
    actual: Output
    tolerance: Tolerance
    unordered: bool

    @property
    def by_writes(self) -> bool:
        return self.against != "expected"


@dataclass(frozen=True)
class Symptom:
    pair: Pair
    kind: Kind
    accuracy: Accuracy | None = None  # where it differs from its golden, and has a reference

    @property
    def suggestion(self) -> str:
        """What to write for the buffer in its case file. A real change gets none."""
        is_flaky = self.pair.against == "first launch"
        if self.kind.name == "reordered":
            return "unordered = true" if is_flaky else ""
        # Only a reference can vouch for arithmetic in a narrow type.
        is_no_worse = self.accuracy and self.accuracy.trend != "further"
        is_narrow = self.kind.name == "precision" and (is_no_worse or self.pair.against == "expected")
        if not (self.kind.tolerance and (is_flaky or is_narrow or self.kind.is_benign)):
            return ""
        return "expect_" * (self.pair.against == "expected") + spelled(self.kind.tolerance)


def spelled(tolerance: Tolerance) -> str:
    limits = ", ".join(
        f"{name} = {limit!r}" for name, limit in msgspec.structs.asdict(tolerance).items() if limit
    )
    return f"tolerance = {{ {limits} }}"


@dataclass(frozen=True)
class Diagnosis:
    run: Run
    golden: Run | None  # of a slower run, its speed baseline
    last_good: Run | None  # the golden, unless a later run matched it
    layers: list[Layer]  # since `last_good`
    symptoms: list[Symptom]  # the one that gave the verdict first
    unreadable: str = ""  # why there are no symptoms, where bytes are damaged

    @property
    def acquittal(self) -> str:
        """Why the change of toolchain is not the cause, in a run that was compared with an older one."""
        run = self.run
        if run.differences or run.label == "slower":
            return ""
        if FIXED in run.findings and run.verdict == "error":
            return "the old toolchain fails, and no expectation checks the new one's result"
        if FAILS_WITH_BOTH in run.findings and not self.compiler_fault:
            return "it fails with both toolchains"
        return ""

    @property
    def compiler_fault(self) -> str:
        """A key of COMPILER_FAULTS. A refusal counts only where nothing but the compiler has changed."""
        build = self.run.build
        if not build or (self.run.case and self.run.case.kernel.language == BINARY):
            return ""
        return build.failure if build.failure != "refused" or self._has_only_another_compiler else ""

    @property
    def blame(self) -> str:
        if not (self.compiler_fault and self.run.build):
            return ""
        blame = f"the compiler is at fault: {self.run.build.toolchain} {COMPILER_FAULTS[self.compiler_fault]}"
        if self._has_only_another_compiler and self.last_good and self.last_good.build:
            return f"{blame} the source that {self.last_good.build.toolchain} compiled"
        return f"{blame} it"

    @property
    def _has_only_another_compiler(self) -> bool:
        changed = {layer.name for layer in self.layers if layer.cause is not None}
        if self.last_good and self.last_good.build and self.last_good.build.failure:
            return False  # an old toolchain's run, which did not compile either
        is_known = any(layer.name == "source" and layer.state != "unknown" for layer in self.layers)
        return is_known and changed & {"source", "options", "toolchain"} == {"toolchain"}


def diagnose(goldens: Goldens, run_id: str) -> Diagnosis:
    run = load_run(store := goldens.store, run_id)
    if run.label == "slower" and run.slowdown:
        golden = last_good = _stored(store, run.slowdown.baseline)
    else:
        # A run that gave no outputs was compared with nothing, so today's golden serves.
        good_id = history.last_good(store, run, run.golden or goldens.golden_id(run.name, run.device.target))
        golden = _stored(store, run.golden)
        last_good = golden if good_id in (None, run.golden) else _stored(store, good_id)
    try:
        found = layers(last_good, run) if last_good else []
        return Diagnosis(run, golden, last_good, found, symptoms(run, golden))
    except Damaged as damage:
        return Diagnosis(run, golden, None, [], [], str(damage))


def _stored(store: Store, run_id: str | None) -> Run | None:
    """A golden that came from another database may be known by its id alone."""
    try:
        return load_run(store, run_id) if run_id else None
    except (UsageError, Damaged):
        return None


def symptoms(run: Run, golden: Run | None) -> list[Symptom]:
    found = [symptom for pair in pairs(run, golden) if run.case and (symptom := symptom_of(run.case, pair))]
    order = ["first launch", "golden", "expected"]
    return sorted(found, key=lambda s: (order.index(s.pair.against), list(KINDS).index(s.kind.name)))


def symptom_of(case: Case, pair: Pair) -> Symptom | None:
    """None where the two agree within the tolerance."""
    inputs = None if pair.against == "first launch" else partial(_inputs_like, case, pair.actual)
    kind = classify(pair.expected, pair.actual, pair.tolerance, pair.unordered, pair.by_writes, inputs)
    if not kind or pair.against != "golden":
        return Symptom(pair, kind) if kind else None
    for wanted in case.expectations:
        if isinstance(wanted, ExpectedValues) and wanted.buffer == pair.actual.name:
            reference = Output(pair.actual.name, pair.actual.dtype, pair.actual.shape, wanted.data)
            return Symptom(pair, kind, accuracy(reference, pair.expected, pair.actual, pair.unordered))
    return Symptom(pair, kind)


def _inputs_like(case: Case, output: Output) -> Iterator[tuple[str, Array]]:
    """The real inputs with as many elements. A large one is left out, for the memory that it would take."""
    for buffer in case.buffers:
        contents, is_alike = buffer.contents, math.prod(buffer.shape) == math.prod(output.shape)
        if (
            is_alike
            and isinstance(buffer.dtype, str)
            and isinstance(contents, Bytes)
            and not contents.data.is_large
        ):
            with suppress(StoreError):  # a goldens folder keeps none
                values = view(contents.data.array, buffer.dtype, buffer.shape).reshape(-1)
                yield from [(buffer.name, values)] * (values.dtype.kind != "c")


def pairs(run: Run, golden: Run | None) -> Iterator[Pair]:
    """Those that the run's checks found to differ."""
    case, outputs = run.case, run.outputs
    if not case or outputs is None:
        return

    def matched(against: Against, before: Sequence[Output], after: Sequence[Output]) -> Iterator[Pair]:
        earlier = {(output.name, describe(output.dtype, output.shape)): output for output in before}
        for output in after:
            old, buffer = (
                earlier.get((output.name, describe(output.dtype, output.shape))),
                case.buffer(output.name),
            )
            if old and old != output:
                yield Pair(against, old, output, buffer.tolerance, buffer.unordered)

    yield from matched("first launch", outputs, run.repeat_outputs or ())
    if golden and run.differences:
        yield from matched("golden", golden.outputs or (), outputs)
    actual = {output.name: output for output in outputs}
    for wanted in case.expectations if run.expectation == "unmet" else ():
        if isinstance(wanted, ExpectedValues):
            output = actual[wanted.buffer]
            expected = Output(output.name, output.dtype, output.shape, wanted.data)
            yield Pair("expected", expected, output, wanted.tolerance, case.buffer(output.name).unordered)
