"""Makes the arrays that a function has returned outputs of its case."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from goldendb.model.blob import Blob
from goldendb.model.case import MAX_BUFFER_BYTES, Buffer, Case, Return
from goldendb.model.casting import cast, from_numpy
from goldendb.model.dtypes import Array, word_of
from goldendb.model.errors import CaseError
from goldendb.model.expectations import ExpectedValues
from goldendb.model.recording import Recording
from goldendb.model.text import FEW, listed
from goldendb.model.tolerance import EXACT


class ReturnedArgument(np.ndarray[Any, Any]):
    """The values of an output argument that the function has also returned."""

    argument: str


def with_returned(case: Case, arrays: Mapping[str, Array]) -> Case:
    """A stored case has such outputs already, and they are replaced."""
    given, declared = [b for b in case.buffers if not b.returned], {r.name: r for r in case.returns}
    if absent := declared.keys() - arrays.keys():
        what = f"only {listed(arrays, FEW)}" if arrays else "no array of its own"
        raise CaseError(f"the case expects the function to return {min(absent)!r}, but it returns {what}")
    if not (arrays or any(buffer.is_output for buffer in given)):
        raise CaseError(
            'nothing would be compared. Give a buffer access = "out" or "inout", or return an array'
        )
    for name, array in arrays.items():
        if isinstance(array, ReturnedArgument):
            declared[name] = _inheriting(declared.get(name, Return(name)), case.buffer(array.argument))
    taken, expectations = {buffer.name for buffer in given}, list(case.expectations)
    for name, array in arrays.items():
        try:
            if name in taken:
                raise CaseError("an argument already has this name. Rename one of them")
            if array.nbytes > MAX_BUFFER_BYTES:
                raise CaseError(f"it takes {array.nbytes:,} bytes; the limit is {MAX_BUFFER_BYTES >> 30} GiB")
            rules, dtype = declared.get(name, Return(name)), from_numpy(array.dtype)
            judging = rules.tolerance, rules.partial, rules.unordered
            given.append(Buffer(name, dtype, array.shape, "out", None, (), *judging, returned=True))
            if rules.expected:
                data = Blob(cast(rules.expected.array, dtype, array.shape, pad=rules.partial), word_of(dtype))
                expectations.append(ExpectedValues(name, data, rules.expect_tolerance, rules.origin))
        except CaseError as error:
            raise CaseError(f"the returned {name}: {error}") from None
    returns = tuple(replace(rules, expected=None) for rules in declared.values())
    return replace(
        case, buffers=tuple(given), expectations=tuple(expectations), returns=returns
    ).with_tolerance()


def _inheriting(rules: Return, argument: Buffer) -> Return:
    return replace(
        rules,
        tolerance=argument.tolerance if rules.tolerance == EXACT else rules.tolerance,
        partial=rules.partial or argument.partial,
        unordered=rules.unordered or argument.unordered,
    )


def as_recorded(case: Case, recording: Recording) -> Case:
    """Without the results that the host computed, which a recording cannot give."""
    names = {array.name for array in recording.returned}
    buffers = tuple(buffer for buffer in case.buffers if not buffer.returned or buffer.name in names)
    return replace(case, buffers=buffers, returns=tuple(r for r in case.returns if r.name in names))
