"""Half precision, intrinsics and math, against NumPy, ml_dtypes and Python's integers, on every backend."""

import math
from statistics import NormalDist

import numpy as np
import pytest
from compilers.host import edges
from compilers.host.harness import runner
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

ONE = np.ones(1, np.float32)


@pytest.fixture
def run(backend):
    return runner("numbers.cu", backend)


@pytest.mark.parametrize(("name", "dtype"), [("half", np.float16), ("nv_bfloat16", bfloat16)])
def test_every_narrow_value_rounds_as_numpy_does(run, name, dtype):
    random = np.random.default_rng(1)
    a = np.arange(65536, dtype=np.uint16).view(dtype)
    b = random.permutation(a)
    with np.errstate(all="ignore"):
        x, y = a.astype(np.float32), b.astype(np.float32)
        ties = x / 2 + np.roll(x, 1) / 2
        wide = (ties.view(np.int32) + random.integers(-1, 2, 65536, np.int32)).view(np.float32)
        expected = np.column_stack([wide, x, x + y, x - y, x * y, np.fmax(x, y), np.floor(x), x < y])
        expected[:, 5] = np.where(np.isnan(x), y, np.where(np.isnan(y), x, expected[:, 5]))  # signalling NaNs
        out = run(f"narrow<{name}>", 256, 256, np.column_stack([a, b]), wide, np.zeros((65536, 8), dtype))
        assert_array_equal(out.astype(np.float32), expected.astype(dtype).astype(np.float32))


def test_directed_rounding_to_half(run):
    values = np.float32([1.0001, -1.0001, 1e5, -1e5, 1e-10, 2])
    step, tiny = 1 + 2**-10, 2**-24
    expected = [
        [1, step, 1],
        [-step, -1, -1],
        [65504, np.inf, 65504],
        [-np.inf, -65504, -65504],
        [0, tiny, 0],
    ]
    assert_array_equal(run("directed_half", 1, 6, values, np.zeros((6, 3), np.float16)), [*expected, [2] * 3])


def test_narrow_results_are_rounded_once(run):
    expected = [1.5 + 2**-10, 1 + 2**-10, 2.0**60 + 2.0**53, 1.5 + 2**-7]
    assert_array_equal(run("rounded_once", 1, 1, ONE, np.zeros(4, np.float32)), expected)


def test_conversion_intrinsics_round_and_saturate(run):
    values = np.float32([2.5, -3.5, 1e20, -1e20, np.nan])
    expected = [
        [2, 2, 3, 2, 2],
        [-4, -3, -3, -4, 0],
        [2**31 - 1] * 4 + [2**32 - 1],
        [-(2**31)] * 4 + [0],
        [0] * 5,
    ]
    assert_array_equal(run("conversions", 1, 5, values, np.zeros((5, 5), np.int64)), expected)


@pytest.mark.parametrize("name", ["half", "nv_bfloat16"])
def test_narrow_values_and_rounding_functions_saturate(run, name):
    # As cuda_fp16.hpp's host code does, and PTX's cvt, for which NaN is 0 unless the integer has 64 bits.
    values = np.float32([300, -2.5, np.inf, -np.inf, np.nan])
    expected = [
        [255, 300, 300, 300, 300, 300, 300, 300],
        [0, -2, 0, -2, -2, -2, -3, -3],
        [255, 2**31 - 1, 2**32 - 1, 2**15 - 1, *[2**63 - 1] * 4],
        [0, -(2**31), 0, -(2**15), *[-(2**63)] * 4],
        [0, 0, 0, 0, *[-(2**63)] * 4],
    ]
    assert_array_equal(run(f"saturating<{name}>", 1, 5, values, np.zeros((5, 8), np.int64)), expected)


def test_minus_zero_is_less_than_zero_and_nan_loses(run):
    # As PTX's min and max.
    pairs = np.float32([[-0.0, 0], [0, -0.0], [np.nan, -1], [1, np.nan]])
    expected = [
        [0.0] * 5 + [-0.0] + [-0.0] * 5 + [0.0],
        [0.0] * 5 + [0.0] + [-0.0] * 5 + [-0.0],
        [-1.0] * 5 + [-0.0] + [-1.0] * 5 + [-1.0],
        [1.0] * 5 + [2.0] + [1.0] * 5 + [0.0],
    ]
    assert repr(run("extremes", 1, 4, pairs, np.zeros((4, 12))).tolist()) == repr(expected)


def test_special_values_of_functions_that_the_c_library_lacks(run):
    # From crt/math_functions.h. In PTX, __powf(x, y) is ex2(y * lg2(x)).
    assert_array_equal(run("special_values", 1, 1, ONE, np.zeros(6, np.float32)), [np.nan] * 5 + [np.inf])


def test_cpu_agrees_with_the_gpu_on_edge_values(gpu):
    (widths, expected), (_, actual) = edges.results(gpu), edges.results("cpu")
    assert list(edges.differences(edges.EXPRESSIONS, widths, expected, actual)) == []


def test_directed_arithmetic(run):
    above, below, third = 1 + 2**-23, 1 - 2**-24, np.float32(1 / 3)  # which rounds up
    expected = [above, below, 1, np.nextafter(third, np.float32(0)), third, 16777218, above, below]
    assert_array_equal(run("directed", 1, 1, ONE, np.zeros(8, np.float32)), expected)


def expected_bits(a, b):
    def parts(word, dtype):
        return np.uint32([word]).view(dtype).astype(np.int64)

    def word(values, dtype):
        return int(np.asarray(values).astype(dtype).view(np.uint32)[0])

    signed_a, signed_b = int(parts(a, "i4")[0]), int(parts(b, "i4")[0])
    bytes_a, bytes_b = parts(a, "u1"), parts(b, "u1")
    return [
        *(a.bit_count(), 32 - a.bit_length(), (a & -a).bit_length(), int(f"{a:032b}"[::-1], 2)),
        *(a * b >> 32, signed_a * signed_b >> 32, (a & 0xFFFFFF) * (b & 0xFFFFFF), b << 4 | a >> 28, b),
        word([bytes_a[0], bytes_b[1], bytes_a[2], bytes_b[3]], "u1"),
        *(abs(a - b) + 1, min(a, b), max(signed_a, signed_b), int(parts(a, "i1") @ parts(b, "i1")) + 5),
        word(np.minimum(bytes_a + bytes_b, 255), "u1"),
        word(np.clip(parts(a, "i2") - parts(b, "i2"), -32768, 32767), "i2"),
        word((parts(a, "i1") > parts(b, "i1")) * 255, "u1"),
        word((bytes_a + bytes_b + 1) // 2, "u1"),
        int(abs(bytes_a - bytes_b).sum()),
    ]


def test_integer_and_simd_intrinsics(run):
    pairs = np.random.default_rng(2).integers(0, 2**32, (64, 2), np.uint32)
    pairs[:3] = [[0, 0], [2**32 - 1, 1], [2**31, 2**31]]
    expected = [[value % 2**32 for value in expected_bits(*pair)] for pair in pairs.tolist()]
    assert_array_equal(run("bits", 1, 64, pairs, np.zeros((64, 19), np.uint32)), expected)


def test_math_functions(run):
    values = [1e-3, 0.2, 0.45, 0.7, 0.999]
    out = run("functions", 1, 5, np.array(values), np.zeros((5, 20)))
    normal = NormalDist()
    for x, row in zip(values, out, strict=True):
        doubles = [x**-0.5, x ** (-1 / 3), math.sin(math.pi * x), math.cos(math.pi * x), normal.cdf(x)]
        doubles += [normal.inv_cdf(x), x, x / 1e9, math.exp(x * x) * math.erfc(x), np.i0(x)]
        doubles += [math.hypot(x, 2, 3), (complex(x, 2) / complex(3, -x)).imag]
        assert_allclose(row[:12], doubles, rtol=1e-12)
        assert_allclose(
            row[12:], [x**-0.5, math.exp(x), 1 / x, np.clip(3 * x - 1, 0, 1), x, 4, x, math.pi], 1e-6
        )
