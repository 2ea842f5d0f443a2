"""Buffers made small enough to look at. Each point shows the worst number that it stands for, so no error is lost."""

import base64
import math
import struct
import zlib
from typing import Any

import numpy as np

from goldendb.compare.numbers import absolute_error
from goldendb.compare.outputs import columns
from goldendb.model.dtypes import Array, describe, widened
from goldendb.model.shader import Texture
from goldendb.triage.diagnosis import Pair
from goldendb.triage.moved import Moved, moved_numbers

_POINTS, _CELLS, _PIXELS = 240, 64, 96  # of a line, and along a side of a heat map and of an image
_SHORTEST_SIDE = 4  # a narrower matrix is a list of vectors, and is drawn as a line
_SHADES = 254  # of a palette, whose last two entries are for no error, and for NaN and infinity
_VALUE_STOPS = [(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)]
_ERROR_STOPS = [(250, 190, 70), (235, 95, 35), (190, 20, 40)]
_NO_ERROR, _NOT_FINITE = (128, 128, 128), (255, 0, 255)

Picture = dict[str, Any]


@np.errstate(all="ignore")
def picture(pair: Pair, texture: Texture | None = None) -> Picture | None:
    """Of a struct, the field with the most errors is drawn."""
    fields = [c for c in columns(pair.expected, pair.actual, pair.unordered, pair.by_writes) if c.actual.size]
    if not fields:
        return None
    found = moved_numbers(fields, pair.tolerance)
    moved = max(found, key=lambda field: field.count) if found else Moved(fields[0], pair.tolerance)
    column = moved.column
    shape = tuple(extent for extent in column.shape + column.inner if extent > 1)
    if (
        texture
        and texture.kind == "2d"
        and texture.mips == 1
        and math.prod(shape) == texture.texels * texture.channels
    ):
        shape = (
            texture.images * texture.extent[1],
            texture.extent[0],
            *[texture.channels] * (texture.channels > 1),
        )
    title = f"{pair.actual.name}{column.path}{', sorted' * pair.unordered}"
    about = {"title": title, "type": describe(pair.actual.dtype, pair.actual.shape), "against": pair.against}
    if pair.unordered:
        return about | _line(moved)
    if len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) >= _SHORTEST_SIDE:
        return about | _image(moved, shape)
    if len(shape) > 1 and min(shape[-1], math.prod(shape[:-1])) > _SHORTEST_SIDE:
        return about | _heat_map(moved, math.prod(shape[:-1]), shape[-1])
    return about | _line(moved)


def _worst_in_cells(
    moved: Moved, tops: Array, lefts: Array, width: int, channels: int = 1
) -> tuple[Array, Array]:
    """The flat index and the size of each cell's worst error, in a matrix of pixels whose cells start at these edges."""
    indices = (tops[:, None] * width + lefts).reshape(-1)
    worst = np.zeros(len(indices))
    for positions, pair in zip(moved.positions(), moved.pairs(), strict=True):
        errors = np.maximum(absolute_error(*pair), 5e-324)  # -0 against 0 has no size, but must show
        rows, across = np.divmod(pixels := positions // channels, width)
        cells = (tops.searchsorted(rows, "right") - 1) * len(lefts) + lefts.searchsorted(across, "right") - 1
        before = worst[cells]
        np.maximum.at(worst, cells, errors)
        winners = np.flatnonzero((errors > before) & (errors == worst[cells]))
        won, firsts = np.unique(cells[winners], return_index=True)
        indices[won] = pixels[winners[firsts]]
    return indices.reshape(len(tops), -1), worst.reshape(len(tops), -1)


def _edges(extent: int, most: int) -> Array:
    """Where each of at most `most` nearly equal parts starts."""
    parts = np.arange(min(extent, most))
    size, longer = divmod(extent, len(parts))
    return parts * size + np.minimum(parts, longer)


def _line(moved: Moved) -> Picture:
    column, size = moved.column, len(moved.column.actual)
    lefts = np.arange(0, size, math.ceil(size / _POINTS))
    (indices,), (errors,) = _worst_in_cells(moved, np.array([0]), lefts, size)
    series = {"expected": column.expected[indices], "actual": column.actual[indices]}
    # As text, which keeps NaN, every digit of an int64, and no more digits of a float32 than it has.
    spelled = {name: [str(value) for value in _printable(values)] for name, values in series.items()}
    error = [float(f"{e:.3g}") if math.isfinite(e) else "inf" for e in errors.tolist()]
    return {"form": "line", "size": size, "indices": indices.tolist(), **spelled, "error": error}


def _printable(values: Array) -> Array:
    return values.astype(np.uint8) if values.dtype.kind == "b" else widened(values)


def _heat_map(moved: Moved, height: int, width: int) -> Picture:
    column = moved.column
    cells, errors = _worst_in_cells(moved, _edges(height, _CELLS), _edges(width, _CELLS), width)
    old, new = (side[cells].astype(np.float64) for side in (column.expected, column.actual))
    # The golden sets the scale, so that one wild value does not flatten both maps.
    low, high = _range(old) if len(set(_range(old))) > 1 else _range(old, new)
    maps = {
        name: _png(_shades(v, low, high), _VALUE_STOPS) for name, v in (("expected", old), ("actual", new))
    }
    facts = {"form": "map", "rows": height, "columns": width, "low": low, "high": high}
    return facts | maps | _error_map(errors)


def _image(moved: Moved, shape: tuple[int, ...]) -> Picture:
    column = moved.column
    cells, errors = _worst_in_cells(moved, _edges(shape[0], _PIXELS), _edges(shape[1], _PIXELS), *shape[1:])
    old, new = (
        side.reshape(-1, shape[2])[cells][..., :3].astype(np.float64)
        for side in (column.expected, column.actual)
    )
    low, high = (0.0, 255.0) if column.actual.dtype == np.uint8 else _range(old, np.array([0.0, 1.0]))
    images = {}
    for name, values in (("expected", old), ("actual", new)):
        pixels = np.rint(255 * _scaled(values, low, high)).astype(np.uint8)
        pixels[~np.isfinite(values).all(axis=2)] = _NOT_FINITE
        images[name] = _png(pixels)
    facts = {"form": "image", "rows": shape[0], "columns": shape[1], "low": low, "high": high}
    return facts | images | _error_map(errors)


def _error_map(errors: Array) -> Picture:
    worst = _range(errors)[1]
    shades = _shades(errors, 0, worst)
    shades[errors == 0] = _SHADES
    return {"error": _png(shades, _ERROR_STOPS), "worst": worst}


def _range(*arrays: Array) -> tuple[float, float]:
    finite = np.concatenate([array[np.isfinite(array)] for array in arrays])
    return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)


def _scaled(values: Array, low: float, high: float) -> Array:
    """From 0 to 1. Halves, because the difference of two finite numbers may not be finite."""
    return np.asarray(np.clip(np.nan_to_num((values / 2 - low / 2) / (high / 2 - low / 2)), 0, 1))


def _shades(values: Array, low: float, high: float) -> Array:
    shades = np.rint(_scaled(values, low, high) * (_SHADES - 1))
    return np.where(np.isfinite(values), shades, _SHADES + 1).astype(np.uint8)


def _png(pixels: Array, stops: list[tuple[int, int, int]] | None = None) -> str:
    """A data URL of RGB pixels, or with `stops` of indices into their gradient."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width = pixels.shape[:2]
    data = b"\x89PNG\r\n\x1a\n" + chunk(
        b"IHDR", struct.pack(">II5B", width, height, 8, 3 if stops else 2, 0, 0, 0)
    )
    if stops:
        places = np.linspace(0, len(stops) - 1, _SHADES)
        ramp = np.array(
            [np.interp(places, range(len(stops)), channel) for channel in zip(*stops, strict=True)]
        )
        data += chunk(b"PLTE", np.vstack([ramp.T, _NO_ERROR, _NOT_FINITE]).astype(np.uint8).tobytes())
        data += chunk(b"tRNS", bytes([255] * _SHADES + [30]))  # no error is nearly the page's own colour
    unfiltered_rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0))).tobytes()
    data += chunk(b"IDAT", zlib.compress(unfiltered_rows)) + chunk(b"IEND", b"")
    return "data:image/png;base64," + base64.b64encode(data).decode()
