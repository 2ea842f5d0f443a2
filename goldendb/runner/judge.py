"""Gives a run its verdict, from its own findings, its baselines and its runs on other backends."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from msgspec.structs import replace

from goldendb.compare import golden as against_golden
from goldendb.compare.outputs import compare, summarize
from goldendb.compare.verdicts import decide, in_order
from goldendb.goldens.baselines import Baseline, Standing
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.dtypes import describe
from goldendb.model.errors import Damaged
from goldendb.model.expectations import ExpectedValues, OffloadExpectation
from goldendb.model.hints import override, takes_overrides
from goldendb.model.outcome import MEMORY_CHECKS, Finding
from goldendb.model.run import Run, now, short
from goldendb.model.tolerance import EXACT, Tolerance

_OTHER_INPUTS = Finding("stale", "golden", "the inputs changed since the golden")


def concluded(run: Run, *more: Finding) -> Run:
    findings = in_order([*run.findings, *more])
    if (case := run.case) and case.xfail is not None and not _has_only_moved(case, run, findings):
        why = f"{case.xfail} ({case.xfail_origin})" if case.xfail_origin else case.xfail
        verdict, reason = decide(findings, why, _may_not_build(case, run.build), _how_to_take_back(case))
    else:
        verdict, reason = decide(findings)
    return replace(run, findings=findings, verdict=verdict, reason=reason, finished_at=now())


def _has_only_moved(case: Case, run: Run, findings: Sequence[Finding]) -> bool:
    """A test's own XFAIL speaks of its own expectation. Where that is met, it does not excuse a diff."""
    verdicts = {finding.verdict for finding in findings} - {"warning"}
    return case.lenient and not case.xfail_origin and run.expectation == "met" and verdicts == {"diff"}


def _may_not_build(case: Case, build: Build | None) -> bool:
    """An error before any compiler has tried the kernel is the machine's or the project's, and is never excused."""
    return bool(build and (case.rules.may_fail_to_build or (case.xfail_origin and build.failure)))


def _how_to_take_back(case: Case) -> str:
    if case.xfail_origin:
        return f"Take it out of {case.xfail_origin}"
    if takes_overrides(case.path):
        return f"Remove its XFAIL line, or {override(case.name, 'xfail = false')}"
    return "Remove the declaration"


def judged(run: Run, standing: Standing) -> Run:
    """For a run that has outputs. Raises `Damaged` if a baseline cannot be read."""
    if standing.golden:
        run = concluded(_compared(run, standing.golden), *standing.warnings)
    else:
        run = concluded(run, standing.absence)
    if limits := list(_limits_of_tolerance(run)):
        run = concluded(run, *(Finding("warning", "setup", limit) for limit in limits))
    if known := standing.known_failure:
        return _with_known_failure(replace(run, known_failure=known.run), known)
    return run


def _limits_of_tolerance(run: Run) -> Iterator[str]:
    """Says so where an override's tolerance has no say over a failure."""
    if not (run.case and run.case.tolerance not in (None, EXACT)):
        return
    if run.expectation == "unmet":
        yield "an override's tolerance is for the golden, and does not loosen what the test itself expects"
    for name in dict.fromkeys(f.buffer for f in run.findings if f.verdict in ("diff", "flaky") and f.buffer):
        if (buffer := run.case.buffer(name)).tolerance == EXACT:
            yield f"{name} holds {describe(buffer.dtype)}, and an override loosens integers only by an atol of 1 or more"


def with_damaged_golden(run: Run, damage: Damaged) -> Run:
    return concluded(run, Finding("error", "database", f"its golden cannot be read: {damage}"))


def _compared(run: Run, golden: Baseline) -> Run:
    assert run.case and run.outputs is not None
    outputs, differences = golden.outputs(), []
    if golden.facts.inputs_digest == run.inputs_digest:
        found = against_golden.staleness({}, outputs, {}, run.outputs)
        differences = against_golden.differences(run.case, outputs, run.outputs)
        found += against_golden.diff_findings(differences) or against_golden.passing_zeros(
            outputs, run.outputs
        )
    else:
        before, after = (against_golden.input_digests(case) for case in (golden.case(), run.case))
        found = against_golden.staleness(before, outputs, after, run.outputs) or [_OTHER_INPUTS]
    return replace(run, golden=golden.run, differences=tuple(differences), findings=(*run.findings, *found))


def _with_known_failure(run: Run, known: Baseline) -> Run:
    """That exact wrong output is excused, with the checks that it failed then, and nothing else."""
    if known.facts.inputs_digest != run.inputs_digest:
        return run
    label = f"known failure {short(known.run)}" + (f" ({known.why})" if known.why else "")
    if _has_outputs_of(run, known):
        excused = set(map(_failure_of, known.facts.findings))
        others = [f for f in run.findings if f.check != "golden" and _failure_of(f) not in excused]
        verdict, reason = decide(others)
        return (
            replace(run, verdict="xfail", reason=label)
            if verdict == "pass"
            else replace(run, verdict=verdict, reason=reason)
        )
    if run.verdict == "pass" or (run.verdict == "new" and run.expectation == "met"):
        return replace(
            run,
            verdict="xpass",
            reason=f"the {label} no longer occurs. To confirm the fix: goldendb approve {short(run.id)}",
        )
    if run.verdict == "new":
        return concluded(run, Finding("diff", "golden", f"it differs from the {label}, and has no golden"))
    return concluded(run, Finding("warning", "golden", f"this result differs from the {label}"))


def _failure_of(finding: Finding) -> tuple[object, ...]:
    """A buffer can fail several checks of memory, which only their messages tell apart.

    Known failures are stored with those messages, so rewording one would make its failure look new.
    """
    return finding.check, finding.buffer, finding.message if finding.check in MEMORY_CHECKS else None


def _has_outputs_of(run: Run, known: Baseline) -> bool:
    assert run.case and run.outputs is not None
    outputs = known.outputs()
    if against_golden.staleness({}, outputs, {}, run.outputs):
        return False
    wrong = {output.name: output for output in outputs}
    return not any(compare(wrong[o.name], o, EXACT, run.case.buffer(o.name).unordered) for o in run.outputs)


def is_rejected(run: Run) -> bool:
    """Whether its output is known to be wrong, and so says nothing of another."""
    return bool(run.known_failure) and run.verdict == "xfail"


def cross_checked(runs: list[Run]) -> list[Run]:
    """Both runs of a pair that disagrees fail, since either may be the wrong one."""
    findings: dict[str, list[Finding]] = {run.id: [] for run in runs}
    sound = [run for run in runs if run.outputs is not None and not is_rejected(run)]
    for first, second in combinations(sound, 2):
        found = _disagreements(first, second)
        findings[second.id] += found
        findings[first.id] += found
    return [concluded(run, *findings[run.id]) if findings[run.id] else run for run in runs]


def _disagreements(first: Run, second: Run) -> list[Finding]:
    assert first.case and first.outputs is not None and second.outputs is not None
    slack = slack_of(first.case)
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


def slack_of(case: Case) -> dict[str, Tolerance]:
    """Another backend or variant is another implementation, and gets the slack that the author gives the expectation."""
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
