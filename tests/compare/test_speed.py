import math

import numpy as np
import pytest

from goldendb.compare.changepoints import changepoints, changes
from goldendb.compare.speed import Estimate, environment_change, estimate, typical
from goldendb.report.trends import sparkline


def noisy(levels, noise=0.01, seed=0):
    return np.asarray(levels) * np.exp(np.random.default_rng(seed).normal(0, noise, len(levels)))


def test_the_interval_is_students():
    # Mean 0.1, standard error 0.01, and t(0.995, 3) = 5.841.
    spread = 0.01 * math.sqrt(3)
    found = estimate([0.1 - spread, 0.1 + spread] * 2)
    assert [math.log(x) for x in (found.low, found.ratio, found.high)] == pytest.approx(
        [0.04159, 0.1, 0.15841]
    )


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.031, 1.2, "slower"),
        (1.02, 1.2, "unsure"),
        (0.98, 1.029, "same"),
        (0.9, 1.0, "unsure"),
        (0.8, 0.96, "faster"),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, verdict):
    assert Estimate((low + high) / 2, low, high).verdict(3) == verdict


def test_an_interruption_does_not_move_the_typical_time():
    assert typical([1, 3, 2, 500]) == 2


def test_the_environment_is_blamed_only_when_every_sample_is_off():
    assert environment_change([1.5, 2, 2.5], 1) == 2
    assert environment_change([1, 2, 2.5], 1) is None


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([], []),
        ([1, 2], []),
        ([1] * 50, []),
        ([1] * 30 + [1.1] * 30 + [0.9] * 10, [30, 60]),
        ([1] * 50 + [1.2] * 3, [50]),
        ([1] * 50 + [1.5], []),
        ([1] * 20 + [2] * 4 + [1] * 20, []),
        ([1] * 10 + [math.nan] * 2 + [2] * 10, [12]),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.01])
def test_changepoints(levels, expected, noise):
    assert changepoints(noisy(levels, noise)) == expected


def test_a_series_may_hold_zeros():
    assert changepoints([0] * 10 + [5] * 10) == [10]
    assert changepoints([0] * 10) == []


def test_a_slope_is_one_drift_and_a_step_is_none():
    (drift,) = changes(noisy(np.geomspace(1, 1.2, 120)))
    assert (drift.kind, drift.after / drift.before) == ("drift", pytest.approx(1.2, abs=0.01))
    (step,) = changes(noisy([1] * 60 + [1.2] * 60))
    assert (step.kind, step.first, step.after / step.before) == ("step", 60, pytest.approx(1.2, abs=0.01))


def test_sparkline():
    assert sparkline([1, 1, 8, 4]) == "▁▁█▄"
