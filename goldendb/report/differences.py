"""Which values moved between two sets of outputs."""

import itertools
import math
from collections.abc import Iterator, Sequence

from goldendb.compare.golden import input_digests, staleness
from goldendb.compare.outputs import columns, compare
from goldendb.model.case import Case
from goldendb.model.dtypes import describe
from goldendb.model.expectations import ExpectedValues
from goldendb.model.outcome import Difference, Element, Output
from goldendb.model.run import Run, short
from goldendb.model.tolerance import EXACT, Tolerance
from goldendb.report.text import indented, safe, table
from goldendb.triage.diagnosis import Against, Pair, symptom_of

_AGAINST: dict[str, Against] = {"first launch": "first launch", "expected": "expected"}


def diff_lines(run: Run, other: Run | None, rows: int, exact: bool = False) -> Iterator[str]:
    """Against `other`, and against the repeat or the expectation where the run fails those."""
    assert run.case and run.outputs is not None
    case = run.case
    tolerances = {buffer.name: EXACT if exact else buffer.tolerance for buffer in case.buffers}
    if other:
        assert other.case and other.outputs is not None
        label = "golden" if other.id == run.golden else short(other.id)
        yield f"{safe(run.name)}: {short(run.id)} against {'its golden ' * (label == 'golden')}{short(other.id)}"
        for finding in staleness(input_digests(other.case), other.outputs, input_digests(case), run.outputs):
            yield from indented(finding.message.replace(" since the golden", ""), 2)
        yield from _buffers(case, other.outputs, run.outputs, tolerances, (label, "this run"), rows)
    if run.repeat_outputs:
        yield f"{safe(run.name)}: a second launch against the first"
        yield from _buffers(
            case, run.outputs, run.repeat_outputs, tolerances, ("first launch", "second"), rows
        )
    expected = [e for e in case.expectations if isinstance(e, ExpectedValues)]
    if expected and (run.expectation == "unmet" or not other):
        yield f"{safe(run.name)}: {short(run.id)} against its expectation"
        wanted = [
            Output(e.buffer, case.buffer(e.buffer).dtype, case.buffer(e.buffer).shape, e.data)
            for e in expected
        ]
        slack = {e.buffer: EXACT if exact else e.tolerance for e in expected}
        yield from _buffers(case, wanted, run.outputs, slack, ("expected", "this run"), rows, by_writes=False)


def _buffers(
    case: Case,
    before: Sequence[Output],
    after: Sequence[Output],
    tolerances: dict[str, Tolerance],
    labels: tuple[str, str],
    rows: int,
    by_writes: bool = True,
) -> Iterator[str]:
    earlier = {(output.name, describe(output.dtype, output.shape)): output for output in before}
    for output in after:
        kind = describe(output.dtype, output.shape)
        if not (old := earlier.get((output.name, kind))):
            continue
        tolerance, unordered = tolerances[output.name], case.buffer(output.name).unordered
        title = safe(f"  {output.name} {kind}{', sorted' * unordered}")
        if difference := compare(old, output, tolerance, unordered, by_writes):
            share = difference.count / difference.total
            yield f"{title}: {difference.count:,} of {difference.total:,} elements differ ({100 * share:.3g}%; {tolerance})"
            against = _AGAINST.get(labels[0], "golden")  # any other run may be of other code too
            if found := symptom_of(case, Pair(against, old, output, tolerance, unordered)):
                yield f"    kind: {found.kind.phrase}"
                yield from [f"    {found.accuracy}"] * bool(found.accuracy and labels[0] == "golden")
            yield f"    worst error: {worst_errors(difference)}"
            elements = _first_elements(old, output, tolerance, unordered, by_writes, rows)
            yield from table(
                ("", "index", labels[0], "hex", labels[1], "hex"), _rows(difference, elements), 4
            )
        elif within := compare(old, output, EXACT, unordered, by_writes):
            moved = f"{within.count:,} elements moved, by at most {worst_errors(within)}"
            yield f"{title}: within tolerance ({tolerance}); {moved}"
        else:
            yield f"{title}: identical"


def worst_errors(difference: Difference) -> str:
    if math.isinf(difference.max_ulp):
        return "a NaN or an infinity on one side"
    return (
        f"{difference.max_abs:.6g} absolute, {difference.max_rel:.3g} relative, {difference.max_ulp:,.0f} ULP"
    )


def _first_elements(
    old: Output, new: Output, tolerance: Tolerance, unordered: bool, by_writes: bool, count: int
) -> list[Element]:
    found = [
        column.element(position)
        for column in columns(old, new, unordered, by_writes)
        for position in itertools.islice(itertools.chain.from_iterable(column.differing(tolerance)), count)
    ]
    return sorted(found, key=lambda element: element.index)[:count]


def _rows(difference: Difference, elements: list[Element]) -> Iterator[tuple[str, ...]]:
    for e in dict.fromkeys([difference.first, *elements, difference.worst]):
        marks = ", ".join(mark for mark in ("first", "worst") if getattr(difference, mark) == e)
        yield marks, difference.buffer + e.place, e.expected, e.expected_hex, e.actual, e.actual_hex
