"""Which numbers of two arrays differ. The rules:

- With no tolerance, bits are compared, so that -0 differs from 0. With any tolerance they are equal.
- Any NaN equals any NaN, and nothing else. An infinity equals only itself.
- One ULP is the step to the next number of the type, subnormals included; between integers it is 1.
"""

from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np

from goldendb.model.chunks import spans
from goldendb.model.dtypes import Array, bits_of, is_float, sign_bit
from goldendb.model.tolerance import EXACT, Tolerance

_CHUNK = 1 << 15  # numbers; the temporaries of one chunk stay in the cache


def ulp_distance(a: Array, b: Array) -> Array:
    """Unsigned, and exact for every width. It has no meaning for NaN."""
    first, second = ordered(a), ordered(b)
    return np.maximum(first, second) - np.minimum(first, second)


def ordered(values: Array) -> Array:
    """Unsigned integers in the order of the values, with both zeros alike."""
    bits = bits_of(values)
    if not (sign := bits.dtype.type(sign_bit(values.dtype))):
        return bits
    if is_float(values.dtype):
        magnitude = bits & ~sign
        return np.asarray(np.where(bits >= sign, sign - magnitude, sign + magnitude))
    return np.asarray(bits ^ sign)


def can_sort(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or (is_float(dtype) and dtype.itemsize > 1)


def sort(values: Array) -> None:
    """In place, with NaN last. Floats are sorted by their bits, which NumPy's own sort may not keep."""
    if not is_float(values.dtype):
        values.sort()
        return
    bits = bits_of(values)
    sign = bits.dtype.type(1 << (8 * bits.itemsize - 1))
    negative_nans = bits.dtype.type((1 << ml_dtypes.finfo(values.dtype).nmant) - 1)  # which wrap to the end
    for part in (bits[span] for span in spans(len(bits), _CHUNK)):
        part[:] = np.where(part >= sign, ~part, part | sign) - negative_nans
    bits.sort()
    for part in (bits[span] for span in spans(len(bits), _CHUNK)):
        part += negative_nans
        part[:] = np.where(part >= sign, part ^ sign, ~part)


def absolute_error(expected: Array, actual: Array) -> Array:
    """In float64. Infinite where either is not finite."""
    if not is_float(expected.dtype):
        return ulp_distance(expected, actual).astype(np.float64)
    with np.errstate(all="ignore"):
        error = np.abs(actual.astype(np.float64) - expected.astype(np.float64))
    return np.where(np.isnan(error), np.inf, error)


def mismatches(expected: Array, actual: Array, tolerance: Tolerance) -> Iterator[Array]:
    """The indices at which two flat arrays differ, in order, a chunk at a time."""
    expected_bits, actual_bits = bits_of(expected), bits_of(actual)
    # Within fewer steps than a binade holds, subtracting finite numbers' bits cannot wrap into a false pass.
    # That takes a whole binade of NaNs between the signs, which the narrow floats lack.
    is_wide = is_float(expected.dtype) and expected.itemsize > 1
    can_subtract = is_wide and 0 < tolerance.ulp < 1 << ml_dtypes.finfo(expected.dtype).nmant
    for start in range(0, len(expected), _CHUNK):
        part = slice(start, start + _CHUNK)
        if can_subtract:
            steps = expected_bits[part] - actual_bits[part]
            steps += tolerance.ulp
            with np.errstate(invalid="ignore"):  # a signalling NaN
                alike = (steps <= 2 * tolerance.ulp) & np.isfinite(expected[part]) & np.isfinite(actual[part])
        else:
            alike = expected_bits[part] == actual_bits[part]
        if not alike.all():
            suspects = np.flatnonzero(~alike)
            failing = suspects[~_passes(expected[part][suspects], actual[part][suspects], tolerance)]
            if len(failing):
                yield start + failing


def _passes(expected: Array, actual: Array, tolerance: Tolerance) -> Array:
    passes: Array = bits_of(expected) == bits_of(actual)
    finite = np.ones_like(passes)
    with np.errstate(all="ignore"):
        if is_float(expected.dtype):
            passes |= np.isnan(expected) & np.isnan(actual)
            finite = np.isfinite(expected) & np.isfinite(actual)
        if tolerance != EXACT:
            passes |= finite & (ulp_distance(expected, actual) <= tolerance.ulp)
        if tolerance.atol or tolerance.rtol:
            allowed = tolerance.atol + tolerance.rtol * np.abs(expected.astype(np.float64))
            passes |= finite & (absolute_error(expected, actual) <= allowed)
    return passes


def is_all_zeros(values: Array) -> bool:
    return all(is_zero(values[span]).all() for span in spans(len(values), _CHUNK))


def is_zero(values: Array) -> Array:
    """By its bits, as a processor that flushes subnormals would compare them equal to zero."""
    bits = bits_of(values)
    return np.asarray(
        (bits & ~bits.dtype.type(sign_bit(values.dtype)) if is_float(values.dtype) else bits) == 0
    )
