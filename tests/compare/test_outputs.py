import ml_dtypes
import numpy as np
import pytest

from goldendb.compare.numbers import ulp_distance
from goldendb.compare.outputs import compare
from goldendb.compare.verdicts import decide
from goldendb.model.blob import Blob
from goldendb.model.casting import from_numpy
from goldendb.model.outcome import Finding, Output
from goldendb.model.tolerance import Tolerance

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


def output(array, unwritten=None):
    mask = unwritten and Blob(bytes(unwritten))
    return Output("y", from_numpy(array.dtype), array.shape, Blob(array.tobytes()), mask)


def difference(expected, actual, dtype=np.float32, unordered=False, **tolerance):
    sides = (output(np.array(values, dtype)) for values in (expected, actual))
    return compare(*sides, Tolerance(**tolerance), unordered)


@pytest.mark.parametrize(("dtype", "fraction_bits"), list(zip(FLOATS, [10, 7, 23, 52], strict=True)))
def test_one_and_two_are_a_binade_apart(dtype, fraction_bits):
    assert ulp_distance(np.array([1], dtype), np.array([2], dtype))[0] == 2**fraction_bits


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("tolerance", [{}, {"ulp": 4}, {"ulp": 2**62}, {"atol": 1e300}, {"rtol": 10.0}])
def test_nan_equals_only_nan_and_infinity_only_itself(dtype, tolerance):
    largest = ml_dtypes.finfo(dtype).max
    assert difference([np.nan, np.inf], [-np.nan, np.inf], dtype, **tolerance) is None
    expected, actual = (
        [np.nan, 1, np.inf, np.inf, largest, np.inf],
        [1, np.nan, -np.inf, largest, np.inf, np.nan],
    )
    assert difference(expected, actual, dtype, **tolerance).count == 6


@pytest.mark.parametrize("dtype", FLOATS)
def test_zeros_and_subnormals(dtype):
    tiny = ml_dtypes.finfo(dtype).smallest_subnormal
    assert difference([0.0], [-0.0], dtype).max_ulp == 0
    assert difference([0.0], [-0.0], dtype, ulp=1) is None
    assert difference([tiny], [-tiny], dtype, ulp=1).max_ulp == 2
    assert difference([tiny], [-tiny], dtype, ulp=2) is None


def test_the_relative_tolerance_is_of_the_expected_value():
    assert difference([100], [111], atol=1, rtol=0.1) is None
    assert difference([100], [111.5], atol=1, rtol=0.1).count == 1


def test_large_integers_are_not_rounded():
    assert difference([2**63 - 1], [2**63 - 3], np.int64, ulp=1).max_abs == 2
    assert difference([-(2**63)], [2**63 - 1], np.int64, ulp=5).count == 1
    assert difference([0], [255], np.uint8, ulp=1).max_abs == 255


def test_first_and_worst_are_in_the_buffers_shape_across_chunks():
    expected = np.ones((300, 500), np.float32)
    actual = expected.copy()
    actual[3, 7], actual[250, 499] = 1.5, -2
    found = difference(expected, actual)
    assert (found.count, found.total, found.first.index, found.worst.index) == (
        2,
        150_000,
        (3, 7),
        (250, 499),
    )
    assert (found.max_abs, found.worst.expected_hex, found.worst.actual_hex) == (
        3,
        "0x3f800000",
        "0xc0000000",
    )


def test_a_tolerance_leaves_the_integers_of_a_struct_exact():
    body = np.dtype([("pos", np.float32, 2), ("id", np.int32)])
    found = difference([((1, 2), 5), ((1, 2), 6)], [((1, 2.0000002), 5), ((9, 9), 7)], body, ulp=8)
    assert (found.count, found.first.place) == (1, "[1].pos[0]")
    assert difference([((1, 2), 5)], [((1, 2), 6)], body, ulp=8).first.place == "[0].id"


def test_the_parts_of_a_complex_number_are_compared_apart():
    assert difference([1 + 2j], [1 + 3j], np.complex64).first.place == "[0].imag"


def test_unordered_is_a_multiset():
    assert difference([1, np.nan, -0.0, 2, 0.0], [0.0, 2, -np.nan, 1, -0.0], unordered=True) is None
    assert difference([1, 1, 2], [1, 2, 2], unordered=True).count == 1


def test_an_element_that_is_no_longer_written_differs_even_from_zero():
    zeros = np.zeros(3, np.float32)
    found = compare(output(zeros), output(zeros, [0, 1, 0]), Tolerance(atol=1))
    assert (found.first.index, found.first.actual) == ((1,), "unwritten")


def test_a_shorter_append_shows_the_values_that_were_lost():
    golden = output(np.array([9, -4, 7, 0, 0], np.int32), [0, 0, 0, 1, 1])
    found = compare(
        golden, output(np.array([7, -4, 0, 0, 0], np.int32), [0, 0, 1, 1, 1]), Tolerance(), unordered=True
    )
    assert (found.count, found.first.expected, found.first.actual) == (1, "9", "unwritten")


MEMORY, UNMET = Finding("fail", "memory", "memory"), Finding("fail", "expectation", "unmet")
DIFF, STALE, NEW = (Finding(verdict, "golden", verdict) for verdict in ("diff", "stale", "new"))


@pytest.mark.parametrize(
    ("findings", "xfail", "verdict"),
    [
        ([Finding("warning", "memory", "")], None, "pass"),
        ([NEW, UNMET], None, "fail"),
        ([UNMET, DIFF], None, "diff"),
        ([DIFF, MEMORY], None, "fail"),
        ([STALE, Finding("flaky", "repeat", "")], None, "flaky"),
        ([NEW, UNMET], "why", "xfail"),
        ([NEW], "why", "xpass"),
        ([STALE, UNMET], "why", "stale"),
        ([Finding("error", "setup", "")], "why", "error"),
        ([Finding("skip", "setup", "")], "why", "skip"),
    ],
)
def test_verdicts(findings, xfail, verdict):
    assert decide(findings, xfail)[0] == verdict
