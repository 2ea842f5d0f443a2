"""Measures how much of each buffer a launch writes and reads, by launching it on buffers that are far too large.

An element is written if it changes. It is read if the outputs change with it.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from goldendb.model.blob import Blob
from goldendb.model.case import Bytes, Case
from goldendb.model.dtypes import Array, bits_of, leaves, view
from goldendb.model.tolerance import EXACT
from goldendb.worker import tasks

Arrays = dict[str, Array]

_NUDGE = 32  # far from the other floats, and finite in every type


class Failed(Exception):
    """The launch faulted, or left its buffers."""


@dataclass(frozen=True)
class Reach:
    written: int = 0  # the elements up to the last that it writes
    has_gaps: bool = False  # among those
    read: int = 0  # the least of the lengths offered that holds all that it reads; 0 if it reads none
    values: Array | None = None  # the numbers that it wrote
    is_unchanged: bool = False  # it is written only with other contents than the drafted ones
    added: float = 0  # to a buffer with a tolerance: the usual size of what it holds after starting as zeros


def measure(
    case: Case, launch: Callable[[Case], Arrays], lengths: Mapping[str, Sequence[int]]
) -> dict[str, Reach]:
    """Of the buffers that have `lengths`, which ascend. Those that may be written are `inout`. Raises `Failed`.

    Of the variables that are compared, it tells only what was written.
    """
    case = tasks.resolve(case)
    initial = {
        b.name: view(b.contents.data.data, b.dtype, (-1,))
        for b in case.buffers
        if isinstance(b.contents, Bytes)
    }
    first = launch(case)
    written = {name: _differ(first[name], initial[name], exactly=True) for name in lengths if name in first}

    def nudged(name: str, start: int) -> tuple[Array, Arrays | None]:
        return holding(name, _nudged(initial[name], start))

    def holding(name: str, array: Array) -> tuple[Array, Arrays | None]:
        contents = Bytes(Blob(array.tobytes()))
        buffers = tuple(replace(b, contents=contents) if b.name == name else b for b in case.buffers)
        try:
            return array, launch(replace(case, buffers=buffers))
        except Failed:
            return array, None

    def has_changed(name: str, outputs: Arrays | None) -> bool:
        if outputs is None:
            return True
        # The nudge itself shows in its own buffer, wherever nothing was written over it.
        places = {other: written[name] if other == name else slice(None) for other in first}
        return any(_differ(first[other][at], outputs[other][at]).any() for other, at in places.items())

    found, loose = {}, {b.name for b in case.buffers if b.tolerance != EXACT}
    for name in first.keys() & {b.name for b in case.buffers if b.symbol}:
        if (changed := _differ(first[name], np.zeros_like(first[name]), exactly=True)).any():
            numbers = _numbers(first[name][changed])
            found[name] = Reach(len(changed), values=numbers, added=_usual_size(numbers))
    for name, offered in lengths.items():
        is_changed, added = name in written and written[name].any(), 0.0
        # A small sum may be lost in rounding, unless it starts from zero.
        if name in loose and (outputs := holding(name, zeros := np.zeros_like(initial[name]))[1]):
            written[name] |= (changed := _differ(outputs[name], zeros, exactly=True))
            added = _usual_size(_numbers(outputs[name][changed]))
        array, outputs = nudged(name, 0)
        if outputs and name in written:  # a write may have left the first value as it was
            written[name] |= _differ(outputs[name], array, exactly=True)
        places = np.flatnonzero(written.get(name, ()))
        end, read = int(places[-1]) + 1 if len(places) else 0, 0
        if has_changed(name, outputs):
            longer = [length for length in offered if length >= end]
            at = bisect_left(longer, True, key=lambda start: not has_changed(name, nudged(name, start)[1]))
            read = longer[at] if at < len(longer) else len(initial[name])
        values = _numbers(first[name][places]) if end else None
        found[name] = Reach(end, len(places) < end, read, values, not (is_changed or added), added)
    return found


def _nudged(array: Array, start: int) -> Array:
    """Integers stay within their range, since they may be indices. A softmax would not notice floats that only shift."""
    changed = np.frombuffer(bytearray(array.tobytes()), array.dtype)
    for _, leaf in leaves(changed[start:]):
        if leaf.dtype.kind == "b":
            leaf[...] = ~leaf
        elif leaf.dtype.kind in "iu":
            leaf[...] = np.where(leaf > 0, leaf - 1, leaf + 1)
        else:
            leaf[...] = (_NUDGE - 2 * leaf.astype(np.float64)).astype(leaf.dtype)
    return changed


def _differ(ours: Array, theirs: Array, exactly: bool = False) -> Array:
    """For each element. The order of atomics may move a float a little from one launch to the next."""
    found = np.zeros(len(ours), bool)
    for (_, left), (_, right) in zip(leaves(ours), leaves(theirs), strict=True):
        unequal = bits_of(left) != bits_of(right)
        if not exactly and left.dtype.kind not in "biu" and unequal.any():
            with np.errstate(all="ignore"):
                one, other = (side[unequal].astype(np.float64) for side in (left, right))
                unequal[unequal.copy()] = ~np.isclose(one, other, rtol=1e-4, atol=1e-6, equal_nan=True)
        found |= unequal.any(axis=tuple(range(1, unequal.ndim)))
    return found


def _usual_size(numbers: Array) -> float:
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    return float(np.median(sizes)) if len(sizes) else 0.0


def _numbers(array: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.concatenate([leaf.astype(np.float64).ravel() for _, leaf in leaves(array)])
