"""Holds one case's runs on several backends against each other."""

from itertools import combinations

from msgspec.structs import replace

from goldendb.compare.outputs import compare, summarize
from goldendb.model.case import Case
from goldendb.model.expectations import ExpectedValues
from goldendb.model.offload_expectation import OffloadExpectation
from goldendb.model.outcome import Finding
from goldendb.model.run import Run
from goldendb.model.tolerance import Tolerance
from goldendb.runner.judging import concluded


def cross_checked(runs: list[Run]) -> list[Run]:
    """Both runs of a pair that disagrees fail, since either may be the wrong one."""
    findings: dict[str, list[Finding]] = {run.id: [] for run in runs}
    for first, second in combinations([run for run in runs if run.outputs is not None], 2):
        found = _disagreements(first, second)
        findings[second.id] += found
        findings[first.id] += found
    return [concluded(run, *findings[run.id]) if findings[run.id] else run for run in runs]


def _disagreements(first: Run, second: Run) -> list[Finding]:
    assert first.case and first.outputs is not None and second.outputs is not None
    slack = _slack(first.case)
    pair = f"{second.device.backend} disagrees with {first.device.backend}"
    others = {output.name: output for output in second.outputs}
    findings = []
    for output in first.outputs:
        buffer, other = first.case.buffer(output.name), others.get(output.name)
        if other is None or other.data.size != output.data.size:
            findings.append(
                Finding("fail", "cross-check", f"{pair} on the size of {output.name}", output.name)
            )
            continue
        other = replace(other, dtype=output.dtype, shape=output.shape)
        if difference := compare(output, other, slack.get(output.name, buffer.tolerance), buffer.unordered):
            message = f"{pair}: {summarize(difference, first.device.backend)}"
            findings.append(Finding("fail", "cross-check", message, output.name))
    return findings


def _slack(case: Case) -> dict[str, Tolerance]:
    """Another backend is another implementation, and gets the slack that the author gives the expectation."""
    slack = {}
    for expectation in case.expectations:
        if isinstance(expectation, ExpectedValues):
            slack[expectation.buffer] = expectation.tolerance
        elif isinstance(expectation, OffloadExpectation):
            members = {buffer.name: buffer.members for buffer in expectation.buffers}
            for rule in expectation.results:
                tolerance = Tolerance(rule.ulp, rule.epsilon or rule.zero_tolerance)
                slack |= {output: tolerance for output, _ in members[rule.actual] if output}
    return slack
