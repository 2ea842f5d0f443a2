"""Compares two buffers, and says where and by how much they differ."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from goldendb.compare.numbers import absolute_error, is_zero, mismatches, ordered, ulp_distance
from goldendb.model.dtypes import Array, bits_of, is_float, leaves
from goldendb.model.outcome import Difference, Element, Output
from goldendb.model.tolerance import EXACT, Tolerance


@dataclass(frozen=True)
class Column:
    """One field of a buffer on both sides, flat."""

    path: str
    shape: tuple[int, ...]  # the buffer's
    inner: tuple[int, ...]  # the field's own
    expected: Array
    actual: Array
    always_exact: bool  # an integer beside floats, for whose rounding the tolerance is meant
    expected_unwritten: Array | None = None
    actual_unwritten: Array | None = None

    def element(self, position: int) -> Element:
        index = tuple(map(int, np.unravel_index(position, self.shape + self.inner)))
        outer, inner = index[: len(self.shape)], index[len(self.shape) :]
        expected, expected_hex = _spelled(self.expected, self.expected_unwritten, position)
        actual, actual_hex = _spelled(self.actual, self.actual_unwritten, position)
        field = self.path + (str(list(inner)) if inner else "")
        return Element(outer, field, expected, actual, expected_hex, actual_hex)

    def differing(self, tolerance: Tolerance) -> Iterator[Array]:
        found = mismatches(self.expected, self.actual, EXACT if self.always_exact else tolerance)
        if self.expected_unwritten is None or self.actual_unwritten is None:
            return found
        merged = self.expected_unwritten != self.actual_unwritten
        for positions in found:
            merged[positions] = True
        return iter([np.flatnonzero(merged)] if merged.any() else [])


def columns(
    expected: Output, actual: Output, unordered: bool = False, by_writes: bool = True
) -> list[Column]:
    """With `by_writes`, a number that only one side wrote differs, whatever its value."""
    with_masks = by_writes and bool(expected.unwritten or actual.unwritten)
    arrays, masks = zip(*(_arranged(side, unordered, with_masks) for side in (expected, actual)), strict=True)
    has_floats = any(is_float(leaf.dtype) for _, leaf in leaves(arrays[0]))
    result = []
    for index, ((path, first), (_, second)) in enumerate(zip(*map(leaves, arrays), strict=True)):
        unwritten = [side[index].reshape(-1) for side in masks if with_masks]
        inner = first.shape[len(actual.shape) :]
        exact = has_floats and not is_float(first.dtype)
        result.append(
            Column(path, actual.shape, inner, first.reshape(-1), second.reshape(-1), exact, *unwritten)
        )
    return result


def compare(
    expected: Output, actual: Output, tolerance: Tolerance, unordered: bool = False, by_writes: bool = True
) -> Difference | None:
    """Both have one dtype and shape. Of an `unordered` buffer, indices count its sorted elements."""
    if expected.data.data == actual.data.data and (not by_writes or expected.unwritten == actual.unwritten):
        return None
    total = math.prod(actual.shape)
    differs = np.zeros(0, bool)
    firsts, worsts, errors = [], [], []
    for column in columns(expected, actual, unordered, by_writes):
        for chunk, positions in enumerate(column.differing(tolerance)):
            differs = differs if len(differs) else np.zeros(total, bool)
            differs[positions // math.prod(column.inner)] = True
            absolute, relative, ulp = errors_of(column.expected[positions], column.actual[positions])
            if chunk == 0:
                firsts.append(column.element(positions[0]))
            worsts.append((absolute.max(), column, positions[absolute.argmax()]))
            errors.append((absolute.max(), relative.max(), ulp.max()))
    if not firsts:
        return None
    _, column, position = max(worsts, key=lambda worst: worst[0])
    first = min(firsts, key=lambda element: element.index)
    maxima = map(float, np.max(errors, axis=0))
    return Difference(
        actual.name, int(np.count_nonzero(differs)), total, first, column.element(position), *maxima
    )


def errors_of(expected: Array, actual: Array) -> tuple[Array, Array, Array]:
    """The absolute, relative and ULP errors of numbers that differ."""
    absolute = absolute_error(expected, actual)
    with np.errstate(all="ignore"):
        relative = np.where(absolute == 0, 0, absolute / np.abs(expected.astype(np.float64)))
        comparable = np.isfinite(expected) & np.isfinite(actual)
    ulp = ulp_distance(expected, actual).astype(np.float64)
    return absolute, np.where(comparable, relative, np.inf), np.where(comparable, ulp, np.inf)


def summarize(difference: Difference, against: str = "expected") -> str:
    first = difference.first
    return (
        f"{difference.buffer}: {difference.count:,} of {difference.total:,} elements differ, first "
        f"{difference.buffer}{first.place} = {first.actual} ({against} {first.expected}); "
        f"worst error {difference.max_abs:.3g}"
    )


def _arranged(output: Output, unordered: bool, with_masks: bool) -> tuple[Array, list[Array]]:
    """Its array and, for each leaf, where nothing was written. In sorted order, the unwritten come last."""
    array, masks, start = output.array, [], 0
    stored = np.frombuffer(output.unwritten.data, bool) if output.unwritten else None
    for _, leaf in leaves(array) if with_masks else ():
        masks.append(np.zeros(leaf.size, bool) if stored is None else stored[start : start + leaf.size])
        start += leaf.size
    if not (unordered and array.size):
        return array, masks
    flat, masks = array.reshape(-1), [mask.reshape(array.size, -1) for mask in masks]
    order = np.lexsort([*(key for mask in masks for key in mask.T), *_sort_keys(flat)][::-1])
    return flat[order].reshape(array.shape), [mask[order] for mask in masks]


def _sort_keys(flat: Array) -> list[Array]:
    keys = []
    # Exact fields lead, so that an error within tolerance does not change the order.
    for _, leaf in sorted(leaves(flat), key=lambda item: is_float(item[1].dtype)):
        ranks = ordered(leaf)
        if is_float(leaf.dtype):
            with np.errstate(invalid="ignore"):  # a signalling NaN
                ranks = np.where(np.isnan(leaf), np.iinfo(ranks.dtype).max, ranks)
        keys += list(ranks.reshape(len(flat), -1).T)
    keys += [key for _, leaf in leaves(flat) for key in bits_of(leaf).reshape(len(flat), -1).T]  # for -0
    return keys


def _spelled(values: Array, unwritten: Array | None, position: int) -> tuple[str, str]:
    if unwritten is not None and unwritten[position]:
        return "unwritten", ""
    value = values[position]
    text = str(np.float32(value)) if values.dtype.name == "bfloat16" else str(value)
    return text, f"0x{int(bits_of(values)[position]):0{2 * values.itemsize}x}"


def is_all_zero(output: Output) -> bool:
    return all(is_zero(leaf).all() for _, leaf in leaves(output.array))
