"""What counts as rounding, and the smallest tolerance that would let a difference pass."""

import decimal
from collections.abc import Iterator, Sequence

import ml_dtypes
import numpy as np

from goldendb.compare.outputs import Column, errors_of
from goldendb.model.chunks import first_difference
from goldendb.model.dtypes import Array, is_float, is_narrow_float
from goldendb.model.tolerance import EXACT, Tolerance
from goldendb.triage.moved import Moved

_SAMPLE = 1 << 16
_FEW_ULPS = 4
_TWO_DIGITS_UP = decimal.Context(prec=2, rounding=decimal.ROUND_CEILING)


def rounding_ulps(values: Array) -> int:
    """Rounding may spoil a third of a number's bits: 128 ULP of a float32, and 8 of a float16."""
    return 1 << ml_dtypes.finfo(values.dtype).nmant // 3 if is_float(values.dtype) else 0


def noise(values: Array) -> float:
    """The same, relative to a number's size."""
    return rounding_ulps(values) * float(ml_dtypes.finfo(values.dtype).eps) if is_float(values.dtype) else 0.0


def sample_step(count: int) -> int:
    """It is odd, so that a sample does not keep to one lane."""
    return count // _SAMPLE | 1


def sample(values: Array) -> Array:
    """In float64."""
    with np.errstate(invalid="ignore"):
        return values[:: sample_step(len(values))].astype(np.float64)


def typical_size(values: Array) -> float:
    """The median, so that a few huge values excuse nothing in the others."""
    sizes = np.abs(sample(values))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.sort(sizes)[(len(sizes) - 1) // 2]) if len(sizes) else 0.0


def is_rounding(moved: Moved) -> bool:
    """A sum that nearly cancels is many of its own ULP off, so its error is compared with its neighbours' size."""
    if not is_float((expected := moved.column.expected).dtype):
        return False
    floor, most = noise(expected) * typical_size(expected), rounding_ulps(expected)
    floor *= not is_narrow_float(expected.dtype)  # whose one step may be as large as the number
    return all(((ulp <= most) | (absolute <= floor)).all() for absolute, ulp in errors([moved]))


def errors(moved: Sequence[Moved]) -> Iterator[tuple[Array, Array]]:
    """The absolute and the ULP errors, a chunk at a time."""
    for pair in (pair for field in moved for pair in field.pairs()):
        absolute, _, ulp = errors_of(*pair)
        yield absolute, ulp


def smallest_tolerance(moved: Sequence[Moved], current: Tolerance) -> Tolerance | None:
    """`current`, widened: by `ulp` while that is small, and by `atol` for the rest. None where none can hold."""
    if any(field.column.always_exact or writes_differ(field.column) for field in moved):
        return None
    near = min(rounding_ulps(field.column.expected) for field in moved)
    needed = plainer = 0.0
    for absolute, ulp in errors(moved):
        if not np.isfinite(absolute).all():
            return None
        needed = max(needed, float(absolute[ulp > near].max(initial=0)))
        plainer = max(plainer, float(absolute[ulp > min(near, _FEW_ULPS)].max(initial=0)))
    # Where `atol` is needed anyway, a little more of it is tighter than dozens of ULP for every element.
    atol = float(_TWO_DIGITS_UP.create_decimal(repr(plainer if plainer <= 2 * needed else needed)))
    steps = max(int(ulp[absolute > atol].max(initial=0)) for absolute, ulp in errors(moved))
    widened = Tolerance(max(current.ulp, steps), max(current.atol, atol), current.rtol)
    return Tolerance(ulp=1) if widened == EXACT else widened  # under any tolerance, -0 equals 0


def writes_differ(column: Column) -> bool:
    if column.expected_unwritten is None or column.actual_unwritten is None:
        return False
    return first_difference(column.expected_unwritten, column.actual_unwritten) is not None
