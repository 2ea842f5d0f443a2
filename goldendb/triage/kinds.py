"""Names the way in which a buffer differs."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from goldendb.compare.numbers import is_all_zeros, is_zero, mismatches, ordered
from goldendb.compare.outputs import Column, columns, compare
from goldendb.model.dtypes import Array, is_float, is_narrow_float
from goldendb.model.outcome import Output
from goldendb.model.tolerance import Tolerance
from goldendb.triage import rounding
from goldendb.triage.bias import Errors
from goldendb.triage.moved import Moved, moved_numbers
from goldendb.triage.places import Pattern, pattern_of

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
    "bias": "a small systematic error",
    "precision": "more than float32's rounding",
    "small": "a small shift of a few values",
    "reordered": "the same values reordered",
    "subnormals": "flushed subnormals",
    "rounding": "rounding",
    "signed-zeros": "signed zeros only",
}
_CHUNK = 1 << 16
_TOO_FEW = 3  # elements, to show any pattern

Inputs = Callable[[], Iterable[tuple[str, Array]]]  # flat, by name, and with as many numbers as the output


@dataclass(frozen=True)
class Kind:
    name: str  # a key of KINDS
    phrase: str
    tolerance: Tolerance | None  # the smallest that would hold, if any can
    might_be: frozenset[str] = frozenset()  # other kinds, which so few elements cannot rule out

    @property
    def is_benign(self) -> bool:
        return self.name in ("subnormals", "rounding", "signed-zeros")


@np.errstate(all="ignore")
def classify(
    expected: Output,
    actual: Output,
    tolerance: Tolerance,
    unordered: bool = False,
    by_writes: bool = True,
    inputs: Inputs | None = tuple,
) -> Kind | None:
    """None where they agree within the tolerance. The most specific kind that explains every element wins.

    `inputs` is None for two launches of the same code, which no systematic error can set apart.
    """
    kind, may_be_reordered = _in_order(
        columns(expected, actual, unordered, by_writes), tolerance, unordered, inputs
    )
    # Last, so that the buffers are no longer in memory beside their sorted copies.
    if kind and may_be_reordered and not compare(expected, actual, tolerance, True, by_writes):
        return Kind("reordered", KINDS["reordered"], kind.tolerance)
    return kind


def _in_order(
    fields: list[Column], tolerance: Tolerance, unordered: bool, inputs: Inputs | None
) -> tuple[Kind | None, bool]:
    """The kind, unless the values are only reordered; and whether they may be."""
    if not (moved := moved_numbers(fields, tolerance)):
        return None, False
    count, place = _places(moved, unordered)
    where = f", {place[1]}" if place else ""
    found = _by_values(fields, moved, where)
    smallest = rounding.smallest_tolerance(moved, tolerance)
    if not found and _is_arithmetic(moved) and all(map(rounding.is_rounding, moved)):
        return _small(moved, smallest, place, tuple if inputs and unordered else inputs), False
    may_be_reordered = not (found or unordered) and all(_has_same_values(field, tolerance) for field in moved)
    found = found or _affine(moved) or place
    if found:
        is_vague = found is place and count < _TOO_FEW
        return Kind(
            *found, smallest, frozenset(("tail", "row", "stride") if is_vague else ())
        ), may_be_reordered
    might_be = {"tail", "row", "stride"} if count < _TOO_FEW or math.prod(fields[0].shape) <= 32 else set()
    if all(np.ptp(rounding.sample(field.column.expected)) == 0 for field in moved):
        might_be |= {"factor", "offset"}
    return Kind("general", KINDS["general"], smallest, frozenset(might_be)), may_be_reordered


def _places(moved: list[Moved], unordered: bool) -> tuple[int, tuple[str, str] | None]:
    """How many elements differ, and in what pattern."""
    differs = np.zeros(moved[0].column.shape, bool)
    for field in moved:
        for positions in field.positions():
            differs.reshape(-1)[positions // math.prod(field.column.inner)] = True
    return int(np.count_nonzero(differs)), None if unordered else pattern_of(differs)


def _by_values(fields: list[Column], moved: list[Moved], where: str) -> tuple[str, str] | None:
    def everywhere(was: Callable[[Array], Array], now: Callable[[Array], Array]) -> bool:
        return all(was(old).all() and now(new).all() for field in moved for old, new in field.pairs())

    if _is_arithmetic(moved):
        if everywhere(is_zero, is_zero):
            return "signed-zeros", KINDS["signed-zeros"]
        if everywhere(_is_tiny, is_zero) and all(_may_be_flushed(m.column.actual) for m in moved):
            return "subnormals", "subnormals flushed to zero"
        if everywhere(is_zero, _is_tiny) and all(_may_be_flushed(m.column.expected) for m in moved):
            return "subnormals", "subnormals no longer flushed to zero"
    if all(is_all_zeros(column.actual) for column in fields):
        return "all-zero", KINDS["all-zero"]
    nans = infinities = 0
    for _, new in (pair for field in moved if is_float(field.column.actual.dtype) for pair in field.pairs()):
        nans += int(np.count_nonzero(np.isnan(new)))
        infinities += int(np.count_nonzero(np.isinf(new)))
    if nans or infinities:
        counts = ((nans, "NaN"), (infinities, "infinity" if infinities == 1 else "infinities"))
        return "nan-or-inf", " and ".join(f"{n:,} new {noun}" for n, noun in counts if n) + where
    return None


def _is_arithmetic(moved: list[Moved]) -> bool:
    return all(is_float(m.column.actual.dtype) and not rounding.writes_differ(m.column) for m in moved)


def _small(
    moved: list[Moved], smallest: Tolerance | None, place: Pattern | None, inputs: Inputs | None
) -> Kind:
    """The kind of errors that are no larger than rounding's."""
    absolute, ulp = np.max([[errors.max() for errors in pair] for pair in rounding.errors(moved)], axis=0)
    size = f"within {absolute:.2g}, which near zero is up to {ulp:,.0f} ULP"
    if ulp <= max(rounding.rounding_ulps(field.column.expected) for field in moved):
        size = f"within {ulp:,.0f} ULP"
    where = f", {place[1]}" if place else ""
    fields = [Errors(field) for field in moved] if inputs else []
    for errors in fields:
        if inputs and (bias := errors.bias(inputs())):
            return Kind(*_affine(moved) or ("bias", f"a systematic error{where}: {bias}"), smallest)
    # Such as a last few elements that miss a small update.
    if place and not all(errors.are_slight for errors in fields):
        return Kind(place[0], f"{place[1]}, {size}", smallest)
    coarse = [errors for errors in fields if errors.exceed_float32]
    if shares := [errors.share for errors in coarse if not errors.are_few]:
        phrase = (
            f"a mistake or arithmetic below float32: {100 * max(shares):.3g}% of the values moved, {size}"
        )
        return Kind("precision", phrase, smallest)
    if coarse or any(errors.are_few and errors.may_be_shift for errors in fields):
        phrase = f"a shift {size}, in too few values to tell rounding from a systematic error"
        return Kind("small", phrase, smallest, frozenset(("bias", "factor", "offset", "precision")))
    return Kind("rounding", f"rounding {size}{where}", smallest)


def _has_same_values(moved: Moved, tolerance: Tolerance) -> bool:
    """Among the lowest of those that moved: a test that spares most buffers the sorting of whole elements."""
    old, new = (_lowest(pair[side] for pair in moved.pairs()) for side in (0, 1))
    zeros_alike = Tolerance(max(tolerance.ulp, 1), tolerance.atol, tolerance.rtol)
    return next(mismatches(old, new, zeros_alike), None) is None


def _lowest(chunks: Iterator[Array]) -> Array:
    """A chunk's worth of them, in order."""
    kept = next(chunks)
    for chunk in chunks:
        kept = np.concatenate([kept, chunk])
        if len(kept) > 4 * _CHUNK:
            kept = kept[np.argpartition(ordered(kept), _CHUNK)[:_CHUNK]]
    return kept[np.argsort(ordered(kept))[:_CHUNK]]


def _is_tiny(values: Array) -> Array:
    return np.asarray(np.abs(values) < ml_dtypes.finfo(values.dtype).smallest_normal)


def _may_be_flushed(values: Array) -> bool:
    """The subnormals of a type with a short range are everyday numbers, which a mistake may have made zero."""
    if ml_dtypes.finfo(values.dtype).minexp <= np.finfo(np.float32).minexp:
        return True
    sizes = np.abs(rounding.sample(values))
    is_normal = sizes >= float(ml_dtypes.finfo(values.dtype).smallest_normal)
    # No device flushes a float8. One that flushes a float16 leaves none, and should leave something.
    return not is_narrow_float(values.dtype) and bool(is_normal.any() and not sizes[~is_normal].any())


def _affine(moved: list[Moved]) -> tuple[str, str] | None:
    """One factor or one offset that turns the whole of each field that moved into what it is now."""
    fields = [field.column for field in moved]
    old = np.concatenate([rounding.sample(column.expected) for column in fields])
    new = np.concatenate([rounding.sample(column.actual) for column in fields])
    finite = np.isfinite(old) & np.isfinite(new)
    old, new = old[finite], new[finite]
    if len(np.unique(old[old != new])) < 2:  # one value fits any factor and any offset
        return None
    factor, offset = float(np.median(new[old != 0] / old[old != 0])), float(np.median(new - old))
    spelled = f"{factor:.6g}" if abs(factor - 1) > 1e-4 else f"1 {'+-'[factor < 1]} {abs(factor - 1):.2g}"
    fits = [("factor", factor, 0.0, f"a constant factor of {spelled}")] if factor not in (0, 1) else []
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
