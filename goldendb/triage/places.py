"""Patterns in where a buffer differs, which point at indexing and not at arithmetic."""

import math

import numpy as np

from goldendb.model.chunks import spans
from goldendb.model.dtypes import Array

_PERIODS = tuple(1 << power for power in range(1, 11))
_WARP = 32
_CHUNK = 1 << 16
_FEWEST_REPEATS = 3
_DENSE = 0.75  # of the places that a pattern predicts; at the others the wrong value may be right by chance

Pattern = tuple[str, str]  # a kind, and a phrase


def pattern_of(differs: Array) -> Pattern | None:
    """`differs` has the buffer's shape, and is true somewhere."""
    shape, differs = differs.shape, np.atleast_1d(np.squeeze(differs))
    if differs.all():
        return None
    return _row(differs, shape) or _tail(differs) or _column(differs) or _stride(differs.reshape(-1))


def _row(differs: Array, shape: tuple[int, ...]) -> Pattern | None:
    """`shape` is the buffer's, with the axes of length 1."""
    if differs.ndim < 2 or np.count_nonzero(differs) < 2:
        return None
    for depth in range(differs.ndim - 1, 0, -1):
        rows = differs.reshape(math.prod(differs.shape[:depth]), -1).any(axis=1)
        if np.count_nonzero(rows) == 1:
            if differs.ndim == 2:
                return "row", f"only row {rows.argmax()}"
            axes = np.flatnonzero(np.array(shape) > 1)[depth]
            index = [
                *map(str, np.unravel_index(int(rows.argmax()), shape[:axes])),
                *":" * (len(shape) - axes),
            ]
            return "row", f"only the slice [{', '.join(index)}]"
    return None


def _tail(differs: Array) -> Pattern | None:
    if count := _trailing(differs.reshape(-1)):
        rows, rest = divmod(count, differs.shape[-1])
        if rows > 1 and not rest:
            return "tail", f"only the last {rows:,} rows"
        return "tail", "only the last element" if count == 1 else f"only the last {count:,} elements"
    if differs.ndim > 1:
        columns = differs.reshape(-1, differs.shape[-1])
        if (count := _trailing(np.asarray(columns.any(axis=0)))) > 1 and columns[:, -count:].mean() >= _DENSE:
            return "tail", f"only the last {count:,} elements of each row"
    return None


def _trailing(flat: Array) -> int:
    """The length of a dense stretch at the end, within the second half, before which nothing differs."""
    count = len(flat) - int(flat.argmax())
    return count if count <= len(flat) // 2 and flat[-count:].mean() >= _DENSE else 0


def _column(differs: Array) -> Pattern | None:
    if differs.ndim < 2 or np.count_nonzero(differs) < 2:
        return None
    columns = differs.reshape(-1, differs.shape[-1]).any(axis=0)
    if np.count_nonzero(columns) != 1:
        return None
    at = columns.argmax()
    return "stride", f"only column {at}" if differs.ndim == 2 else f"only index {at} of the last axis"


def _stride(flat: Array) -> Pattern | None:
    if (count := np.count_nonzero(flat)) < _FEWEST_REPEATS:
        return None
    first, step, hit = int(flat.argmax()), 0, np.zeros(_PERIODS[-1], bool)
    for span in spans(len(flat), _CHUNK):
        positions = span.start + np.flatnonzero(flat[span])
        step = step if step == 1 else int(np.gcd.reduce(positions - first, initial=step))
        hit[positions % len(hit)] = True
    if step > 1 and flat[first % step :: step].mean() >= _DENSE:
        return "stride", _lanes([first % step], step)
    for period in (period for period in _PERIODS if _FEWEST_REPEATS * period <= len(flat)):
        lanes = np.flatnonzero(hit.reshape(-1, period).any(axis=0))
        expected = len(lanes) * len(flat) / period
        if len(lanes) < period and count >= 0.95 * expected:
            return "stride", _lanes(lanes.tolist(), period)
    return None


def _lanes(lanes: list[int], period: int) -> str:
    if len(lanes) > 2 and lanes[-1] - lanes[0] == len(lanes) - 1:
        listed = f"{lanes[0]} to {lanes[-1]}"
    else:
        listed = ", ".join(map(str, lanes[:6])) + (", ..." if len(lanes) > 6 else "")
    if period == _WARP:
        return f"only lane{'s' * (len(lanes) > 1)} {listed} of every 32"
    return f"only where index % {period} is {listed}"
