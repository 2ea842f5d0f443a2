"""Names the way in which a buffer differs."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from goldendb.compare.numbers import is_zero, mismatches, ordered
from goldendb.compare.outputs import Column, columns, compare, errors_of
from goldendb.model.dtypes import Array, is_float
from goldendb.model.outcome import Output
from goldendb.model.tolerance import Tolerance
from goldendb.triage import rounding
from goldendb.triage.places import pattern_of
from goldendb.triage.rounding import Moved

# Worst first.
KINDS = {
    "nan-or-inf": "new NaN or infinity",
    "all-zero": "all zero",
    "general": "no simple pattern",
    "tail": "only the tail",
    "row": "only one row",
    "stride": "a regular stride or lane",
    "factor": "a constant factor",
    "offset": "a constant offset",
    "reordered": "the same values reordered",
    "subnormals": "flushed subnormals",
    "rounding": "rounding",
    "signed-zeros": "signed zeros only",
}
_CHUNK = 1 << 18
_TOO_FEW = 3  # elements, to show any pattern


@dataclass(frozen=True)
class Kind:
    name: str  # a key of KINDS
    phrase: str
    tolerance: Tolerance | None  # the smallest that would hold, if any can
    might_be: frozenset[str] = frozenset()  # other kinds, which so few elements cannot rule out

    @property
    def is_benign(self) -> bool:
        return self.name in ("subnormals", "rounding", "signed-zeros")


def differing_elements(moved: Moved, shape: tuple[int, ...]) -> Array:
    differs = np.zeros(math.prod(shape), bool)
    for column, positions in moved:
        differs[positions // math.prod(column.inner)] = True
    return differs.reshape(shape)


def moved_numbers(fields: list[Column], tolerance: Tolerance) -> Moved:
    found = ((column, list(column.differing(tolerance))) for column in fields)
    return [(column, np.concatenate(chunks)) for column, chunks in found if chunks]


@np.errstate(all="ignore")
def classify(
    expected: Output, actual: Output, tolerance: Tolerance, unordered: bool = False, by_writes: bool = True
) -> Kind | None:
    """None where they agree within the tolerance. The most specific kind that explains every element wins."""
    fields = columns(expected, actual, unordered, by_writes)
    if not (moved := moved_numbers(fields, tolerance)):
        return None
    differs = differing_elements(moved, actual.shape)
    place = None if unordered else pattern_of(differs)
    found = _by_values(fields, moved, f", {place[1]}" if place else "")
    may_be_reordered = not (found or unordered) and all(_has_same_values(*pair, tolerance) for pair in moved)
    if may_be_reordered and not compare(expected, actual, tolerance, True, by_writes):
        found = "reordered", KINDS["reordered"]
    found = found or _affine(moved) or place
    smallest = rounding.smallest_tolerance(moved, tolerance)
    count = np.count_nonzero(differs)
    if found:
        is_vague = found is place and count < _TOO_FEW
        return Kind(*found, smallest, frozenset(("tail", "row", "stride") if is_vague else ()))
    might_be = {"tail", "row", "stride"} if count < _TOO_FEW or differs.size <= 32 else set()
    if all(np.ptp(rounding.sample(column.expected)) == 0 for column, _ in moved):
        might_be |= {"factor", "offset"}
    return Kind("general", KINDS["general"], smallest, frozenset(might_be))


def _by_values(fields: list[Column], moved: Moved, where: str) -> tuple[str, str] | None:
    pairs = [(column.expected[positions], column.actual[positions]) for column, positions in moved]
    is_arithmetic = all(is_float(c.actual.dtype) and not rounding.writes_differ(c) for c, _ in moved)
    if is_arithmetic:
        if all(is_zero(old).all() and is_zero(new).all() for old, new in pairs):
            return "signed-zeros", KINDS["signed-zeros"]
        if all(_is_tiny(old).all() and is_zero(new).all() for old, new in pairs):
            return "subnormals", "subnormals flushed to zero"
        if all(is_zero(old).all() and _is_tiny(new).all() for old, new in pairs):
            return "subnormals", "subnormals no longer flushed to zero"
    if all(is_zero(column.actual).all() for column in fields):
        return "all-zero", KINDS["all-zero"]
    floats = [new for _, new in pairs if is_float(new.dtype)]
    nans, infinities = (sum(np.count_nonzero(test(new)) for new in floats) for test in (np.isnan, np.isinf))
    if nans or infinities:
        counts = ((nans, "NaN"), (infinities, "infinity" if infinities == 1 else "infinities"))
        return "nan-or-inf", " and ".join(f"{n:,} new {noun}" for n, noun in counts if n) + where
    if is_arithmetic and all(rounding.is_rounding(*pair) for pair in moved):
        absolute, _, ulp = np.max([[errors.max() for errors in errors_of(*pair)] for pair in pairs], axis=0)
        if ulp <= max(rounding.rounding_ulps(old) for old, _ in pairs):
            return "rounding", f"rounding within {ulp:,.0f} ULP"
        return "rounding", f"rounding within {absolute:.2g}, which near zero is up to {ulp:,.0f} ULP"
    return None


def _has_same_values(column: Column, positions: Array, tolerance: Tolerance) -> bool:
    """Among those that moved: a test that spares most buffers the sorting of whole elements."""
    old, new = (v[np.argsort(ordered(v))] for v in (column.expected[positions], column.actual[positions]))
    zeros_alike = Tolerance(max(tolerance.ulp, 1), tolerance.atol, tolerance.rtol)
    return next(mismatches(old, new, zeros_alike), None) is None


def _is_tiny(values: Array) -> Array:
    return np.asarray(np.abs(values) < ml_dtypes.finfo(values.dtype).smallest_normal)


def _affine(moved: Moved) -> tuple[str, str] | None:
    """One factor or one offset that turns the whole of each field that moved into what it is now."""
    fields = [column for column, _ in moved]
    old = np.concatenate([rounding.sample(column.expected) for column in fields])
    new = np.concatenate([rounding.sample(column.actual) for column in fields])
    finite = np.isfinite(old) & np.isfinite(new)
    old, new = old[finite], new[finite]
    if len(np.unique(old)) < 2:  # one value fits any factor and any offset
        return None
    factor, offset = float(np.median(new[old != 0] / old[old != 0])), float(np.median(new - old))
    fits = [("factor", factor, 0.0, f"a constant factor of {factor:.6g}")] if factor not in (0, 1) else []
    fits += [("offset", 1.0, offset, f"a constant offset of {offset:+.6g}")] if offset else []
    # Among values of nearly one size both may hold, so the closer is tried first.
    for name, times, plus, phrase in sorted(fits, key=lambda fit: np.abs(old * fit[1] + fit[2] - new).max()):
        if all(_follows(column, times, plus) for column in fields):
            return name, phrase
    return None


def _follows(column: Column, times: float, plus: float) -> bool:
    noise, floor = rounding.noise(column.actual) or 2.0**-50, rounding.typical_size(column.actual) + abs(plus)
    residual = change = 0.0
    for start in range(0, len(column.actual), _CHUNK):
        old, new = (
            side[start : start + _CHUNK].astype(np.float64) for side in (column.expected, column.actual)
        )
        finite = np.isfinite(old)
        miss = np.abs(old * times + plus - new)[finite]
        if not (miss <= noise * np.maximum(np.abs(new[finite]), floor)).all():
            return False
        if not np.array_equal(old[~finite] * times, new[~finite], equal_nan=True):
            return False
        residual, change = residual + miss.sum(), change + np.abs(new - old)[finite].sum()
    return residual <= change / 8  # or else noise alone would explain as much
