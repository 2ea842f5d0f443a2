"""The checks of every run: launches a case with each poison, and sees what the launches reveal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from goldendb.compare import memory
from goldendb.compare.memory import Area
from goldendb.compare.outputs import compare, summarize
from goldendb.model.blob import Blob
from goldendb.model.case import Buffer, Case
from goldendb.model.dtypes import Array, word_of
from goldendb.model.hints import override, takes_overrides
from goldendb.model.outcome import Difference, Finding, Output
from goldendb.model.plan import NAN, POISONS
from goldendb.worker import supervision
from goldendb.worker.loaded_case import LoadedCase, Observation

Unwritten = dict[str, Blob]  # by buffer, as in `Output.unwritten`


@dataclass(frozen=True)
class Checked:
    outputs: tuple[Output, ...]
    repeat_outputs: tuple[Output, ...] | None
    findings: list[Finding]
    log: str


def launch_and_check(loaded: LoadedCase, launches: int = 2) -> Checked:
    """Every poison gets a launch, even if fewer are asked for, unless the case's format allows bad accesses."""
    rules = loaded.case.rules
    poisons, may_reorder = POISONS[:2] if rules.may_overrun else POISONS, not rules.may_rely_on_order

    def observe(launch: int, like: Observation | None = None) -> Observation:
        return loaded.observe(poisons[launch % len(poisons)], may_reorder and launch % 2 == 1, like=like)

    first = observe(0)
    case = loaded.case  # which now has what a function returns
    hopeful = _outputs(case, first, {})
    for output in hopeful:
        output.data.hash_ahead()
    seen = observe(1, first)
    unwritten = _unwritten(case, first, seen)  # arithmetic may change the bits of the third poison, a NaN
    outputs = tuple(
        _output(case.buffer(o.name), first, unwritten) if o.name in unwritten else o for o in hopeful
    )
    checked, dissent = [first], None
    for launch in range(1, max(launches, len(poisons))):
        if launch >= len(poisons) and dissent:
            break
        seen = seen if launch == 1 else observe(launch, first)
        dissent = dissent or _dissent(case, launch, outputs, first, seen, unwritten)
        seen = replace(seen, outputs={})  # their memory is free for the next launch's
        checked += [seen] * (launch < len(poisons))

    if any(seen.overruns for seen in checked):
        supervision.retire()
    findings = list(_memory_findings(loaded, checked, unwritten))
    if not dissent:
        return Checked(outputs, None, findings, first.log)
    launch, repeat, disagreements = dissent
    experiment = _Experiment(loaded, unwritten, outputs, poisons[launch % len(poisons)])
    if launch < len(poisons) and experiment.follows_poison(repeat, may_reorder, launch % 2 == 1):
        findings += map(experiment.finding, disagreements)
    else:
        findings += (_flaky(case, difference) for difference in disagreements)
    return Checked(outputs, repeat, findings, first.log)


class _Dissent(NamedTuple):
    launch: int
    outputs: tuple[Output, ...]
    disagreements: list[Difference]


def _dissent(
    case: Case,
    launch: int,
    outputs: Sequence[Output],
    first: Observation,
    seen: Observation,
    unwritten: Unwritten,
) -> _Dissent | None:
    """`outputs` are those of `first`."""
    repeat = tuple(
        o if seen.outputs[o.name] is first.outputs[o.name] else _output(case.buffer(o.name), seen, unwritten)
        for o in outputs
    )
    disagreements = _disagreements(case, outputs, repeat)
    return _Dissent(launch, repeat, disagreements) if disagreements else None


def launch_once(loaded: LoadedCase) -> tuple[Output, ...] | None:
    """The outputs of the first launch, in which unwritten numbers keep their poison. None after an overrun."""
    seen = loaded.observe(POISONS[0])
    if seen.overruns:
        supervision.retire()
        return None
    return _outputs(loaded.case, seen, {})


def _unwritten(case: Case, first: Observation, second: Observation) -> Unwritten:
    found = {}
    for buffer in (buffer for buffer in case.buffers if buffer.access == "out" and buffer.contents is None):
        results = [(seen.outputs[buffer.name], seen.poison) for seen in (first, second)]
        is_alike = results[0][0] is results[1][0]  # and no number can hold both poisons
        if buffer.size and not is_alike and (marks := memory.unwritten_numbers(buffer, results)) is not None:
            found[buffer.name] = Blob(marks.view("uint8"))
    return found


def _memory_findings(
    loaded: LoadedCase, launches: Sequence[Observation], unwritten: Unwritten
) -> Iterator[Finding]:
    for buffer in loaded.case.buffers:
        name = buffer.name
        messages = next((list(seen.overruns[name]) for seen in launches if name in seen.overruns), [])
        messages += [seen.changed_inputs[name] for seen in launches if name in seen.changed_inputs][:1]
        if name in unwritten and not buffer.partial:
            messages.append(_why_unset(loaded, buffer, unwritten[name].array.view(bool)))
        for message in messages:
            yield _memory_finding(loaded.case, message, name)


def _why_unset(loaded: LoadedCase, buffer: Buffer, marks: Array) -> str:
    """Numbers that nothing wrote follow the buffer's own poison, and copies follow that of their source."""
    own = Area(buffer.name, "body")
    if own in loaded.areas:
        data = loaded.observe(POISONS[1], only=[own]).outputs[buffer.name]
        if (copied := memory.unwritten_numbers(buffer, [(data, POISONS[0])])) is not None:
            copied &= marks
            if copied.any():
                return memory.copied_unset(buffer, copied)
    return memory.never_written(buffer, marks)


def _memory_finding(case: Case, message: str, buffer: str) -> Finding:
    return Finding("warning" if case.rules.may_overrun else "fail", "memory", message, buffer)


def _outputs(case: Case, seen: Observation, unwritten: Unwritten) -> tuple[Output, ...]:
    return tuple(_output(buffer, seen, unwritten) for buffer in case.buffers if buffer.is_output)


def _output(buffer: Buffer, seen: Observation, unwritten: Unwritten) -> Output:
    """It takes the observation's array, in which it sets the unwritten numbers to zero."""
    data, marks = seen.outputs[buffer.name], unwritten.get(buffer.name)
    if marks:
        memory.clear_unwritten(buffer, data, marks.array.view(bool))
    return Output(buffer.name, buffer.dtype, buffer.shape, Blob(data, word_of(buffer.dtype)), marks)


def _disagreements(case: Case, first: Sequence[Output], second: Sequence[Output]) -> list[Difference]:
    pairs = [(a, b, case.buffer(a.name)) for a, b in zip(first, second, strict=True)]
    found = (compare(a, b, buffer.tolerance, buffer.unordered) for a, b, buffer in pairs if a is not b)
    return [difference for difference in found if difference]


@dataclass
class _Experiment:
    """Further launches, which find out why the one with `poison` disagreed with the first."""

    loaded: LoadedCase
    unwritten: Unwritten
    first: Sequence[Output]
    poison: int
    _changes: dict[tuple[Area, ...], set[str]] = field(default_factory=dict)

    def follows_poison(self, repeat: Sequence[Output], may_reorder: bool, was_reordered: bool) -> bool:
        """Whether each poison gives its own result again, with the threads in the other order."""
        trials = (
            (POISONS[0], may_reorder, self.first),
            (self.poison, may_reorder and not was_reordered, repeat),
        )
        return not any(
            self._changed(earlier, self.loaded.observe(poison, reorder))
            for poison, reorder, earlier in trials * 2
        )

    def finding(self, difference: Difference) -> Finding:
        cause = memory.poison_read(
            self._area_read(difference.buffer, tuple(self.loaded.areas)), self.poison == NAN
        )
        message = f"{summarize(difference, 'first launch')}: {cause}"
        return _memory_finding(self.loaded.case, message, difference.buffer)

    def _area_read(self, output: str, areas: tuple[Area, ...]) -> Area | None:
        """The first area whose poison alone changes this output, found by halving."""
        if len(areas) <= 1:
            return areas[0] if areas else None
        for half in areas[: len(areas) // 2], areas[len(areas) // 2 :]:
            if half not in self._changes:
                self._changes[half] = self._changed(self.first, self.loaded.observe(self.poison, only=half))
            if output in self._changes[half]:
                return self._area_read(output, half)
        return None

    def _changed(self, earlier: Sequence[Output], seen: Observation) -> set[str]:
        case = self.loaded.case
        return {found.buffer for found in _disagreements(case, earlier, _outputs(case, seen, self.unwritten))}


def _flaky(case: Case, difference: Difference) -> Finding:
    remedy = " with `tolerance` or `unordered`"
    if takes_overrides(case.path):
        remedy = f": {override(case.name)} and a `tolerance`, or `xfail` if whole elements change places"
    cause = "two launches disagree. Look for a race or unset shared memory, or allow for the order of atomics"
    cause += remedy
    return Finding("flaky", "repeat", f"{summarize(difference, 'first launch')}: {cause}", difference.buffer)
