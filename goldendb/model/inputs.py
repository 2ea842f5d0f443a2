"""Makes a buffer's first bytes. They must be the same for ever, on every machine: only their recipe is stored.

NumPy promises that for PCG64's raw bits alone, so those are converted here, with only the operations that
IEEE 754 rounds exactly. No value depends on how the work is divided.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from goldendb.model.base import Data
from goldendb.model.blob import CHUNK_BYTES, Chunk, LazyBlob, sha256
from goldendb.model.case import Arange, Buffer, Bytes, Fill, Random
from goldendb.model.chunks import for_each, in_parallel, spans
from goldendb.model.dtypes import (
    Array,
    DType,
    bits_of,
    finite_range,
    is_float,
    is_narrow_float,
    leaves,
    size_of,
    view,
    word_of,
)
from goldendb.model.errors import Damaged

_CHUNK = 1 << 17
_LN2 = 0.6931471805599453


class Recipe(Data, frozen=True):
    contents: Fill | Arange | Random
    dtype: DType
    size: int  # in bytes

    def make(self, digest: str | None = None) -> Array:
        """Raises `Damaged` unless the bytes have this digest."""
        memory = _generate(self)
        if digest and sha256(memory) != digest:
            raise Damaged(
                f"the generated input {digest[:12]} cannot be recreated: its "
                "generator now gives different bytes"
            )
        return memory


class Generated(LazyBlob):
    """An input that travels, and is stored, as its recipe. A large one is made again for each use."""

    def __init__(self, recipe: Recipe, digest: str | None = None, data: bytes | None = None) -> None:
        self.recipe, self.size, self.word = recipe, recipe.size, word_of(recipe.dtype)
        if digest:
            self.digest = digest
        self._kept = None if self.is_large else data or recipe.make(digest).tobytes()

    @property
    def data(self) -> bytes:
        return self.array.tobytes() if self._kept is None else self._kept

    @property
    def array(self) -> Array:
        return super().array if self._kept is None else np.frombuffer(self._kept, np.uint8)

    @property
    def is_in_memory(self) -> bool:
        return self._kept is not None or self._held() is not None

    def _read(self) -> list[Chunk]:
        return [self.recipe.make(self._known_digest) if self._kept is None else self._kept]

    def __reduce__(self) -> tuple[Any, ...]:
        return Generated, (self.recipe, self._known_digest, self._kept)


def materialize(buffer: Buffer) -> Bytes | None:
    contents = buffer.contents
    if contents is None or isinstance(contents, Bytes):
        return contents
    rest = buffer.size % len(contents.element) if isinstance(contents, Fill) else 0
    return Bytes(Generated(Recipe(contents, buffer.dtype, buffer.size - rest)))


def clear_padding(data: Array, dtype: DType) -> None:
    """Of whole elements, as bytes."""
    if isinstance(dtype, str) or not len(data):
        return
    used = np.zeros(size_of(dtype), np.uint8)
    for _, leaf in leaves(view(used, dtype, (1,))):
        bits_of(leaf)[...] = ~bits_of(leaf)
    if not used.all():
        elements = data.reshape(-1, len(used))
        elements &= used


def _generate(recipe: Recipe) -> Array:
    contents, memory = recipe.contents, np.zeros(recipe.size, np.uint8)
    if isinstance(contents, Fill):
        element = np.frombuffer(contents.element, np.uint8)
        pattern = np.tile(element, min(recipe.size, CHUNK_BYTES) // len(element) + 1)
        for_each(
            lambda s: np.copyto(memory[s], pattern[: s.stop - s.start]), spans(recipe.size, len(pattern))
        )
        clear_padding(memory, recipe.dtype)
        return memory
    fields = leaves(view(memory, recipe.dtype, (-1,)))
    if isinstance(contents, Arange):
        for leaf in (leaf for path, leaf in fields if not path.endswith(".imag")):
            _count(leaf)
    else:
        generator = np.random.PCG64(contents.seed)
        for _, leaf in fields:
            (_draw_normal if contents.distribution == "normal" else _draw_evenly)(leaf, generator, contents)
    return memory


def _count(leaf: Array) -> None:
    def fill(span: slice) -> None:
        _put(leaf, span.start, _converted(np.arange(span.start, span.stop), leaf.dtype))

    for_each(fill, spans(leaf.size, _CHUNK))


def _draw_evenly(leaf: Array, generator: np.random.PCG64, spec: Random) -> None:
    low, high = spec.parameters

    def fill(share: tuple[slice, np.random.PCG64]) -> None:
        span, own = share
        count = span.stop - span.start
        if spec.distribution == "uniform":
            values = _unit(own, count)
            values *= high - low
            values += low
        else:
            raw, width = own.random_raw(count), int(high - low)
            values = (raw if width == 2**64 else raw % np.uint64(width)) + np.uint64(int(low) % 2**64)
            values = values.view(np.int64) if low < 0 else values
        values = _converted(values, leaf.dtype)
        if spec.distribution == "uniform" and is_float(leaf.dtype):
            _keep_below(values, low, high)
        _put(leaf, span.start, values)

    for_each(fill, _shares(generator, leaf.size, 1))


def _draw_normal(leaf: Array, generator: np.random.PCG64, spec: Random) -> None:
    """A try may give no number. Each round tries only as often as numbers lack, so none is drawn and dropped."""
    mean, deviation = spec.parameters

    def draw(share: tuple[slice, np.random.PCG64]) -> Array:
        span, own = share
        return _converted(_normal(own, span.stop - span.start) * deviation + mean, leaf.dtype)

    start = 0
    while start < leaf.size:
        for values in in_parallel(draw, _shares(generator, leaf.size - start, 2)):
            _put(leaf, start, values)
            start += len(values)


def _shares(generator: np.random.PCG64, count: int, draws: int) -> Iterator[tuple[slice, np.random.PCG64]]:
    """Divides `count` tries, of so many `draws` each. The last share leaves `generator` after them all."""
    for span in spans(count, _CHUNK):
        if span.stop == count:
            yield span, generator
        else:
            yield span, copy.copy(generator)
            generator.advance(_CHUNK * draws)


def _converted(values: Array, dtype: np.dtype[Any]) -> Array:
    if values.dtype.kind == "f" and not is_float(dtype):
        values = np.floor(values)
    if is_narrow_float(dtype):  # which would otherwise give NaN past its range
        values = np.clip(values.astype(np.float64), *finite_range(dtype))
    with np.errstate(over="ignore"):
        # Narrow floats go by way of float32, where libraries might otherwise differ.
        is_narrow = is_float(dtype) and dtype.itemsize <= 2
        return (values.astype(np.float32) if is_narrow else values).astype(dtype)


def _put(leaf: Array, start: int, values: Array) -> None:
    flat = leaf.reshape(-1) if leaf.flags.c_contiguous or leaf.ndim == 1 else leaf.flat
    flat[start : start + len(values)] = values


def _unit(generator: np.random.PCG64, count: int) -> Array:
    """In [0, 1), from the top 53 bits."""
    raw = generator.random_raw(count)
    raw >>= np.uint64(11)
    return raw.view(np.int64) * 2.0**-53  # a signed number converts faster


def _normal(generator: np.random.PCG64, count: int) -> Array:
    """Marsaglia's polar method, using one number of each pair. It gives at most `count`."""
    u, v = (2 * _unit(generator, 2 * count) - 1).reshape(-1, 2).T
    square = u * u + v * v
    inside = (square > 0) & (square < 1)
    return u[inside] * np.sqrt(-2 * _log(square[inside]) / square[inside])  # type: ignore[no-any-return]


def _log(values: Array) -> Array:
    """By the series of 2 atanh((m - 1) / (m + 1)), since libm's last bit varies."""
    mantissa, exponent = np.frexp(values)
    ratio = (mantissa - 1) / (mantissa + 1)
    square, series = ratio * ratio, np.zeros_like(ratio)
    for term in range(35, 0, -2):
        series *= square
        series += 1 / term
    return 2 * ratio * series + exponent * _LN2  # type: ignore[no-any-return]


def _keep_below(values: Array, low: float, high: float) -> None:
    """Rounding to the buffer's type may have reached `high`, or passed `low`."""
    wide = values.astype(np.float64)
    least, most = finite_range(values.dtype) if is_narrow_float(values.dtype) else (-np.inf, np.inf)
    for outside, toward in ((wide >= high, least), (wide < low, most)):
        if outside.any():
            bits_of(values)[outside] = bits_of(np.nextafter(values[outside], np.array(toward, values.dtype)))
