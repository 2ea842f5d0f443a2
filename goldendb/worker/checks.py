"""The checks of every run: launches a case twice, and sees what the two launches reveal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from goldendb.compare import memory
from goldendb.compare.outputs import compare, summarize
from goldendb.model.blob import Blob
from goldendb.model.case import Buffer, Case
from goldendb.model.dtypes import Array, bits_of, leaves, view, without_padding, word_of
from goldendb.model.outcome import Difference, Finding, Output
from goldendb.model.plan import POISONS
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
    may_reorder = not loaded.case.rules.may_rely_on_order
    first, second = loaded.observe(POISONS[0]), loaded.observe(POISONS[1], may_reorder)
    case = loaded.case  # which now has what a function returns
    if first.overruns or second.overruns:
        supervision.retire()
    unwritten = _unwritten(case, first, second)
    findings = list(_memory_findings(case, first, second, unwritten))
    outputs = _outputs(case, first, unwritten)

    for launch in range(1, launches):
        seen = second if launch == 1 else loaded.observe(POISONS[launch % 2], may_reorder and launch % 2 == 1)
        repeat = _outputs(case, seen, unwritten)
        if disagreements := _disagreements(case, outputs, repeat):
            by_poison = seen is second and _follows_poison(loaded, outputs, repeat, unwritten, may_reorder)
            findings += [_disagreement_finding(case, found, by_poison) for found in disagreements]
            return Checked(outputs, repeat, findings, first.log)
    return Checked(outputs, None, findings, first.log)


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
    case: Case, first: Observation, second: Observation, unwritten: Unwritten
) -> Iterator[Finding]:
    for buffer in case.buffers:
        name = buffer.name
        messages = list(first.overruns.get(name) or second.overruns.get(name, []))
        if changed := first.changed_inputs.get(name) or second.changed_inputs.get(name):
            messages.append(changed)
        if name in unwritten and not buffer.partial:
            messages.append(memory.never_written(buffer, unwritten[name]))
        for message in messages:
            yield Finding("warning" if case.rules.may_overrun else "fail", "memory", message, name)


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


def _follows_poison(
    loaded: LoadedCase, first: Sequence[Output], second: Sequence[Output], unwritten: Unwritten, reorder: bool
) -> bool:
    """Whether each poison gives its own result again, whatever the order of the threads."""
    for poison, order, earlier in [(POISONS[0], reorder, first), (POISONS[1], False, second)] * 2:
        if _disagreements(
            loaded.case, earlier, _outputs(loaded.case, loaded.observe(poison, order), unwritten)
        ):
            return False
    return True


def _disagreement_finding(case: Case, difference: Difference, by_poison: bool) -> Finding:
    summary = summarize(difference, "first launch")
    if by_poison:
        cause = 'the result depends on memory that nothing set. Is an `out` buffer read (use "inout"), or a buffer overrun?'
        return Finding(
            "warning" if case.rules.may_overrun else "fail",
            "memory",
            f"{summary}: {cause}",
            difference.buffer,
        )
    cause = (
        "two launches disagree. Look for a race, unset shared memory or a variable missing from [symbols], "
        "or allow for the order of atomics with `tolerance` or `unordered`"
    )
    return Finding("flaky", "repeat", f"{summary}: {cause}", difference.buffer)
