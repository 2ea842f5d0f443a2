"""Tells a difference between two kernels' outputs from rounding, on inputs for which no tolerance was written.

Rounding acts like a small change of the input. So the old kernel is run again on inputs that are nudged by a few
ULP, and a difference counts only if it is several times what that does to the same element.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import ml_dtypes
import numpy as np
from msgspec.structs import replace

from goldendb.compare.numbers import absolute_error
from goldendb.compare.outputs import Column, columns, errors_of
from goldendb.model.case import Bytes, Case
from goldendb.model.dtypes import Array, is_float, is_narrow_float, leaves, view
from goldendb.model.outcome import Output
from goldendb.model.tolerance import Tolerance
from goldendb.pool.steps import Steps, together
from goldendb.search.contents import Pattern, array_of, float_types, with_array
from goldendb.search.sides import Outputs
from goldendb.triage.rounding import noise, typical_size

Change = Callable[[Array], Array]  # of the floats of one input
Probe = Callable[[Change], Steps[Outputs | None]]  # runs a side again on the changed input

_MARGIN = 4  # how many times the effect of a nudge a difference must be
_NUDGES = 15  # each is tried in both directions, so that one crosses any threshold that is near
_MOST_NOISE = 1 / 32
_FEW_STEPS, _RARE = 2, 1 / 8  # the numbers of a narrow float that may round the other way, and their share
_GROSS = 0.05  # of an output's size


@dataclass(frozen=True)
class Mismatch:
    output: str
    message: str
    tolerance: Tolerance  # which lets rounding pass as far as it can, but not this


def changed(case: Case, change: Change) -> Case:
    def apply(array: Array) -> Array:
        for _, leaf in leaves(array):
            if is_float(leaf.dtype):
                with np.errstate(all="ignore"):
                    leaf[...] = change(leaf)
        return array

    buffers = (
        with_array(b, apply(array_of(b))) if isinstance(b.contents, Bytes) and float_types(b) else b
        for b in case.buffers
    )
    values = (
        replace(v, data=apply(view(np.frombuffer(v.data, np.uint8).copy(), v.dtype, (-1,))).tobytes())
        for v in case.values
    )
    return replace(case, buffers=tuple(buffers), values=tuple(values))


@dataclass
class _Field:
    """The numbers of one column that nothing has explained yet."""

    output: str
    index: int
    column: Column
    at: Array
    size: float  # of the column's typical number
    allowed: float = 0.0  # the greatest error that was put down to rounding

    @property
    def is_float(self) -> bool:
        return is_float(self.column.expected.dtype)

    @property
    def expected(self) -> Array:
        return _wide(self.column.expected[self.at])

    @property
    def actual(self) -> Array:
        return _wide(self.column.actual[self.at])

    @property
    def error(self) -> Array:
        return absolute_error(self.column.expected[self.at], self.column.actual[self.at])

    def excuse(self, excused: Array) -> None:
        self.at = self.at[~excused]

    def allow(self, error: Array | float) -> None:
        self.allowed = max(self.allowed, float(np.max(error, initial=0, where=np.isfinite(error))))
        self.excuse(np.isfinite(self.error) & (self.error <= error))


@dataclass
class Comparison:
    """Of the two sides' outputs on one input."""

    case: Case  # with its returned buffers
    patterns: tuple[Pattern, ...]
    expected: Outputs
    actual: Outputs
    tolerances: Mapping[str, Tolerance]
    own_sizes: Mapping[str, float]  # of each output on the case's own input
    by_reference: bool = False

    def plain_mismatch(self, against: str) -> Mismatch | None:
        """What is left by the rules that need no further launch."""
        return self._described(self._fields(), against)

    def mismatch(self, against: str, old: Probe, new: Probe) -> Steps[Mismatch | None]:
        if not (fields := self._fields()):
            return None
        yield from self._by_magnitudes(fields, old)
        yield from self._by_mirror(fields, old)
        tied = self._decided_by_ties(fields)
        yield from self._by_nudges(fields, old, new, keep_ties=False)
        if not _left(fields):
            yield from self._by_nudges(fields := tied, old, new, keep_ties=True)
        return self._described(fields, against)

    @cached_property
    def _inputs(self) -> list[Array]:
        arrays = (array_of(b) for b in self.case.buffers if isinstance(b.contents, Bytes))
        return [leaf.reshape(-1) for a in arrays for _, leaf in leaves(a) if is_float(leaf.dtype)]

    @cached_property
    def _terms(self) -> int:
        """A guess at the length of the longest sum, whose error may grow with it."""
        shapes = [buffer.shape for buffer in self.case.buffers if buffer.contents]
        fewest = min(max(math.prod(output.shape), 1) for output in self.expected.values())
        return max((max(*shape, math.prod(shape) // fewest, 1) for shape in shapes), default=1)

    def _noise(self, values: Array) -> float:
        """Relative to a number's size."""
        values = _as_computed(values)
        return max(
            noise(values), min(self._terms * float(ml_dtypes.finfo(values.dtype).eps) / 2, _MOST_NOISE)
        )

    def _columns(self, name: str, first: Output, second: Output) -> list[Column]:
        """Which numbers of a `partial` buffer are written is one more column of integers."""
        buffer = self.case.buffer(name)
        found = columns(first, second, buffer.unordered, not self.by_reference)
        result = [Column(c.path, c.shape, c.inner, c.expected, c.actual, c.always_exact) for c in found]
        for c in found if buffer.partial and not self.by_reference else ():
            masks = (
                np.zeros(len(c.expected), bool) if m is None else m
                for m in (c.expected_unwritten, c.actual_unwritten)
            )
            result.append(Column(f"{c.path} is unwritten", c.shape, c.inner, next(masks), next(masks), True))
        return result

    def _fields(self) -> list[_Field]:
        fields = []
        for name, expected in self.expected.items():
            if (
                actual := self.actual[name]
            ).data.data == expected.data.data and actual.unwritten == expected.unwritten:
                continue
            tolerance = self.tolerances[name]
            for index, column in enumerate(self._columns(name, expected, actual)):
                if positions := list(column.differing(tolerance)):
                    field = _Field(
                        name, index, column, np.concatenate(positions), typical_size(column.expected)
                    )
                    with np.errstate(all="ignore"):
                        self._by_size(field, tolerance) if field.is_float else self._by_conversion(field)
                    fields.append(field)
        return _left(fields)

    def _by_size(self, field: _Field, tolerance: Tolerance) -> None:
        own = self.own_sizes.get(field.output, 0.0)
        relative = max(map(self._noise, [field.column.expected, *self._inputs]))
        field.excuse(np.isfinite(field.error) & (field.error <= relative * np.abs(field.expected)))
        # A term such as 1 + tanh(x) is off by a part of its usual size, however small it is here.
        usual = min([own, *(size for size in map(typical_size, self._inputs) if size)])
        least = ml_dtypes.finfo(_as_computed(field.column.expected).dtype).smallest_subnormal
        steps = _MARGIN * self._terms * float(least)
        scaled = tolerance.atol * field.size / own if own else 0.0
        field.allow(max(relative * max(field.size, usual), steps, scaled))
        field.excuse(self._is_unanswered(field.expected, field.actual))
        if is_narrow_float(field.column.expected.dtype):
            self._by_last_step(field)

    def _by_last_step(self, field: _Field) -> None:
        """A small error moves a narrow float by a whole step, but only the few that lay near a midpoint."""
        column = field.column
        is_step = errors_of(column.expected[field.at], column.actual[field.at])[2] <= 1
        if is_step.sum() <= max(_FEW_STEPS, _RARE * len(column.expected)):
            field.excuse(is_step)

    def _is_unanswered(self, expected: Array, actual: Array) -> Array:
        """Where the old side itself overflowed, underflowed or divided zero by zero."""
        has_nan, has_infinity = self._has(np.isnan), self._has(np.isinf)
        unanswered: Array = np.isnan(expected) & ~(np.isfinite(actual) & has_nan)
        unanswered |= np.isinf(expected) & (not has_infinity)
        if any(pattern.is_extreme for pattern in self.patterns):
            unanswered |= (expected == 0) & np.isfinite(actual)
        return unanswered | (~np.isfinite(expected) & self.by_reference)

    def _by_conversion(self, field: _Field) -> None:
        """An integer may have been converted from a float."""
        floats = (leaf for o in self.expected.values() for _, leaf in leaves(o.array) if is_float(leaf.dtype))
        made_nan = any(np.isnan(leaf).any() for leaf in floats) and not self._has(np.isnan)
        if made_nan or (self.by_reference and self._has(np.isinf)):
            field.at = field.at[:0]
        elif field.column.expected.dtype.name in ("uint8", "uint16") and not self._inputs:
            # Pixels that are weighed in floats can round either way, and have no input to nudge.
            kernel = self.case.kernel
            if any(word in kernel.files[kernel.main].data for word in (b"float", b"double")):
                field.allow(1)

    def _has(self, test: Callable[[Array], Array]) -> bool:
        with np.errstate(invalid="ignore"):
            return any(test(values).any() for values in self._inputs)

    def _probed(self, fields: list[_Field], outputs: Outputs | None) -> Iterator[tuple[_Field, Array]]:
        """Each field with the numbers that another launch has in its places."""
        for field in _left(fields):
            if outputs and (output := outputs.get(field.output)) and output.shape == field.column.shape:
                yield field, self._columns(field.output, output, output)[field.index].expected[field.at]

    def _by_magnitudes(self, fields: list[_Field], old: Probe) -> Steps[None]:
        """A sum's error goes with the sum of its terms' magnitudes, and if that overflows, so may some order."""
        floats = [field for field in fields if field.is_float]
        outputs = (yield from old(lambda x: np.where(np.isfinite(x), np.abs(x), x))) if floats else None
        for field, values in self._probed(floats, outputs):
            sizes = np.abs(_wide(values))
            overflows = np.isinf(sizes) & np.isfinite(field.expected)
            field.excuse(overflows)
            field.allow(noise(_as_computed(values)) * np.nan_to_num(sizes[~overflows], posinf=0))

    def _by_mirror(self, fields: list[_Field], old: Probe) -> Steps[None]:
        """An infinity that merely passes through may become NaN by any algebra, as in a + t * (b - a)."""
        if any(np.isinf(field.expected).any() for field in fields):
            outputs = yield from old(lambda x: np.where(np.isinf(x), -x, x))
            for field, values in self._probed(fields, outputs):
                field.excuse(np.isinf(field.expected) & np.isnan(field.actual) & np.isinf(_wide(values)))

    def _decided_by_ties(self, fields: list[_Field]) -> list[_Field]:
        """Copies of what a rule for ties may have decided, and nudges that break the ties would excuse."""
        if not any(pattern.kind in ("ties", "constants") for pattern in self.patterns):
            return []
        tied = []
        for field in _left(fields):
            if not field.is_float:
                tied.append(_Field(**vars(field)))
            elif all(pattern.is_ordinary for pattern in self.patterns):
                tied.append(copy := _Field(**vars(field)))
                copy.excuse(copy.error <= _GROSS * max(field.size, self.own_sizes.get(field.output, 0.0)))
        return tied

    def _by_nudges(self, fields: list[_Field], old: Probe, new: Probe, keep_ties: bool) -> Steps[None]:
        """The new side's own noise excuses no float, or an unstable formula would pass, unless ties are kept."""
        for seed in range(_NUDGES):
            if not (left := _left(fields)):
                return
            nudges = [self._nudge(seed, sign, keep_ties or seed % 3 == 2, keep_ties) for sign in (1, -1)]
            for outputs in (yield from together(map(old, nudges), 2)):
                self._by_movement(left, outputs, is_old=True)
            if shared := _left([field for field in left if keep_ties or not field.is_float]):
                for outputs in (yield from together(map(new, nudges), 2)):
                    self._by_movement(shared, outputs, is_old=False)

    def _by_movement(self, fields: list[_Field], outputs: Outputs | None, is_old: bool) -> None:
        for field, values in self._probed(fields, outputs):
            before = (field.column.expected if is_old else field.column.actual)[field.at]
            if not field.is_float:
                field.excuse(values != before)
                continue
            jumps = np.isfinite(_wide(before)) != np.isfinite(_wide(values))
            field.excuse(jumps)
            moved = absolute_error(before, values)[~jumps]
            field.allow(_MARGIN * np.where(np.isfinite(moved), moved, 0))

    def _nudge(self, seed: int, sign: int, by_value: bool, is_wide: bool) -> Change:
        """With `by_value`, equal numbers stay equal. Zeros and infinities never move."""

        def change(values: Array) -> Array:
            if is_narrow_float(
                values.dtype
            ):  # one step of it is no rounding error, and would excuse any result
                return values
            wide, info = _wide(values), ml_dtypes.finfo(values.dtype)
            if by_value:
                keys = np.abs(wide).view(np.uint64)
                mixed = (keys ^ (keys >> np.uint64(29))) * np.random.PCG64(seed).random_raw(1)
                unit = (mixed >> np.uint64(11)) * 2.0**-52 - 1
            else:
                unit = np.random.default_rng([seed, values.size]).uniform(-1, 1, values.shape)
            relative = max(self._noise(values) / _MARGIN, (8 if is_wide else 2) * float(info.eps))
            step = relative * np.maximum(np.abs(wide), float(info.smallest_normal))
            moved = (wide + sign * unit * step).astype(values.dtype)
            return np.where(np.isfinite(moved) & (wide != 0), moved, values)

        return change

    def _described(self, fields: list[_Field], against: str) -> Mismatch | None:
        if not (left := _left(fields)):
            return None
        field = left[0]
        worst = int(field.error.argmax())
        element, error = field.column.element(int(field.at[worst])), float(field.error[worst])
        count = sum(len(other.at) for other in left if other.output == field.output)
        message = f"{field.output}{element.place} = {element.actual}, but {against} gives {element.expected}"
        tolerance = self.tolerances[field.output]
        if field.is_float:
            size = abs(float(field.expected[worst]))
            share = error / 4 / size if 0 < size < math.inf else math.inf
            relative = min(max(self._noise(field.column.expected), tolerance.rtol), share)
            atol = min(max(field.allowed, tolerance.atol), error / 4)
            tolerance = Tolerance(tolerance.ulp, *(float(f"{bound:.2g}") for bound in (atol, relative)))
        more = f"; {count - 1:,} more differ{'s' * (count == 2)} beyond rounding" * (count > 1)
        return Mismatch(field.output, message + more, tolerance)


def _left(fields: list[_Field]) -> list[_Field]:
    return [field for field in fields if len(field.at)]


def _as_computed(values: Array) -> Array:
    """Floats of eight and four bits are only stored. Their arithmetic has at least the precision of float16."""
    return np.empty(0, np.float16) if is_narrow_float(values.dtype) else values


def _wide(values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return values.astype(np.float64)
