"""Finds where a series of timings changes level, at once or slowly."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from goldendb.model.dtypes import Array

_SHORTEST_LEVEL = 3  # fewer runs are a spike
_LONGEST_BURST = 4
_PENALTY = 5.0  # of a further level, in variances for each e-fold of the series' length
_SPIKE = 3.0  # in standard deviations, from the median of five neighbours
_SMALLEST_STEP = 0.025  # relative
_SMALLEST_STEP_IN_NOISE = 1.0
_SMALLEST_DRIFT = 0.03
_SHORTEST_DRIFT = 15


@dataclass(frozen=True)
class Change:
    kind: Literal["step", "drift"]
    first: int  # the first index of the new level, or of the drift
    last: int  # of the drift; for a step, the same as `first`
    before: float
    after: float


def changepoints(values: Iterable[float]) -> list[int]:
    """Returns the indices at which a series of timings, given oldest first, changes to a new level.

    A level lasts for at least three values, and differs from the previous one by at least 2.5%. NaNs are
    ignored.
    """
    series = _Series(values)
    return [int(series.indices[start]) for start in series.steps()]


def changes(values: Iterable[float]) -> list[Change]:
    """Steps, except that where a slope explains a stretch better than its levels do, that is one drift."""
    series = _Series(values)
    bounds = [0, *series.steps(), len(series.values)]
    found, level, previous = [], 0, None
    while level < len(bounds) - 1 and len(series.values):
        start = bounds[level]
        stretches = (last for last in range(min(len(bounds) - 1, level + 30), level, -1))
        drift_end = next((last for last in stretches if series.is_drift(bounds[level : last + 1])), None)
        level = drift_end or level + 1
        end = bounds[level]
        opening, closing = series.line(start, end)[:2] if drift_end else [series.level(start, end)] * 2
        first, last = int(series.indices[start]), int(series.indices[end - 1])
        if previous is not None and series.is_step(opening - previous):
            found.append(Change("step", first, first, series.plain(previous), series.plain(opening)))
        if drift_end:
            found.append(Change("drift", first, last, series.plain(opening), series.plain(closing)))
        previous = closing
    return found


class _Series:
    """Logarithms, in which a timing's noise has one size at every level, with the spikes taken out."""

    def __init__(self, values: Iterable[float]) -> None:
        given = np.fromiter(values, float)
        self.indices = np.flatnonzero(np.isfinite(given))
        given = given[self.indices]
        self._is_logarithmic = bool((given > 0).all())
        self._scale = 1.0 if self._is_logarithmic else float(np.abs(given).max()) or 1.0
        self.values: Array = np.log(given) if self._is_logarithmic else given / self._scale
        self.noise = 1e-4
        if len(given) >= 2 * _SHORTEST_LEVEL:
            self.noise = max(_noise(self.values), self.noise)
            self.values = _without_spikes(self.values, self.noise)
        # A short series gives a poor estimate of its own noise.
        count = max(len(given), 2)
        self._penalty = _PENALTY * math.log(max(count, 100)) * (1 + 10 / count) * self.noise**2

    def plain(self, value: float) -> float:
        return math.exp(value) if self._is_logarithmic else value * self._scale

    def level(self, start: int, end: int) -> float:
        return float(self.values[start:end].mean())

    def is_step(self, size: float) -> bool:
        return abs(size) >= max(_SMALLEST_STEP, _SMALLEST_STEP_IN_NOISE * self.noise)

    def steps(self) -> list[int]:
        bounds = [0, *_partition(self.values, self._penalty), len(self.values)]
        for index in range(len(bounds) - 3, 0, -1):
            if index + 2 < len(bounds) and self._is_burst(*bounds[index - 1 : index + 3]):
                del bounds[index : index + 2]
        while len(bounds) > 2:
            sizes = np.abs(np.diff([self.level(*pair) for pair in pairwise(bounds)]))
            if self.is_step(sizes.min()):
                break
            del bounds[1 + int(sizes.argmin())]
        return bounds[1:-1]

    def _is_burst(self, before: int, start: int, end: int, after: int) -> bool:
        """A brief level after which the series is back where it was, as when a machine was busy."""
        return end - start <= _LONGEST_BURST and not self.is_step(
            self.level(before, start) - self.level(end, after)
        )

    def line(self, start: int, end: int) -> tuple[float, float, float]:
        """The best line's first and last value, and its squared error."""
        part = self.values[start:end]
        x = np.linspace(-1, 1, len(part))
        rise = float(x @ part / (x @ x))
        return (
            float(part.mean()) - rise,
            float(part.mean()) + rise,
            float(((part - part.mean() - rise * x) ** 2).sum()),
        )

    def is_drift(self, bounds: list[int]) -> bool:
        if bounds[-1] - bounds[0] < _SHORTEST_DRIFT:
            return False
        first, last, error = self.line(bounds[0], bounds[-1])
        levels = sum(self.values[start:end].var() * (end - start) for start, end in pairwise(bounds))
        # A slope costs what one more level does.
        return abs(last - first) >= _SMALLEST_DRIFT and bool(
            error + self._penalty < levels + self._penalty * (len(bounds) - 2)
        )


def _noise(values: Array) -> float:
    """From the differences of neighbours, to which a step or spike adds only an outlier."""
    gaps = np.abs(np.diff(values))
    rough = max(float(np.median(gaps)) / 0.6745, float(np.quantile(gaps, 0.75, method="lower")) / 1.1503)
    return math.sqrt(np.mean(gaps[gaps <= 3.5 * rough] ** 2) / 2)


def _without_spikes(values: Array, noise: float) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(values, 2 * _SHORTEST_LEVEL - 1)
    medians = np.pad(np.median(windows, axis=1), _SHORTEST_LEVEL - 1, mode="edge")
    return np.where(np.abs(values - medians) > _SPIKE * noise, medians, values)


def _partition(values: Array, penalty: float) -> list[int]:
    """The boundaries with the least squared error plus a penalty for each: Killick's PELT."""
    count = len(values)
    if count < 2 * _SHORTEST_LEVEL:
        return []
    sums = np.concatenate([[0], np.cumsum(values - values.mean())])
    best, previous = np.zeros(count + 1), np.zeros(count + 1, int)
    starts = np.array([0])
    for end in range(_SHORTEST_LEVEL, count + 1):
        if end >= 2 * _SHORTEST_LEVEL:
            starts = np.append(starts, end - _SHORTEST_LEVEL)
        costs = best[starts] - (sums[end] - sums[starts]) ** 2 / (end - starts)
        choice = costs.argmin()
        best[end], previous[end] = costs[choice] + penalty, starts[choice]
        # With a shortest level, a start that has just lost may still serve the next ends: hence the margin.
        starts = starts[costs <= best[end] + penalty]
    bounds = [int(previous[count])]
    while bounds[-1]:
        bounds.append(int(previous[bounds[-1]]))
    return bounds[-2::-1]
