"""Compares two buffers, and says where and by how much they differ."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from goldendb.compare.numbers import (
    absolute_error,
    can_sort,
    is_all_zeros,
    mismatches,
    ordered,
    sort,
    ulp_distance,
)
from goldendb.model.chunks import spans
from goldendb.model.dtypes import Array, bit_width, bits_of, is_float, leaves, to_numpy, view, widened
from goldendb.model.outcome import Difference, Element, Output
from goldendb.model.tolerance import EXACT, Tolerance

_CHUNK = 1 << 16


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
        """The positions of the numbers that do, in order, a chunk at a time."""
        tolerance = EXACT if self.always_exact else tolerance
        if self.expected_unwritten is None or self.actual_unwritten is None:
            yield from mismatches(self.expected, self.actual, tolerance)
            return
        for span in spans(len(self.actual), _CHUNK):
            merged = self.expected_unwritten[span] != self.actual_unwritten[span]
            for positions in mismatches(self.expected[span], self.actual[span], tolerance):
                merged[positions] = True
            if merged.any():
                yield span.start + np.flatnonzero(merged)


def columns(
    expected: Output, actual: Output, unordered: bool = False, by_writes: bool = True
) -> list[Column]:
    """With `by_writes`, a number that only one side wrote differs, whatever its value."""
    with_masks = by_writes and bool(expected.unwritten or actual.unwritten)
    old, new = (_fields(side, unordered, with_masks) for side in (expected, actual))
    has_floats = any(is_float(field.numbers.dtype) for field in old)
    return [
        Column(
            *(first.path, actual.shape, first.inner, first.numbers, second.numbers),
            has_floats and not is_float(first.numbers.dtype),
            *(first.unwritten, second.unwritten),
        )
        for first, second in zip(old, new, strict=True)
    ]


class _Field(NamedTuple):
    path: str
    inner: tuple[int, ...]
    numbers: Array
    unwritten: Array | None


def _fields(output: Output, unordered: bool, with_masks: bool) -> list[_Field]:
    array, masks = _arranged(output, unordered, with_masks)
    found = list(leaves(array))
    # Where one field must be copied to be flat, all are, so that the whole need not stay in memory.
    is_copied = any(leaf.ndim > array.ndim and not leaf.flags.c_contiguous for _, leaf in found)
    return [
        _Field(
            path,
            leaf.shape[array.ndim :],
            leaf.flatten() if is_copied else leaf.reshape(-1),
            masks[index].reshape(-1) if with_masks else None,
        )
        for index, (path, leaf) in enumerate(found)
    ]


def compare(
    expected: Output, actual: Output, tolerance: Tolerance, unordered: bool = False, by_writes: bool = True
) -> Difference | None:
    """Both have one dtype and shape. Of an `unordered` buffer, indices count its sorted elements."""
    if expected.data.has_bytes_of(actual.data) and (not by_writes or expected.unwritten == actual.unwritten):
        return None
    total = math.prod(actual.shape)
    fields = columns(expected, actual, unordered, by_writes)
    # In a struct, several numbers may differ in one element.
    differs = np.zeros(total, bool) if any(column.path for column in fields) else None
    count = 0
    firsts, worsts, errors = [], [], []
    for column in fields:
        for chunk, positions in enumerate(column.differing(tolerance)):
            count += len(positions)
            if differs is not None:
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
    count = count if differs is None else int(np.count_nonzero(differs))
    return Difference(actual.name, count, total, first, column.element(position), *maxima)


def first_elements(differing: Iterable[tuple[Column, Iterator[Array]]], count: int) -> list[Element]:
    """The first of a buffer, given each field with its positions in order, a chunk at a time."""
    found = [
        column.element(position)
        for column, chunks in differing
        for position in islice(chain.from_iterable(chunks), count)
    ]
    return sorted(found, key=lambda element: element.index)[:count]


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
    if unordered and not with_masks and can_sort(to_numpy(output.dtype)):
        sort(numbers := view(output.data.copied(), output.dtype, (-1,)))
        return numbers.reshape(output.shape), []
    array, masks, start = output.array, [], 0
    stored = output.unwritten.array.view(bool) if output.unwritten else None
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
    value = values[position : position + 1]
    return str(widened(value)[0]), f"0x{int(bits_of(value)[0]):0{bit_width(values.dtype) // 4}x}"


def is_all_zero(output: Output) -> bool:
    return all(is_all_zeros(leaf) for _, leaf in leaves(output.array.reshape(-1)))
