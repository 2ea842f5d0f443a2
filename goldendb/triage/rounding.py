"""What counts as rounding, and the smallest tolerance that would let a difference pass."""

import decimal
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from goldendb.compare.outputs import Column, errors_of
from goldendb.model.dtypes import Array, is_float
from goldendb.model.tolerance import EXACT, Tolerance

_SAMPLE = 1 << 16
_FEW_ULPS = 4
_TWO_DIGITS_UP = decimal.Context(prec=2, rounding=decimal.ROUND_CEILING)

Moved = Sequence[tuple[Column, Array]]  # the fields that differ, each with the positions at which it does


def rounding_ulps(values: Array) -> int:
    """Rounding may spoil a third of a number's bits: 128 ULP of a float32, and 8 of a float16."""
    return 1 << ml_dtypes.finfo(values.dtype).nmant // 3 if is_float(values.dtype) else 0


def noise(values: Array) -> float:
    """The same, relative to a number's size."""
    return rounding_ulps(values) * float(ml_dtypes.finfo(values.dtype).eps) if is_float(values.dtype) else 0.0


def sample(values: Array) -> Array:
    """In float64. The step is odd, so that it does not keep to one lane."""
    with np.errstate(invalid="ignore"):
        return values[:: len(values) // _SAMPLE | 1].astype(np.float64)


def typical_size(values: Array) -> float:
    """The median, so that a few huge values excuse nothing in the others."""
    sizes = np.abs(sample(values))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.sort(sizes)[(len(sizes) - 1) // 2]) if len(sizes) else 0.0


def is_rounding(column: Column, positions: Array) -> bool:
    """A sum that nearly cancels is many of its own ULP off, so its error is compared with its neighbours' size."""
    if not is_float(column.expected.dtype):
        return False
    absolute, _, ulp = errors_of(column.expected[positions], column.actual[positions])
    floor = noise(column.expected) * typical_size(column.expected)
    return bool(((ulp <= rounding_ulps(column.expected)) | (absolute <= floor)).all())


def smallest_tolerance(moved: Moved, current: Tolerance) -> Tolerance | None:
    """`current`, widened: by `ulp` while that is small, and by `atol` for the rest. None where none can hold."""
    if any(column.always_exact or writes_differ(column) for column, _ in moved):
        return None
    errors = [errors_of(column.expected[positions], column.actual[positions]) for column, positions in moved]
    absolute, _, ulp = (np.concatenate(parts) for parts in zip(*errors, strict=True))
    if not np.isfinite(absolute).all():
        return None
    far = ulp > min(rounding_ulps(column.expected) for column, _ in moved)
    needed, plainer = (float(absolute[beyond].max(initial=0)) for beyond in (far, far | (ulp > _FEW_ULPS)))
    # Where `atol` is needed anyway, a little more of it is tighter than dozens of ULP for every element.
    atol = float(_TWO_DIGITS_UP.create_decimal(repr(plainer if plainer <= 2 * needed else needed)))
    steps = int(ulp[absolute > atol].max(initial=0))
    widened = Tolerance(max(current.ulp, steps), max(current.atol, atol), current.rtol)
    return Tolerance(ulp=1) if widened == EXACT else widened  # under any tolerance, -0 equals 0


def writes_differ(column: Column) -> bool:
    if column.expected_unwritten is None or column.actual_unwritten is None:
        return False
    return not np.array_equal(column.expected_unwritten, column.actual_unwritten)
