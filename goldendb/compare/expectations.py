"""Holds outputs against what the case's author expects."""

from collections.abc import Mapping

from goldendb.compare.outputs import compare, summarize
from goldendb.model.case import Case
from goldendb.model.expectations import (
    Expectation,
    ExpectedValues,
    OffloadExpectation,
    SlangcExpectation,
    SlangExpectation,
)
from goldendb.model.outcome import Finding, Output


def check_expectations(case: Case, outputs: Mapping[str, Output], log: str) -> list[Finding]:
    return [
        Finding("fail", "expectation", message, getattr(expectation, "buffer", None))
        for expectation in case.expectations
        for message in _unmet(expectation, case, outputs, log)
    ]


def _unmet(expectation: Expectation, case: Case, outputs: Mapping[str, Output], log: str) -> list[str]:
    if isinstance(expectation, SlangExpectation):
        from goldendb.compare import slang

        return slang.check(expectation, case, outputs, log)
    if isinstance(expectation, SlangcExpectation):
        from goldendb.compare import slang

        return slang.check_transcript(expectation, log)
    if isinstance(expectation, OffloadExpectation):
        from goldendb.compare import offload

        return offload.check(expectation, case, outputs, log)
    assert isinstance(expectation, ExpectedValues), "references are evaluated before the launch"
    actual = outputs[expectation.buffer]
    expected = Output(actual.name, actual.dtype, actual.shape, expectation.data)
    unordered = case.buffer(actual.name).unordered
    difference = compare(expected, actual, expectation.tolerance, unordered, by_writes=False)
    if not difference:
        return []
    origin = "its `expect`" if expectation.origin == "expect" else expectation.origin
    return [f"{summarize(difference)}, against {origin} ({expectation.tolerance}{'; sorted' * unordered})"]
