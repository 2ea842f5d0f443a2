"""The laws of merging are in tests/store/test_merge.py."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from goldendb.compare.outputs import compare
from goldendb.model.blob import Blob
from goldendb.model.dtypes import SCALARS
from goldendb.model.outcome import Output
from goldendb.model.tolerance import EXACT, Tolerance

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["int8", "uint8", "int32", "uint32", "int64", "uint64"]

tolerances = st.builds(
    Tolerance,
    ulp=st.sampled_from([0, 1, 3, 200, 70_000, 2**40]),
    atol=st.sampled_from([0.0, 0.0, 2.0**-20, 2.0]),
    rtol=st.sampled_from([0.0, 0.0, 2.0**-8]),
)


@st.composite
def buffers(draw, count=2, dtypes=FLOATS + INTEGERS):
    """Of one type, with bits that are close to each other and to the edges of the type."""
    dtype = draw(st.sampled_from(dtypes))
    size = SCALARS[dtype].itemsize
    half = 1 << (8 * size - 1)
    infinity = int(np.array(np.inf, SCALARS[dtype]).view(f"u{size}")) if dtype in FLOATS else 0
    centres = draw(st.lists(st.sampled_from([0, infinity]) | st.integers(0, half), min_size=1, max_size=5))
    steps = st.tuples(st.integers(-4, 4), st.sampled_from([0, 0, 0, half])).map(sum)
    sides = [[(centre + draw(steps)) % (2 * half) for centre in centres] for _ in range(count)]
    return [output(dtype, np.array(bits, f"u{size}")) for bits in sides]


def output(dtype, array):
    return Output("y", dtype, array.shape, Blob(array.tobytes()))


def differing(expected, actual, tolerance=EXACT, unordered=False):
    difference = compare(expected, actual, tolerance, unordered)
    return difference.count if difference else 0


@given(buffers(1), tolerances, st.booleans())
def test_a_buffer_equals_itself(sides, tolerance, unordered):
    assert differing(sides[0], sides[0], tolerance, unordered) == 0


@given(buffers(), tolerances)
def test_only_rtol_cares_which_side_is_expected(sides, tolerance):
    tolerance = Tolerance(tolerance.ulp, tolerance.atol)
    assert differing(*sides, tolerance) == differing(*sides[::-1], tolerance)


@given(buffers(), tolerances, tolerances)
def test_a_wider_tolerance_passes_no_less(sides, first, second):
    wider = Tolerance(first.ulp + second.ulp, first.atol + second.atol, first.rtol + second.rtol)
    assert differing(*sides, wider) <= differing(*sides, first) <= differing(*sides)


@given(buffers(3), st.integers(0, 4), st.integers(0, 4))
def test_steps_add_up(sides, first, second):
    a, b, c = sides
    through_b = differing(a, b, Tolerance(first)) + differing(b, c, Tolerance(second))
    assert differing(a, c, Tolerance(first + second)) <= through_b


@given(buffers(), st.randoms())
def test_an_unordered_buffer_has_no_order(sides, chance):
    expected, actual = sides
    shuffled = output(actual.dtype, actual.array[chance.sample(range(len(actual.array)), len(actual.array))])
    assert differing(actual, shuffled, unordered=True) == 0
    assert differing(expected, shuffled, unordered=True) == differing(expected, actual, unordered=True)


def passes(expected, actual, tolerance):
    """The documented rule, one number at a time."""
    if expected.dtype.kind in "iu":
        steps = error = abs(int(expected) - int(actual))
    elif not (math.isfinite(expected) and math.isfinite(actual)):
        return float(expected) == float(actual) or (math.isnan(expected) and math.isnan(actual))
    else:
        error = abs(float(expected) - float(actual))
        first, second = (
            int(abs(x).view(f"u{x.itemsize}")) * (-1 if x < 0 else 1) for x in (expected, actual)
        )
        steps = abs(first - second)
    if tolerance == EXACT:
        return expected.tobytes() == actual.tobytes()
    return steps <= tolerance.ulp or error <= tolerance.atol + tolerance.rtol * abs(float(expected))


@given(buffers(), tolerances)
def test_the_count_and_the_first_follow_the_rule(sides, tolerance):
    pairs = zip(*(side.array for side in sides), strict=True)
    wrong = [index for index, pair in enumerate(pairs) if not passes(*pair, tolerance)]
    difference = compare(*sides, tolerance)
    assert ((difference.count, difference.first.index) if difference else None) == (
        (len(wrong), (wrong[0],)) if wrong else None
    )
