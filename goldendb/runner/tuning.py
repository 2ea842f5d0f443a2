"""Checks that the variants which `same_across` groups give the same outputs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from msgspec.structs import replace

from goldendb.compare.outputs import compare, summarize
from goldendb.compare.verdicts import in_order
from goldendb.model.dtypes import describe
from goldendb.model.expectations import ExpectedValues
from goldendb.model.outcome import NOT_ALL_VARIANTS, Finding
from goldendb.model.run import Run
from goldendb.model.text import listed
from goldendb.runner.judge import concluded, is_rejected, slack_of


def sharing_bytes(run: Run, seen: dict[Any, Any]) -> Run:
    """A group stays in memory until its last run, so equal outputs and expectations are held only once."""
    if run.case is None or run.outputs is None:
        return run
    expectations = tuple(
        seen.setdefault(e, e) if isinstance(e, ExpectedValues) else e for e in run.case.expectations
    )
    outputs = tuple(seen.setdefault(output, output) for output in run.outputs)
    return replace(run, case=replace(run.case, expectations=expectations), outputs=outputs)


def checked_across(runs: Sequence[Run], is_whole: bool) -> list[Run]:
    """For the runs of one group, on any devices. Unless it `is_whole`, some of its cases were not selected."""
    found: dict[str, list[Finding]] = defaultdict(list)
    for device in dict.fromkeys(run.device for run in runs):
        peers = [r for r in runs if r.device == device and r.outputs is not None and not is_rejected(r)]
        for run, finding in _failures(peers):
            found[run.id].append(finding)
        for run in peers:
            if not is_whole:
                found[run.id].append(NOT_ALL_VARIANTS)
            elif len(peers) == 1:
                message = f"same_across compared nothing: no other case that differs only in {_params(run)} gave outputs"
                found[run.id].append(Finding("warning", "golden", message))
    return [_with_findings(run, found[run.id]) for run in runs]


def _with_findings(run: Run, findings: list[Finding]) -> Run:
    if any(finding.verdict == "fail" for finding in findings):
        return concluded(run, *findings)
    if findings and run.verdict == "xpass" and not run.known_failure:
        # The failure that is declared may be the very one that was not looked for.
        run = replace(run, reason="it is expected to fail, and passed without a full check of same_across")
    return replace(run, findings=in_order([*run.findings, *findings]))


def _failures(runs: list[Run]) -> Iterator[tuple[Run, Finding]]:
    """Of two that disagree, one is cleared only if a majority agrees with it, and more than with the other.

    A run that is known or declared to be wrong has no vote, unless all are.
    """
    alike: dict[object, list[Run]] = defaultdict(list)
    for run in runs:
        assert run.outputs is not None
        alike[run.outputs].append(run)
    camps = list(alike.values())
    sound = [run for run in runs if not run.failed_checks] or runs
    voters = {run.id for run in [run for run in sound if run.case and run.case.xfail is None] or sound}
    votes = [sum(run.id in voters for run in camp) for camp in camps]
    support = Counter(dict(enumerate(votes)))
    rivals: dict[int, list[int]] = defaultdict(list)
    for first, second in combinations(range(len(camps)), 2):
        ours, theirs = camps[first][0], camps[second][0]
        agree = not (any(_disagreements(ours, theirs)) and any(_disagreements(theirs, ours)))
        for one, other in (first, second), (second, first):
            if agree:
                support[one] += votes[other]
            else:
                rivals[one].append(other)

    def is_majority(camp: int) -> bool:
        return 2 * support[camp] > len(voters)

    for camp, others in rivals.items():
        strongest = max(others, key=support.__getitem__)
        if is_majority(camp) and support[camp] > support[strongest]:
            continue
        model = next((run for run in camps[strongest] if run.id in voters), camps[strongest][0])
        assert model.case
        if is_majority(strongest) and support[strongest] > support[camp]:
            lead = (
                f"it disagrees with the majority: {support[strongest]} of "
                f"{len(runs)} variants agree with [{model.case.variant}]"
            )
        else:
            lead = f"it disagrees with [{model.case.variant}], and there is no majority for either"
        for name, difference in _disagreements(model, camps[camp][0]):
            for run in camps[camp]:
                message = f"same_across: {lead}. {difference}{_other_inputs(model, run)}"
                yield run, Finding("fail", "cross-check", message, name)


def _other_inputs(model: Run, run: Run) -> str:
    """Scalars are left out, since a tuning param is often passed as one."""
    assert model.case and run.case
    theirs = {buffer.name: buffer.contents for buffer in model.case.buffers}
    names = [b.name for b in run.case.buffers if b.access != "scratch" and b.contents != theirs.get(b.name)]
    return f". Their inputs differ too: {listed(names)}" if names else ""


def _disagreements(expected: Run, actual: Run) -> Iterator[tuple[str, str]]:
    """Each output that differs, and how. The shapes may differ, as long as the elements are as many."""
    assert expected.case and actual.case and expected.outputs is not None and actual.outputs is not None
    slack, variant = slack_of(actual.case), f"[{expected.case.variant}]"
    theirs, ours = ({output.name: output for output in run} for run in (expected.outputs, actual.outputs))
    for name in {**theirs, **ours}:
        old, new = theirs.get(name), ours.get(name)
        if not (old and new and (old.dtype, old.data.size) == (new.dtype, new.data.size)):
            there, here = (describe(side.dtype, side.shape) if side else "absent" for side in (old, new))
            yield name, f"{name} is {here}, and {there} in {variant}"
            continue
        buffer = actual.case.buffer(name)
        tolerance = slack.get(name, buffer.tolerance)
        if difference := compare(replace(old, shape=new.shape), new, tolerance, buffer.unordered):
            yield name, summarize(difference, f"{variant} has")


def _params(run: Run) -> str:
    assert run.case and run.case.tuning
    return " and ".join(run.case.tuning.params)
