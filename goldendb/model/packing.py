"""Numbers of four bits: one in a byte for NumPy, and two on a device, with the first in the low half."""

import numpy as np

from goldendb.model.dtypes import Array

LOW_HALF = 0x0F


def packed(numbers: Array) -> Array:
    """Both are flat, and of uint8."""
    pairs: Array = numbers[0::2] & LOW_HALF
    pairs[: len(numbers) // 2] |= numbers[1::2] << 4
    return pairs


def unpacked(pairs: Array) -> Array:
    numbers = np.empty(2 * len(pairs), np.uint8)
    np.bitwise_and(pairs, LOW_HALF, out=numbers[0::2])
    np.right_shift(pairs, 4, out=numbers[1::2])
    return numbers
