"""Tells a small mistake from rounding, which moves as many numbers up as down, and few of a narrow type."""

import math
from collections.abc import Iterable, Iterator

import ml_dtypes
import numpy as np

from goldendb.model.dtypes import Array
from goldendb.model.tolerance import EXACT
from goldendb.triage.moved import Moved
from goldendb.triage.rounding import sample, sample_step, typical_size

# By Hoeffding's bound, errors that are as likely up as down reach a score of z with a chance below 2 exp(-z^2 / 2).
_SCORE, _SCORE_OF_PART = 3.5, 4.25
FEWEST = math.ceil(_SCORE**2)  # numbers that can reach the score
_ROUNDED_CONSTANT = 2  # in epsilons: x * (1 / 3.f) is biased too, by up to this much
_MEAN_ROUNDING, _WORST_ROUNDING = 32, 128  # in epsilons, of a long sum
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_PARTS = 2, 5, 16
_MANY_ROWS = 32

Direction = tuple[Array, tuple[str, str]]  # a sign for each number, and the words for against it and with it


class Errors:
    """Of a sample of the floats that moved, within the tolerance or not: those within it show a bias too."""

    def __init__(self, beyond_tolerance: Moved) -> None:
        self._column = column = beyond_tolerance.column
        moved = beyond_tolerance if beyond_tolerance.tolerance == EXACT else Moved(column, EXACT)
        self._step = sample_step(moved.count)
        positions = np.concatenate([some[:: self._step].copy() for some in moved.positions()])
        old, new = (side[positions].astype(np.float64) for side in (column.expected, column.actual))
        is_real = np.isfinite(new - old) & (new != old)
        self._positions, self._old, self._change = positions[is_real], old[is_real], (new - old)[is_real]
        # A sum that nearly cancels has the error of its terms.
        self._typical = typical_size(column.expected) or 1
        self._relative = self._change / np.maximum(np.abs(self._old), self._typical)
        # Narrower outputs are usually computed as float32, and rounding them changes a bias in no direction.
        self._epsilon = float(ml_dtypes.finfo(column.actual.dtype).eps)
        self._floor = _ROUNDED_CONSTANT * min(self._epsilon, _FLOAT32_EPSILON)
        self.share = self._step * len(self._old) / len(column.actual)  # of the buffer, that moved

    @property
    def are_few(self) -> bool:
        """Too few to show a bias."""
        return len(np.unique(self._old)) < FEWEST

    @property
    def are_slight(self) -> bool:
        """No more than a few steps of the arithmetic, which in a narrower type move a stray number or two."""
        if self._epsilon > _FLOAT32_EPSILON:
            return len(self._old) <= 2 and not self.exceed_float32
        return not len(self._old) or np.abs(self._relative).mean() <= 2 * self._floor

    @property
    def may_be_shift(self) -> bool:
        """Whether all went one way, or stand out from a buffer that is mostly the same."""
        is_one_way = any(abs(np.sign(self._change) @ signs) == len(signs) for signs, _ in self._directions())
        return not self.are_slight and self._epsilon <= _FLOAT32_EPSILON and (is_one_way or self.share < 0.5)

    @property
    def exceed_float32(self) -> bool:
        """Whether a narrower type moved more than other rounding in float32 can move it.

        An error of a tenth of a step moves a tenth of the numbers by a step. So their count shows its size.
        """
        if self._epsilon <= _FLOAT32_EPSILON:
            return False
        worst = _WORST_ROUNDING * _FLOAT32_EPSILON * np.maximum(np.abs(self._old), self._typical)
        if (np.abs(self._change) > self._spacing(self._old) + worst).any():
            return True
        values = sample(self._column.expected)
        values = values[np.isfinite(values) & (values != 0)]
        errors = _MEAN_ROUNDING * _FLOAT32_EPSILON * np.maximum(np.abs(values), self._typical)
        chances = np.minimum(errors / self._spacing(values), 1)
        expected = chances.sum() * sample_step(len(self._column.expected))
        return bool(self._step * len(self._old) > expected + 3 * math.sqrt(expected))

    def _spacing(self, values: Array) -> Array:
        least = float(ml_dtypes.finfo(self._column.actual.dtype).smallest_normal)
        return np.asarray(self._epsilon * np.exp2(np.floor(np.log2(np.maximum(np.abs(values), least)))))

    def bias(self, inputs: Iterable[tuple[str, Array]]) -> str | None:
        """Describes the systematic error, if there is one.

        `inputs` are flat buffers. An error may follow one of them and yet average to zero.
        """
        if self.are_few:
            return None
        keys, directions = {"the value": self._old}, list(self._directions())
        for name, buffer in inputs:
            if len(buffer) == len(self._column.actual):
                keys[f"the input {name}"] = buffer[self._positions].astype(np.float64)
        voters = self._voters()
        everywhere = np.ones(len(self._old), bool)
        if found := self._lean(everywhere, directions, voters, _SCORE):
            return found
        # A step of an optimizer, or a residual, is a small part of the result. A mistake in it follows its sign.
        updates = [
            (np.sign(np.nan_to_num(self._old - values)), (f"nearer to {name}", f"further from {name}"))
            for name, values in list(keys.items())[1:]
        ]
        if found := self._lean(everywhere, updates, voters, _SCORE_OF_PART):
            return found
        for name, values in keys.items():
            for low, high in _ranges(values):
                if found := self._lean(
                    (values >= low) & (values <= high), directions, voters, _SCORE_OF_PART
                ):
                    return f"{found}, where {name} is from {low:.3g} to {high:.3g}"
        return None

    def _directions(self) -> Iterator[Direction]:
        yield np.sign(self._old), ("nearer to zero", "further from zero")
        yield np.ones(len(self._old)), ("lower", "higher")

    def _voters(self) -> list[Array]:
        """Equal numbers are often rounded alike, and so is a row that is divided by its sum. Each gets one vote."""
        width = (self._column.shape + self._column.inner or (1,))[-1]
        values, rows = (np.unique(k, return_inverse=True)[1] for k in (self._old, self._positions // width))
        return [values, rows] if rows.max() >= _MANY_ROWS else [values]

    def _lean(
        self, chosen: Array, directions: list[Direction], voters: list[Array], least: float
    ) -> str | None:
        """The direction in which the chosen numbers moved together, if they did."""
        found = []
        for signs, words in directions:
            errors = self._relative[chosen] * signs[chosen]
            if abs(errors.mean()) > self._floor:
                score = min(_score(np.bincount(some[chosen], errors)) for some in voters)
                found.append((score, (self._change * signs)[chosen].mean(), words))
        score, mean, words = max(found, key=lambda test: test[0], default=(0, 0, ("", "")))
        if score < least:
            return None
        return f"the values that moved are {words[int(mean > 0)]} by {abs(mean):.2g} on average"


def _score(votes: Array) -> float:
    spread = math.sqrt(np.square(votes).sum())
    return abs(float(votes.sum())) / spread if spread else 0.0


def _ranges(keys: Array) -> Iterator[tuple[float, float]]:
    """Coarse ones first, each with an equal share of the keys."""
    if len(ranked := np.sort(keys[np.isfinite(keys)])) >= FEWEST * _PARTS[0]:
        for parts in (parts for parts in _PARTS if len(ranked) >= FEWEST * parts):
            yield from ((some[0], some[-1]) for some in np.array_split(ranked, parts))
