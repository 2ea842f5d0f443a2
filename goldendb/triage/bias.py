"""Tells a small systematic error from rounding, which moves as many numbers up as down."""

import math
from collections.abc import Iterable, Iterator

import ml_dtypes
import numpy as np

from goldendb.model.dtypes import Array
from goldendb.triage.moved import Moved
from goldendb.triage.rounding import typical_size

_SAMPLE = 1 << 16
# By Hoeffding's bound, errors that are as likely up as down reach a score of z with a chance below 2 exp(-z^2 / 2).
_SCORE, _SCORE_OF_PART = 3.5, 4.25
FEWEST = math.ceil(_SCORE**2)  # numbers that can reach the score
_ROUNDED_CONSTANT = 2  # in epsilons: x * (1 / 3.f) is biased too, by up to this much
_PARTS = 2, 5, 16
_MANY_ROWS = 32


def bias_of(moved: Moved, inputs: Iterable[tuple[str, Array]] = ()) -> str | None:
    """Describes the systematic error in a field of floats, if it has one.

    `inputs` are flat buffers. An error may follow one of them and yet average to zero.
    """
    errors = _Errors(moved)
    everywhere = np.ones(len(errors.old), bool)
    if found := errors.lean(everywhere, _SCORE):
        return found
    for name, keys in _keys(errors, inputs):
        for low, high in _ranges(keys):
            if found := errors.lean((keys >= low) & (keys <= high), _SCORE_OF_PART):
                return f"{found}, where {name} is from {low:.3g} to {high:.3g}"
    return None


def may_hide_bias(moved: Moved) -> bool:
    """Whether too few numbers moved to show a bias, although all went one way and by more than a step."""
    errors = _Errors(moved)
    if len(np.unique(errors.old)) >= FEWEST:
        return False
    step = float(ml_dtypes.finfo(moved.column.actual.dtype).eps)
    is_one_way = any(abs(np.sign(some).sum()) == len(some) for some in (errors.change, errors.outward))
    return is_one_way and np.abs(errors.change / errors.scale).mean() > max(step, 2 * errors.floor)


class _Errors:
    """Of a sample of the numbers that moved."""

    def __init__(self, moved: Moved) -> None:
        column, step = moved.column, moved.count // _SAMPLE | 1
        self.positions = np.concatenate([some[::step].copy() for some in moved.positions()])
        self.size = len(column.actual)
        self.old = column.expected[self.positions].astype(np.float64)
        self.change = column.actual[self.positions].astype(np.float64) - self.old
        self.outward = self.change * np.sign(self.old)
        # A sum that nearly cancels has the error of its terms.
        self.scale = np.maximum(np.abs(self.old), typical_size(column.expected) or 1)
        # Narrower outputs are usually computed as float32, and rounding them changes a bias in no direction.
        precision = min(ml_dtypes.finfo(column.actual.dtype).eps, np.finfo(np.float32).eps, key=float)
        self.floor = _ROUNDED_CONSTANT * float(precision)
        # Equal numbers are often rounded alike, and so is a row that is divided by its sum. Each gets one vote.
        self._voters = [np.unique(self.old, return_inverse=True)[1]]
        rows = np.unique(self.positions // (column.shape + column.inner or (1,))[-1], return_inverse=True)[1]
        self._voters += [rows] * bool(rows.max() >= _MANY_ROWS)

    def lean(self, chosen: Array, least_score: float) -> str | None:
        """The direction in which the chosen numbers moved together, if they did."""
        scale, found = self.scale[chosen], []
        for signed, words in (
            (self.outward, ("nearer to zero", "further from zero")),
            (self.change, ("lower", "higher")),
        ):
            errors = signed[chosen] / scale
            if abs(errors.mean()) > self.floor:
                score = min(_score(np.bincount(voters[chosen], errors)) for voters in self._voters)
                found.append((score, signed[chosen].mean(), words))
        score, mean, words = max(found, key=lambda test: test[0], default=(0, 0, ("", "")))
        if score < least_score:
            return None
        return f"the values that moved are {words[int(mean > 0)]} by {abs(mean):.2g} on average"


def _score(votes: Array) -> float:
    spread = math.sqrt(np.square(votes).sum())
    return abs(float(votes.sum())) / spread if spread else 0.0


def _keys(errors: _Errors, inputs: Iterable[tuple[str, Array]]) -> Iterator[tuple[str, Array]]:
    yield "the value", errors.old
    for name, values in inputs:
        if len(values) == errors.size:
            yield f"the input {name}", values[errors.positions].astype(np.float64)


def _ranges(keys: Array) -> Iterator[tuple[float, float]]:
    """Coarse ones first, each with an equal share of the keys."""
    if len(ranked := np.sort(keys[np.isfinite(keys)])) >= FEWEST * _PARTS[0]:
        for parts in (parts for parts in _PARTS if len(ranked) >= FEWEST * parts):
            yield from ((some[0], some[-1]) for some in np.array_split(ranked, parts))
