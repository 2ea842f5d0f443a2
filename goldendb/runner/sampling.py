"""Decides how many timing samples a run takes."""

import statistics
import time

from goldendb.model.outcome import Timing
from goldendb.runner.loaded import LoadedCase

_BUDGET_SECONDS = 0.02
_FEWEST, _USUAL, _MOST = 3, 8, 64
_WANTED_ERROR, _RESOLUTION_SECONDS = 0.01, 2e-7  # of the median: the larger of the two will do


def measure(loaded: LoadedCase, launch_seconds: float) -> Timing:
    """The checked launches were the warm-up, and `launch_seconds` bounds what one costs."""
    loaded.prepare_timing()
    start = time.perf_counter()
    affordable = int(_BUDGET_SECONDS / launch_seconds)
    samples = loaded.time(1 if launch_seconds > 1 else max(_FEWEST, min(_USUAL, affordable)))
    while (
        len(samples) < _MOST
        and 2 * (time.perf_counter() - start) < _BUDGET_SECONDS
        and not _is_settled(samples)
    ):
        samples += loaded.time(min(len(samples), _MOST - len(samples)))
    return Timing("run", loaded.program.timing_method, tuple(samples))


def _is_settled(samples: list[float]) -> bool:
    if len(samples) < _USUAL:
        return False
    median = statistics.median(samples)
    deviation = 1.4826 * statistics.median(abs(sample - median) for sample in samples)
    error: float = 1.2533 * deviation / len(samples) ** 0.5
    return error <= max(_WANTED_ERROR * median, _RESOLUTION_SECONDS)
