"""Compares a run with its golden."""

from collections.abc import Mapping, Sequence

from goldendb.compare.outputs import compare, is_all_zero, summarize
from goldendb.model.blob import fingerprint
from goldendb.model.case import Case
from goldendb.model.dtypes import describe
from goldendb.model.outcome import Difference, Finding, Output
from goldendb.model.pipeline import RegisterBindings


def input_digests(case: Case) -> dict[str, str]:
    """A digest of each input of a case whose contents are bytes. Launches and tolerances are not inputs."""
    digests = {
        buffer.name: fingerprint([buffer.contents, buffer.pointers, buffer.texture])
        for buffer in case.buffers
        if buffer.contents is not None
    }
    digests |= {value.name: fingerprint([value.data, value.pointers]) for value in case.values}
    digests |= {sampler.name: fingerprint(sampler) for sampler in case.samplers}
    if case.bindings is not None:
        bindings = case.bindings.as_input if isinstance(case.bindings, RegisterBindings) else case.bindings
        digests["the shader's parameters"] = fingerprint(bindings)
    return digests


def staleness(
    golden_inputs: Mapping[str, str],
    golden_outputs: Sequence[Output],
    inputs: Mapping[str, str],
    outputs: Sequence[Output],
) -> list[Finding]:
    findings = []
    for name in {**golden_inputs, **inputs}:
        if golden_inputs.get(name) != inputs.get(name):
            change = "is gone" if name not in inputs else "is new" if name not in golden_inputs else "changed"
            findings.append(Finding("stale", "golden", f"the input {name} {change} since the golden", name))
    before, now = ({output.name: output for output in side} for side in (golden_outputs, outputs))
    for name in {**before, **now}:
        old, new = (describe(s[name].dtype, s[name].shape) if name in s else "absent" for s in (before, now))
        if old != new:
            findings.append(
                Finding("stale", "golden", f"the output {name} was {old}, and is now {new}", name)
            )
    return findings


def differences(case: Case, golden_outputs: Sequence[Output], outputs: Sequence[Output]) -> list[Difference]:
    """Of the outputs that have the same type on both sides, by the case's tolerances."""
    golden = {(output.name, describe(output.dtype, output.shape)): output for output in golden_outputs}
    found = []
    for output in outputs:
        if expected := golden.get((output.name, describe(output.dtype, output.shape))):
            buffer = case.buffer(output.name)
            found.append(compare(expected, output, buffer.tolerance, buffer.unordered))
    return [difference for difference in found if difference]


def diff_findings(found: Sequence[Difference]) -> list[Finding]:
    return [
        Finding("diff", "golden", summarize(difference, "golden"), difference.buffer) for difference in found
    ]


def passing_zeros(golden_outputs: Sequence[Output], outputs: Sequence[Output]) -> list[Finding]:
    """Warnings for the outputs that matched within their tolerance although they are all zero."""
    golden = {output.name: output for output in golden_outputs}
    return [
        Finding(
            "warning",
            "golden",
            f"{new.name} is all zero, and passes only because its tolerance allows that",
            new.name,
        )
        for new in outputs
        if (old := golden.get(new.name))
        and old.data != new.data
        and is_all_zero(new)
        and not is_all_zero(old)
    ]
