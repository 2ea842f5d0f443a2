"""Mistakes and harmless rewrites are both computed here, in the precision that a kernel would use."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

from goldendb.model.blob import Blob
from goldendb.model.outcome import Output
from goldendb.model.tolerance import EXACT, Tolerance
from goldendb.triage.accuracy import Accuracy, accuracy
from goldendb.triage.diagnosis import Pair, Symptom
from goldendb.triage.kinds import classify

F = np.float32


def output(array):
    return Output("y", array.dtype.name, array.shape, Blob(array.tobytes()))


def kind_of(formula, old, new, dtype, seed, shape=(64, 256)):
    x = np.random.default_rng(seed).standard_normal(shape, F)
    before, after = (output(formula(x, choice).astype(dtype)) for choice in (old, new))
    return classify(before, after, EXACT, inputs=lambda: [("x", x.ravel())])


def scaled(x, factor):
    return x * F(factor)


def gelu(x, constants):
    root, cubic = map(F, constants)
    return F(0.5) * x * (1 + np.tanh(root * (x + cubic * x * x * x)))


def normalised(x, is_inside):
    variance = x.var(1, keepdims=True)
    return x / (np.sqrt(variance + F(1e-5)) if is_inside else np.sqrt(variance) + F(1e-5))


def wave(x, pi):
    return np.sin(x * F(pi))


def narrowed(x, truncates):
    return (x.view(np.uint32) & 0xFFFF0000).view(F) if truncates else x


def one_row_scaled(x, factor):
    return x * np.where(np.arange(len(x))[:, None] == 3, F(factor), F(1))


def softmax(x, is_serial):
    powers = np.exp(x)
    return powers / (np.cumsum(powers, 1)[:, -1:] if is_serial else powers.sum(1, keepdims=True))


def product(x, splits):
    a, b = np.array_split(x, splits, 1), np.array_split(x[::-1].T, splits)
    return sum(np.cumsum(p[:, :, None] * q[None], 1)[:, -1] for p, q in zip(a, b, strict=True))


def polynomial(x, is_fused):
    wide = x.astype(np.float64 if is_fused else F)
    return (wide * F(1.7) + F(0.3)).astype(F) * x


def divided(x, by_reciprocal):
    return x * F(1 / 7) if by_reciprocal else x / F(7)


def twice_rounded(x, does):
    x = x.astype(bfloat16).astype(F)  # few distinct inputs, each of which is rounded alike every time
    square = x * x
    return (square.astype(bfloat16).astype(F) if does else square) * F(1.3)


def centred(x, dropped):
    return x - x[:, dropped:].sum(1, keepdims=True) / F(x.shape[1])


def updated(x, rate):
    return x - F(rate) * x[::-1]


MISTAKES = [
    (centred, 0, 1, bfloat16),
    (updated, 1e-5, 1.1e-5, F),
    (updated, 1e-3, -1e-3, bfloat16),
    (twice_rounded, False, True, bfloat16),
    (scaled, 1, 1.015, bfloat16),
    (scaled, 1, 1.001, bfloat16),
    (scaled, 1, 1.002, np.float16),
    (scaled, 1, 1.000002, F),
    (scaled, 1, 1.03, float8_e4m3fn),
    (gelu, (0.7978845608, 0.044715), (0.7978845608, 0.044751), F),
    (gelu, (0.7978845608, 0.044715), (0.7978845608, 0.044175), np.float16),
    (gelu, (0.7978845608, 0.044715), (0.7987845608, 0.044715), bfloat16),
    (gelu, (0.7978845608, 0.044715), (0.7978854608, 0.044715), F),
    (normalised, True, False, F),
    (wave, 3.14159265, 3.141592, F),
    (narrowed, False, True, bfloat16),
    (one_row_scaled, 1, 1.015, bfloat16),
]
REWRITES = [(softmax, False, True), (product, 1, 4), (polynomial, False, True), (divided, False, True)]


@pytest.mark.parametrize(("formula", "old", "new", "dtype"), MISTAKES)
def test_a_systematic_error_is_not_rounding(formula, old, new, dtype):
    for seed in range(3):
        assert not kind_of(formula, old, new, dtype, seed).is_benign


@pytest.mark.parametrize(
    ("formula", "old", "new", "dtype"),
    [(*rewrite, dtype) for rewrite in REWRITES for dtype in (F, np.float16)],
)
def test_a_harmless_rewrite_is_rounding(formula, old, new, dtype):
    kinds = [kind_of(formula, old, new, dtype, seed) for seed in range(5)]
    assert {kind.name for kind in kinds if kind} <= {"rounding"}
    assert dtype is np.float16 or all(kinds)


def test_the_direction_and_the_place_of_a_bias_are_named():
    phrase = kind_of(one_row_scaled, 1, 0.985, bfloat16, 0).phrase
    assert phrase.startswith(
        "a systematic error, only row 3: the values that moved are nearer to zero by 0.01"
    )


@pytest.mark.parametrize(("error", "is_suggested"), [(None, False), (2.0, False), (1.0, True)])
def test_only_a_reference_vouches_for_narrow_arithmetic(error, is_suggested):
    kind, y = kind_of(twice_rounded, False, True, bfloat16, 0), output(F([0]))
    symptom = Symptom(Pair("golden", y, y, EXACT, False), kind, error and Accuracy(1.0, error))
    assert kind.name == "precision"
    assert bool(symptom.suggestion) == is_suggested


def test_the_values_within_the_tolerance_show_a_bias_too():
    old = np.random.default_rng(0).uniform(1, 2, 1000).astype(F)
    steps = np.where(np.arange(1000) % 40 == 7, np.resize([21, 21, -21], 1000), 20).astype(np.int32)
    new = (old.view(np.int32) + steps).view(F)
    assert classify(output(old), output(new), Tolerance(ulp=20)).name in ("bias", "offset")


def test_one_number_cannot_show_that_it_was_only_rounded():
    loss = np.array([2.0], bfloat16)
    assert classify(output(loss), output(loss * bfloat16(1.016)), EXACT).name == "small"


@pytest.mark.parametrize(
    ("golden", "actual", "trend"),
    [
        ([1, 4], [1, 3], "nearer"),
        ([1, 2], [1, 2.5], "further"),
        ([0, 2], [1, 3], "as near"),
        ([1, 9], [1, np.nan], "further"),
    ],
)
def test_a_reference_says_which_result_is_better(golden, actual, trend):
    assert accuracy(*(output(F(side)) for side in ([1, 2], golden, actual)), False).trend == trend
