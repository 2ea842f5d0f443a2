"""The checks of every run: launches a case with each poison, and sees what the launches reveal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from goldendb.compare import memory
from goldendb.compare.memory import Area
from goldendb.compare.outputs import compare, summarize
from goldendb.model.blob import Blob
from goldendb.model.case import Buffer, Case
from goldendb.model.dtypes import Array, bits_of, leaves, view, without_padding, word_of
from goldendb.model.hints import override, takes_overrides
from goldendb.model.outcome import Difference, Finding, Output
from goldendb.model.plan import NAN, POISONS
from goldendb.worker import supervision
from goldendb.worker.loaded_case import LoadedCase, Observation

Unwritten = dict[str, list[Array]]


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

    def observe(launch: int) -> Observation:
        return loaded.observe(poisons[launch % len(poisons)], may_reorder and launch % 2 == 1)

    checked = [observe(launch) for launch in range(len(poisons))]
    case, first = loaded.case, checked[0]  # the case now has what a function returns
    if any(seen.overruns for seen in checked):
        supervision.retire()
    unwritten = _unwritten(case, *checked[:2])  # arithmetic may change the bits of the third poison, a NaN
    findings = list(_memory_findings(loaded, checked, unwritten))
    outputs = _outputs(case, first, unwritten)

    for launch in range(1, max(launches, len(checked))):
        seen = checked[launch] if launch < len(checked) else observe(launch)
        repeat = _outputs(case, seen, unwritten)
        if disagreements := _disagreements(case, outputs, repeat):
            experiment = _Experiment(loaded, unwritten, outputs, seen.poison)
            if launch < len(checked) and experiment.follows_poison(repeat, may_reorder, launch % 2 == 1):
                findings += map(experiment.finding, disagreements)
            else:
                findings += (_flaky(case, difference) for difference in disagreements)
            return Checked(outputs, repeat, findings, first.log)
    return Checked(outputs, None, findings, first.log)


def launch_once(loaded: LoadedCase) -> tuple[Output, ...] | None:
    """The outputs of the first launch, in which unwritten numbers keep their poison. None after an overrun."""
    seen = loaded.observe(POISONS[0])
    if seen.overruns:
        supervision.retire()
        return None
    return _outputs(loaded.case, seen, {})


def _unwritten(case: Case, *launches: Observation) -> Unwritten:
    found = {}
    for buffer in case.buffers:
        if buffer.access == "out" and buffer.contents is None:
            masks = memory.unwritten_numbers(
                buffer, [(seen.outputs[buffer.name], seen.poison) for seen in launches]
            )
            if any(mask.any() for mask in masks):
                found[buffer.name] = masks
    return found


def _memory_findings(
    loaded: LoadedCase, launches: Sequence[Observation], unwritten: Unwritten
) -> Iterator[Finding]:
    for buffer in loaded.case.buffers:
        name = buffer.name
        messages = next((list(seen.overruns[name]) for seen in launches if name in seen.overruns), [])
        messages += [seen.changed_inputs[name] for seen in launches if name in seen.changed_inputs][:1]
        if name in unwritten and not buffer.partial:
            messages.append(_why_unset(loaded, buffer, unwritten[name]))
        for message in messages:
            yield _memory_finding(loaded.case, message, name)


def _why_unset(loaded: LoadedCase, buffer: Buffer, masks: list[Array]) -> str:
    """Numbers that nothing wrote follow the buffer's own poison, and copies follow that of their source."""
    own = Area(buffer.name, "body")
    if own in loaded.areas:
        data = loaded.observe(POISONS[1], only=[own]).outputs[buffer.name]
        foreign = memory.unwritten_numbers(buffer, [(data, POISONS[0])])
        copied = [mask & other for mask, other in zip(masks, foreign, strict=True)]
        if any(mask.any() for mask in copied):
            return memory.copied_unset(buffer, copied)
    return memory.never_written(buffer, masks)


def _memory_finding(case: Case, message: str, buffer: str) -> Finding:
    return Finding("warning" if case.rules.may_overrun else "fail", "memory", message, buffer)


def _outputs(case: Case, seen: Observation, unwritten: Unwritten) -> tuple[Output, ...]:
    return tuple(_output(b, seen.outputs[b.name], unwritten.get(b.name)) for b in case.buffers if b.is_output)


def _output(buffer: Buffer, data: Array, masks: list[Array] | None) -> Output:
    mask = None
    if masks:
        data = data.copy()
        for (_, leaf), unwritten in zip(leaves(view(data, buffer.dtype, buffer.shape)), masks, strict=True):
            bits_of(leaf)[unwritten] = 0
        mask = Blob(np.concatenate([np.ravel(unwritten) for unwritten in masks]).tobytes())
    blob = Blob(without_padding(data, buffer.dtype), word_of(buffer.dtype))
    return Output(buffer.name, buffer.dtype, buffer.shape, blob, mask)


def _disagreements(case: Case, first: Sequence[Output], second: Sequence[Output]) -> list[Difference]:
    pairs = [(a, b, case.buffer(a.name)) for a, b in zip(first, second, strict=True)]
    found = (compare(a, b, buffer.tolerance, buffer.unordered) for a, b, buffer in pairs)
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
