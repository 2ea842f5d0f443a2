"""Inputs must be the same for ever, so these values may never change."""

import math

import numpy as np
import pytest

from goldendb.model.case import Arange, Buffer, Fill, Random
from goldendb.model.dtypes import Field, Record, view
from goldendb.model.inputs import materialize

# The first outputs of PCG64 for the seed 0xdeadbeaf, from NumPy's own test vectors (pcg64-testset-1.csv).
SEED = 0xDEADBEAF
RAW = [0x60D24054E17A0698, 0xD5E79D89856E4F12, 0xD254972FE64BD782, 0xF1E3072A53C72571]


def made(contents, dtype, count):
    return view(materialize(Buffer("x", dtype, (count,), contents=contents)).data.data, dtype, (count,))


def test_uniform_scales_the_top_53_bits():
    assert made(Random(SEED, "uniform", (-1, 3)), "float64", 4).tolist() == [
        (r >> 11) / 2**53 * 4 - 1 for r in RAW
    ]


def test_integers_are_remainders():
    assert made(Random(SEED, "integer", (-5, 95)), "int8", 4).tolist() == [r % 100 - 5 for r in RAW]
    assert made(Random(SEED, "integer", (0, 2**64)), "uint64", 4).tolist() == RAW


def test_normal_is_the_polar_method():
    u, v = (2 * (r >> 11) / 2**53 - 1 for r in RAW[:2])
    square = u * u + v * v
    values = made(Random(SEED, "normal", (10, 2)), "float64", 200_000)
    assert values[0] == pytest.approx(10 + 2 * u * math.sqrt(-2 * math.log(square) / square), rel=1e-15)
    assert (values.mean(), values.std()) == pytest.approx((10, 2), abs=0.02)
    assert np.mean(abs(values - 10) > 4) == pytest.approx(0.0455, abs=0.002)


@pytest.mark.parametrize("contents", [Random(1, "normal", (0, 1)), Random(1, "uniform", (0, 1))])
def test_a_longer_buffer_begins_like_a_shorter_one(contents):
    assert np.array_equal(made(contents, "float32", 100_000)[:70_000], made(contents, "float32", 70_000))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rounding_never_reaches_high(dtype):
    assert made(Random(1, "uniform", (0, 1)), dtype, 50_000).astype(float).max() < 1


def test_struct_padding_is_zero():
    dtype = Record((Field("a", "int8", 0), Field("b", "int32", 4)), 8)
    assert made(Arange(), dtype, 2).tobytes() == bytes(8) + b"\1\0\0\0\1\0\0\0"


PAIR = Record((Field("a", "float16", 0), Field("v", "float32", 4, (2,))), 16)


@pytest.mark.parametrize(
    ("contents", "dtype", "digest"),
    [
        (Random(1, "uniform", (-1, 3)), "bfloat16", "69f4c553544732eb"),
        (Random(2, "integer", (-5, 95)), "int64", "cd1227a7c57a3495"),
        (Random(3, "normal", (1, 2)), PAIR, "08e4012f758921bf"),
        (Arange(), PAIR, "32f1a00cb5d1f4d2"),
        (Fill(bytes(range(16))), PAIR, "2d2a0eeccfd27bae"),
    ],
)
def test_many_chunks_give_the_bytes_of_the_first_release(contents, dtype, digest):
    assert materialize(Buffer("x", dtype, (600_001,), contents=contents)).data.digest.startswith(digest)
