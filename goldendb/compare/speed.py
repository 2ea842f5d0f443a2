"""Judges two programs' speeds from paired observations."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

# Student's t for a two-sided 99% interval, by the number of observations. A rematch looks only at these counts.
_T = {4: 5.841, 6: 4.032, 8: 3.499, 12: 3.106, 16: 2.947, 24: 2.807, 32: 2.744, 48: 2.685, 64: 2.656}
LOOKS = tuple(_T)

_NOTABLE_CHANGE = 1.15


@dataclass(frozen=True)
class Estimate:
    """Of the new time over the old."""

    ratio: float
    low: float
    high: float

    def verdict(self, threshold_percent: float) -> Literal["same", "slower", "faster", "unsure"]:
        """Only where the whole interval lies on one side of the threshold."""
        limit = 1 + threshold_percent / 100
        if self.low > limit:
            return "slower"
        if self.high < 1 / limit:
            return "faster"
        return "same" if 1 / limit <= self.low and self.high <= limit else "unsure"


def estimate(log_ratios: Sequence[float]) -> Estimate:
    """From independent observations, at least four. Between two of `LOOKS`, the interval is a little too wide."""
    mean = statistics.fmean(log_ratios)
    margin = (
        _T[max(count for count in LOOKS if count <= len(log_ratios))]
        * statistics.stdev(log_ratios)
        / math.sqrt(len(log_ratios))
    )
    return Estimate(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


def overall(ratios: Sequence[float]) -> Estimate | None:
    """The geometric mean over many cases, which shows a change that is lost in the noise of each."""
    return estimate(list(map(math.log, ratios))) if len(ratios) >= LOOKS[0] else None


def typical(samples: Sequence[float]) -> float:
    """The mean without the slowest quarter.

    Interruptions only add time. And a GPU's short samples fall on two levels, between which a median would jump.
    """
    kept = sorted(samples)[: len(samples) - len(samples) // 4]
    return max(statistics.fmean(kept), 1e-9)


def environment_change(samples: Sequence[float], baseline_median: float) -> float | None:
    """The ratio of the same code's times on two days, if every sample of today's is clearly off."""
    if baseline_median <= 0:
        return None
    is_off = (
        min(samples) > baseline_median * _NOTABLE_CHANGE or max(samples) < baseline_median / _NOTABLE_CHANGE
    )
    return statistics.median(samples) / baseline_median if is_off else None
