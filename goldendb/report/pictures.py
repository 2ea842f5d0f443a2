"""Buffers made small enough to look at. Each cell shows the worst number that it stands for, so no error is lost."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from goldendb.compare.numbers import absolute_error
from goldendb.compare.outputs import Column, columns, first_elements
from goldendb.model.chunks import spans
from goldendb.model.dtypes import Array, describe, is_float, widened
from goldendb.model.shader import Texture
from goldendb.triage.diagnosis import Pair
from goldendb.triage.moved import Moved, moved_numbers

_SHORTEST_SIDE = 4  # a narrower matrix is a list of vectors, and is drawn as a line
_MOST_FIELDS = 4  # of a struct, that are drawn
_CHUNK = 1 << 16
_NO_SIZE = 5e-324  # -0 against 0 is an error without a size, but must outrank no error

Picture = dict[str, Any]
Marks = Iterator[tuple[Array, Array]]  # flat positions and how bad each is, a chunk at a time


class Resolution(NamedTuple):
    line: int  # the most points
    map: int  # the most cells along a side
    image: int  # likewise
    listed: int  # the most wrong numbers in the table


FINE, COARSE = Resolution(256, 64, 96, 200), Resolution(128, 24, 24, 20)


class _Layout(NamedTuple):
    """A flat buffer as a matrix of pixels. Only an image has several numbers in a pixel."""

    form: str  # line, map or image
    height: int
    width: int
    channels: int = 1


class _Field(NamedTuple):
    """A field, and the numbers in it that its picture must not lose."""

    column: Column
    marks: Callable[[], Marks]

    def worst(self) -> float:
        """Zero if nothing is marked."""
        return max((float(sizes.max()) for _, sizes in self.marks()), default=0)


@np.errstate(all="ignore")
def pictures(pair: Pair, texture: Texture | None = None, resolution: Resolution = FINE) -> list[Picture]:
    """One for each wrong field, worst first. The first picture lists the wrong numbers of all fields."""
    every = [c for c in columns(pair.expected, pair.actual, pair.unordered, pair.by_writes) if c.actual.size]
    found = moved_numbers(every, pair.tolerance)
    fields = [_Field(moved.column, partial(_errors, moved)) for moved in found]
    fields = fields or [_Field(column, partial(_missing_numbers, column)) for column in every]
    ranked = sorted(((field.worst(), field) for field in fields), key=lambda item: -item[0])
    fields = [field for worst, field in ranked if worst] or fields[:1]
    drawn = [
        _picture(pair, field, texture, resolution)
        | {"against": pair.against if found else None, "isFirst": field is fields[0]}
        for field in fields[:_MOST_FIELDS]
    ]
    if drawn:
        drawn[0] |= {
            "notDrawn": [field.column.path for field in fields[_MOST_FIELDS:]],
            "count": sum(moved.count for moved in found),
            "listed": _first_wrong(found, resolution.listed),
        }
    return drawn


def _picture(pair: Pair, field: _Field, texture: Texture | None, resolution: Resolution) -> Picture:
    column = field.column
    layout = _layout((column.actual.size,) if pair.unordered else column.shape + column.inner, texture)
    return {
        "name": pair.actual.name,
        "type": describe(pair.actual.dtype, pair.actual.shape),
        "isSorted": pair.unordered,
        "isBytes": column.actual.dtype == np.uint8,
        "hasUnwrittenAsZero": bool(pair.actual.unwritten) and not pair.by_writes,
        "shape": column.shape,
        "field": column.path,
        "inner": column.inner,
        "size": column.actual.size,
        **layout._asdict(),
        **_cells(field, layout, getattr(resolution, layout.form)),
    }


def _errors(moved: Moved) -> Marks:
    """A number that one side did not write has no distance from the other, so its error is infinite."""
    for positions, pair in zip(moved.positions(), moved.pairs(), strict=True):
        errors = np.maximum(absolute_error(*pair), _NO_SIZE)
        for unwritten in (moved.column.expected_unwritten, moved.column.actual_unwritten):
            if unwritten is not None:
                errors[unwritten[positions]] = np.inf
        yield positions, errors


def _missing_numbers(column: Column) -> Marks:
    """What is suspect without a comparison. A NaN outranks the others, which masks and partial outputs are full of."""
    for span in spans(len(column.actual), _CHUNK):
        values = column.actual[span]
        ranks = np.zeros(len(values))
        if is_float(values.dtype):
            ranks += np.isinf(values) + 3 * np.isnan(values)
        if column.actual_unwritten is not None:
            ranks[column.actual_unwritten[span]] = 2
        if len(positions := np.flatnonzero(ranks)):
            yield span.start + positions, ranks[positions]


def _layout(shape: tuple[int, ...], texture: Texture | None) -> _Layout:
    size, shape = math.prod(shape), tuple(extent for extent in shape if extent > 1)
    if texture and (texture.kind, texture.mips) == ("2d", 1) and size == texture.texels * texture.channels:
        channels = [texture.channels] * (texture.channels > 1)
        shape = (texture.images * texture.extent[1], texture.extent[0], *channels)
    if len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) >= _SHORTEST_SIDE:
        return _Layout("image", *shape)
    if len(shape) > 1 and min(shape[-1], size // shape[-1]) > _SHORTEST_SIDE:
        return _Layout("map", size // shape[-1], shape[-1])
    return _Layout("line", 1, size)


def _edges(extent: int, most: int) -> Array:
    """Where each of at most `most` cells starts. Drawn at equal sizes, each covers the centres of its elements."""
    count = math.ceil(extent / math.ceil(extent / most))
    return (2 * np.arange(count) * extent + count - 1) // (2 * count)


def _cells(field: _Field, layout: _Layout, most: int) -> Picture:
    """A cell holds the pixel of its worst error, or else its first pixel."""
    column = field.column
    tops, lefts = _edges(layout.height, most), _edges(layout.width, most)
    positions, errors, counts = _worst_in_cells(field.marks(), layout, tops, lefts)
    drawn = ((positions - positions % layout.channels)[:, None] + np.arange(layout.channels)).reshape(-1)
    old = _spelled(column.expected, column.expected_unwritten, drawn)
    new = _spelled(column.actual, column.actual_unwritten, drawn)
    wrong = np.flatnonzero(counts)
    return {
        "tops": tops.tolist(),
        "lefts": lefts.tolist(),
        "actual": " ".join(new),
        "expected": " ".join("" if was == now else was for was, now in zip(old, new, strict=True)),
        "wrong": {
            "cells": _joined(wrong),
            "positions": _joined(positions[wrong]),
            "counts": _joined(counts[wrong]),
            "errors": _joined(np.where(errors == _NO_SIZE, 0, errors)[wrong], ".6g"),
        },
    }


def _joined(numbers: Array, form: str = "d") -> str:
    return " ".join(format(number, form) for number in numbers.tolist())


def _worst_in_cells(marks: Marks, layout: _Layout, tops: Array, lefts: Array) -> tuple[Array, Array, Array]:
    """For each cell: the flat position of its worst error, the size of that error, and the number of errors."""
    worst_at = (tops[:, None] * layout.width + lefts).reshape(-1) * layout.channels
    worst, counts = np.zeros(len(worst_at)), np.zeros(len(worst_at), np.int64)
    for positions, errors in marks:
        rows, across = np.divmod(positions // layout.channels, layout.width)
        cells = (tops.searchsorted(rows, "right") - 1) * len(lefts) + lefts.searchsorted(across, "right") - 1
        counts += np.bincount(cells, minlength=len(counts))
        before = worst[cells]
        np.maximum.at(worst, cells, errors)
        winners = np.flatnonzero((errors > before) & (errors == worst[cells]))
        won, firsts = np.unique(cells[winners], return_index=True)
        worst_at[won] = positions[winners[firsts]]
    return worst_at, worst, counts


def _spelled(values: Array, unwritten: Array | None, positions: Array) -> list[str]:
    """As text, which keeps NaN, every digit of an int64, and no more digits of a float32 than it has."""
    some = values[positions]
    texts = [str(value) for value in (some.astype(np.uint8) if some.dtype.kind == "b" else widened(some))]
    for index in np.flatnonzero(unwritten[positions]) if unwritten is not None else ():
        texts[index] = "unwritten"
    return texts


def _first_wrong(found: list[Moved], most: int) -> list[tuple[str, ...]]:
    first = first_elements(((field.column, field.positions()) for field in found), most)
    return [(e.place, e.expected, e.actual, e.expected_hex, e.actual_hex) for e in first]
