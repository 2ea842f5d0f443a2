"""Which values moved between two sets of outputs."""

import math
from collections.abc import Iterator, Sequence

from goldendb.compare.golden import input_digests, staleness
from goldendb.compare.outputs import columns, compare, first_elements
from goldendb.model.case import Case
from goldendb.model.dtypes import describe
from goldendb.model.expectations import ExpectedValues
from goldendb.model.outcome import Difference, Element, Output
from goldendb.model.run import Run, short
from goldendb.model.tolerance import EXACT, Tolerance
from goldendb.report.text import indented, safe, table
from goldendb.triage.diagnosis import Against, Pair, symptom_of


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
        # Any other run counts as a golden, since it may be of other code too.
        yield from _buffers(case, other.outputs, run.outputs, tolerances, "golden", (label, "this run"), rows)
    if run.repeat_outputs:
        yield f"{safe(run.name)}: a second launch against the first"
        yield from _buffers(
            case,
            run.outputs,
            run.repeat_outputs,
            tolerances,
            "first launch",
            ("first launch", "second"),
            rows,
        )
    expected = [e for e in case.expectations if isinstance(e, ExpectedValues)]
    if expected and (run.expectation == "unmet" or not other):
        yield f"{safe(run.name)}: {short(run.id)} against its expectation"
        wanted = [
            Output(e.buffer, case.buffer(e.buffer).dtype, case.buffer(e.buffer).shape, e.data)
            for e in expected
        ]
        slack = {e.buffer: EXACT if exact else e.tolerance for e in expected}
        yield from _buffers(case, wanted, run.outputs, slack, "expected", ("expected", "this run"), rows)


def _buffers(
    case: Case,
    before: Sequence[Output],
    after: Sequence[Output],
    tolerances: dict[str, Tolerance],
    against: Against,
    labels: tuple[str, str],
    rows: int,
) -> Iterator[str]:
    earlier = {(output.name, describe(output.dtype, output.shape)): output for output in before}
    for output in after:
        kind = describe(output.dtype, output.shape)
        if not (old := earlier.get((output.name, kind))):
            continue
        tolerance, unordered = tolerances[output.name], case.buffer(output.name).unordered
        pair = Pair(against, old, output, tolerance, unordered)
        title = safe(f"  {output.name} {kind}{', sorted' * unordered}")
        if difference := compare(old, output, tolerance, unordered, pair.by_writes):
            share = difference.count / difference.total
            yield f"{title}: {difference.count:,} of {difference.total:,} elements differ ({100 * share:.3g}%; {tolerance})"
            if found := symptom_of(case, pair):
                yield f"    kind: {found.kind.phrase}"
                yield from [f"    {found.accuracy}"] * bool(found.accuracy and labels[0] == "golden")
            yield f"    worst error: {worst_errors(difference)}"
            differing = ((c, c.differing(tolerance)) for c in columns(old, output, unordered, pair.by_writes))
            elements = first_elements(differing, rows)
            yield from table(
                ("", "index", labels[0], "hex", labels[1], "hex"), _rows(difference, elements), 4
            )
        elif within := compare(old, output, EXACT, unordered, pair.by_writes):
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


def _rows(difference: Difference, elements: list[Element]) -> Iterator[tuple[str, ...]]:
    for e in dict.fromkeys([difference.first, *elements, difference.worst]):
        marks = ", ".join(mark for mark in ("first", "worst") if getattr(difference, mark) == e)
        yield marks, difference.buffer + e.place, e.expected, e.expected_hex, e.actual, e.actual_hex
