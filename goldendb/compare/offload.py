"""Checks a run against an offload-test-suite file's `Results` and CHECK lines."""

from collections.abc import Mapping

import numpy as np

from goldendb.compare.filecheck import filecheck
from goldendb.compare.offload_printing import FinalBuffer, print_failure, print_pipeline
from goldendb.model.case import Case
from goldendb.model.dtypes import Array, bits_of
from goldendb.model.expectations import OffloadExpectation, PipelineBuffer, ResultRule
from goldendb.model.outcome import Output

_CHUNK = 1 << 16


def check(expectation: OffloadExpectation, case: Case, outputs: Mapping[str, Output], log: str) -> list[str]:
    """The messages of what is unmet."""
    buffers = {buffer.name: _final(buffer, outputs) for buffer in expectation.buffers}
    failed = [
        (rule, f"{rule.label}: {problem}")
        for rule in expectation.results
        if (problem := _mismatch(rule, buffers[rule.actual], buffers[rule.expected]))
    ]
    if failed and not expectation.must_fail:
        return [message for _, message in failed]
    if expectation.must_fail and not (failed or expectation.refusal):
        return ["the RUN line starts with `not`, but the pipeline ran and met every result"]
    if expectation.patterns is None:
        return []
    if expectation.refusal:
        text = f"gpu-exec: error: {expectation.refusal}\n"
    elif failed:
        text = "".join(print_failure(r, buffers[r.actual], buffers[r.expected]) for r, _ in failed)
    else:
        text = print_pipeline(expectation, list(buffers.values()))
    message = filecheck(expectation.patterns.text, expectation.prefix, text)
    return [message] if message else []


def passes(rule: ResultRule, actual: Array, expected: Array) -> Array:
    """Which elements a float rule accepts. Later steps stand first here, and earlier ones override them."""
    precision = np.promote_types(actual.dtype, np.float32).type
    with np.errstate(all="ignore"):
        a, e = actual.astype(precision), expected.astype(precision)
        gap = np.abs(a - e)
        if rule.rule == "BufferFloatEpsilon":
            passed = gap < precision(rule.epsilon)
        else:
            passed = _distance(actual, expected) <= rule.ulp
            if (zero := precision(rule.zero_tolerance)) > 0:
                passed = np.where((np.abs(a) <= zero) | (np.abs(e) <= zero), gap <= zero, passed)
        if rule.any_denormal and actual.itemsize > 2:
            passed |= (np.abs(e) < np.finfo(precision).tiny) & (a == 0) & (np.signbit(a) == np.signbit(e))
        is_nan = np.isnan(a), np.isnan(e)
        return np.asarray(np.where(is_nan[0] | is_nan[1], is_nan[0] & is_nan[1], passed | (a == e)))


def _distance(actual: Array, expected: Array) -> Array:
    a, e = bits_of(actual), bits_of(expected)
    if actual.itemsize == 2:
        a, e = (np.where(h & 0x8000, ~h, h | 0x8000).astype(np.int32) for h in (a, e))
        return np.asarray(np.abs(a - e))
    return np.asarray(np.minimum(a - e, e - a))  # wrapping, as upstream's signed subtraction does


def _final(buffer: PipelineBuffer, outputs: Mapping[str, Output]) -> FinalBuffer:
    members = [(blob or outputs[name or ""].data).data for name, blob in buffer.members]
    return FinalBuffer(buffer, members, [outputs[name].array.item() for name in buffer.counters])


def _mismatch(rule: ResultRule, actual: FinalBuffer, expected: FinalBuffer) -> str | None:
    sizes = [f"{len(side.members)} x {len(side.members[0])} bytes" for side in (actual, expected)]
    if sizes[0] != sizes[1]:
        return f"{rule.actual} has {sizes[0]}, but {rule.expected} has {sizes[1]}"
    if actual.members == expected.members:
        return None
    ours, theirs = b"".join(actual.members), b"".join(expected.members)
    dtype = np.dtype(np.uint8) if len(actual.members[0]) % actual.dtype.itemsize else actual.dtype
    a, e = np.frombuffer(ours, dtype), np.frombuffer(theirs, dtype)
    if rule.rule == "BufferExact" or dtype.kind != "f":
        wrong = bits_of(a) != bits_of(e)
    else:
        chunks = (slice(start, start + _CHUNK) for start in range(0, a.size, _CHUNK))
        wrong = ~np.concatenate([passes(rule, a[chunk], e[chunk]) for chunk in chunks])
    if not wrong.any():
        return None
    first = int(wrong.argmax())
    member, index = divmod(first, a.size // len(actual.members))
    at = f"[{member}][{index}]" if len(actual.members) > 1 else f"[{index}]"
    limit = {
        "BufferFloatULP": f"by over {rule.ulp} ULP",
        "BufferFloatEpsilon": f"by {rule.epsilon:g} or more",
    }
    return (
        f"{wrong.sum()} of {a.size} elements differ {limit.get(rule.rule, 'in their bits')}; "
        f"{rule.actual}{at} is {_shown(a, first)}, but {rule.expected}{at} is {_shown(e, first)}"
    )


def _shown(values: Array, index: int) -> str:
    return f"{values[index]!s} ({bits_of(values)[index]:#x})"
