"""Makes a buffer's first bytes. They must be the same for ever, on every machine.

NumPy promises that for PCG64's raw bits alone, so those are converted here, with only the operations that
IEEE 754 rounds exactly.
"""

from collections.abc import Iterator

import numpy as np

from goldendb.model.blob import Blob
from goldendb.model.case import Arange, Buffer, Bytes, Fill, Random
from goldendb.model.dtypes import Array, bits_of, is_float, leaves, view, without_padding, word_of

_CHUNK = 1 << 16
_LN2 = 0.6931471805599453


def materialize(buffer: Buffer) -> Bytes | None:
    contents = buffer.contents
    if contents is None or isinstance(contents, Bytes):
        return contents
    if isinstance(contents, Fill):
        count = buffer.size // len(contents.element)
        data = without_padding(contents.element * count, buffer.dtype)
        return Bytes(Blob(data, word_of(buffer.dtype)))

    memory = np.zeros(buffer.size, np.uint8)
    array = view(memory, buffer.dtype, (-1,))
    if isinstance(contents, Arange):
        for path, leaf in leaves(array):
            if not path.endswith(".imag"):
                _fill(leaf, _counting())
    else:
        generator = np.random.PCG64(contents.seed)
        for _, leaf in leaves(array):
            _fill(leaf, _random(generator, contents, leaf.size))
            if contents.distribution == "uniform" and is_float(leaf.dtype):
                _keep_below(leaf, *contents.parameters)
    return Bytes(Blob(memory.tobytes(), word_of(buffer.dtype)))


def _fill(leaf: Array, chunks: Iterator[Array]) -> None:
    flat = leaf.reshape(-1) if leaf.flags.c_contiguous else leaf.flat
    start = 0
    while start < leaf.size:
        values = next(chunks)[: leaf.size - start]
        if values.dtype.kind == "f" and not is_float(leaf.dtype):
            values = np.floor(values)
        with np.errstate(over="ignore"):
            # 16-bit floats go by way of float32, where libraries might otherwise differ.
            narrow = is_float(leaf.dtype) and leaf.itemsize == 2
            flat[start : start + len(values)] = (values.astype(np.float32) if narrow else values).astype(
                leaf.dtype
            )
        start += len(values)


def _counting() -> Iterator[Array]:
    start = 0
    while True:
        yield np.arange(start, start + _CHUNK)
        start += _CHUNK


def _random(generator: np.random.PCG64, spec: Random, count: int) -> Iterator[Array]:
    first, second = spec.parameters
    values: Array
    while True:
        wanted = min(count, _CHUNK)
        if spec.distribution == "normal":
            values = _normal(generator, wanted) * second + first
        elif spec.distribution == "uniform":
            values = _unit(generator, wanted) * (second - first) + first
        else:
            raw = generator.random_raw(wanted)
            span = int(second - first)
            values = (raw if span == 2**64 else raw % np.uint64(span)) + np.uint64(int(first) % 2**64)
            values = values.view(np.int64) if first < 0 else values
        count -= len(values)
        yield values


def _unit(generator: np.random.PCG64, count: int) -> Array:
    """In [0, 1), from the top 53 bits."""
    return (generator.random_raw(count) >> np.uint64(11)) * 2.0**-53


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
        series = series * square + 1 / term
    return 2 * ratio * series + exponent * _LN2  # type: ignore[no-any-return]


def _keep_below(leaf: Array, low: float, high: float) -> None:
    """Rounding to the buffer's type may have reached `high`, or passed `low`."""
    for start in range(0, len(leaf), _CHUNK):
        part = leaf[start : start + _CHUNK]
        wide = part.astype(np.float64)
        for outside, toward in ((wide >= high, -np.inf), (wide < low, np.inf)):
            if outside.any():
                bits_of(part)[outside] = bits_of(np.nextafter(part[outside], np.array(toward, part.dtype)))
