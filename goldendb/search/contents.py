"""The patterns that `explore` puts into a case's buffers."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np
from msgspec.structs import replace

from goldendb.model.blob import Blob
from goldendb.model.case import Buffer, Bytes, Fill, Random
from goldendb.model.dtypes import Array, finite_range, is_float, leaves, to_numpy, view, widened, word_of
from goldendb.triage.rounding import typical_size

Range = tuple[float, float]  # low, and exclusive high

# Sizes by a type's greatest exponent. Their squares and cubes are far from where the type overflows or
# underflows, on either side, because near there the order of operations decides the result.
_HUGE = {16: (8, 100, 2000), 128: (30, 1e3, 1e8, 1e15, 1e31), 1024: (30, 1e3, 1e8, 1e60, 1e200)}
_TINY = {16: (1e-2,), 128: (1e-4, 1e-8, 1e-15, 1e-28), 1024: (1e-4, 1e-20, 1e-60, 1e-200)}
_MODERATE = 1e8  # beyond this factor, a kernel's intermediate results may leave their type's range

_EVERYWHERE = "everywhere"
_PLACES = ("in one element", "in the last element", "in some elements", "in one row")
_PARTS_OF_ROWS = ("at the start of each row", "at the end of each row")


class Pattern(NamedTuple):
    buffer: str
    kind: str  # as `[explore]` names it
    form: str  # a key of _FORMS
    number: float = 0.0
    place: str = _EVERYWHERE

    def __str__(self) -> str:
        return f"{self.buffer} has {self.form.format(self.number)} {self.place}"

    @property
    def is_ordinary(self) -> bool:
        """Whether its values are of the size of the case's own, or small and whole."""
        return self.kind in ("ties", "constants", "signs", "sorted")

    @property
    def is_extreme(self) -> bool:
        return self.kind in ("huge", "tiny", "subnormals") and not (
            1 / _MODERATE <= abs(self.number) <= _MODERATE
        )


def _scaled(values: Array, size: float) -> Array:
    return values / (typical_size(values) or 1) * size


# Each takes a buffer's own values, flat, the pattern's number and a generator.
_FORMS: dict[str, Callable[[Array, float, np.random.Generator], Array]] = {
    "{:g}": lambda values, number, _: np.full_like(values, number),
    "its least value": lambda values, _, __: np.full_like(values, values[-2]),
    "its greatest value": lambda values, _, __: np.full_like(values, values[-1]),
    "its minimum and maximum values": lambda values, _, rng: rng.choice(values[-2:], len(values)),
    "one value": lambda values, _, rng: np.full_like(values, rng.choice(values)),
    "{:g} distinct values": lambda values, number, rng: rng.choice(rng.choice(values, int(number)), len(values)),
    "whole numbers up to {:g}": lambda values, number, rng: np.floor(rng.uniform(-number, number + 1, len(values))),
    "values near {:g} in size": lambda values, number, _: _scaled(values, number),
    "negative values near {:g}": lambda values, number, _: -np.abs(_scaled(values, number)),
    "{:g} added": lambda values, number, _: values + number,
    "negative values": lambda values, _, __: -np.abs(values),
    "positive values": lambda values, _, __: np.abs(values),
    "both signs": lambda values, _, rng: values * rng.choice([-1, 1], len(values)),
    "ascending values": lambda values, _, __: np.sort(values),
    "descending values": lambda values, _, __: np.sort(values)[::-1],
}  # fmt: skip


def declared_range(buffer: Buffer) -> Range | None:
    """Of an integer buffer that is random. Any other may hold offsets or indices, and is left as it is."""
    contents = buffer.contents
    return contents.parameters if isinstance(contents, Random) and not float_types(buffer) else None


def float_types(buffer: Buffer) -> list[np.dtype[np.generic]]:
    return [leaf.dtype for _, leaf in leaves(np.empty(0, to_numpy(buffer.dtype))) if is_float(leaf.dtype)]


def patterns_for(buffer: Buffer, kinds: Collection[str], limits: Range | None) -> list[Pattern]:
    """A buffer that is filled and then written is an accumulator, whose start is part of the contract."""
    is_accumulator = isinstance(buffer.contents, Fill) and buffer.access != "in" and not limits
    if buffer.contents is None or buffer.pointers or buffer.access == "scratch" or is_accumulator:
        return []
    if types := float_types(buffer):
        forms = list(_float_forms(min(types, key=lambda dtype: ml_dtypes.finfo(dtype).maxexp)))
    elif limits or declared_range(buffer):
        forms = list(_integer_forms())
    else:
        return []
    return [
        Pattern(buffer.name, kind, form, number, place)
        for kind, form, number, places in forms
        for place in places
        if kind in kinds and (not limits or limits[0] <= number <= limits[1] or math.isfinite(number))
    ]


_Form = tuple[str, str, float, Sequence[str]]


def _float_forms(dtype: np.dtype[np.generic]) -> Iterator[_Form]:
    info, whole = ml_dtypes.finfo(dtype), [_EVERYWHERE]
    anywhere = [*whole, *_PLACES, *_PARTS_OF_ROWS]
    infinity, nan = np.array([math.inf, math.nan]).astype(dtype)  # which a narrow float may lack
    if np.isinf(infinity):
        yield "infinities", "{:g}", -math.inf, anywhere
        yield "infinities", "{:g}", math.inf, _PLACES
    if np.isnan(nan):
        yield "nan", "{:g}", math.nan, _PLACES
    for size in _HUGE.get(info.maxexp, [float(info.max)]):
        yield "huge", "values near {:g} in size", size, [*whole, "in one element"]
        yield "huge", "negative values near {:g}", -size, whole
    for offset in (100, -100, 1e4, -1e4):
        yield "huge", "{:g} added", offset, whole
    for size in _TINY.get(info.maxexp, [float(info.smallest_normal)]):
        yield "tiny", "values near {:g} in size", size, whole
    yield "subnormals", "values near {:g} in size", float(info.smallest_normal) / 16, [*whole, "in one row"]
    for count in (1, 3, 20):
        yield "ties", "whole numbers up to {:g}", count, whole
    for constant in (0.0, 1.0, -1.0):
        yield "constants", "{:g}", constant, [*whole, "in one row"]
    yield "constants", "{:g}", 0.0, ["in some elements", "in one element"]
    for form in ("negative values", "positive values", "both signs"):
        yield "signs", form, 0, whole
    yield from _shared_forms()


def _integer_forms() -> Iterator[_Form]:
    for form in ("its least value", "its greatest value"):
        yield "constants", form, 0, [_EVERYWHERE, *_PLACES]
    yield "ties", "its minimum and maximum values", 0, [_EVERYWHERE]
    yield from _shared_forms()


def _shared_forms() -> Iterator[_Form]:
    for count in (2, 5):
        yield "ties", "{:g} distinct values", count, [_EVERYWHERE]
    yield "constants", "one value", 0, [_EVERYWHERE, "in one row"]
    for form in ("ascending values", "descending values"):
        yield "sorted", form, 0, [_EVERYWHERE]


def with_pattern(
    buffer: Buffer, pattern: Pattern, limits: Range | None, widths: Sequence[int], rng: np.random.Generator
) -> Buffer:
    """Its contents are bytes already. `widths` are guesses at the length of a row, for a flat buffer."""
    array, has_floats = array_of(buffer), bool(float_types(buffer))
    for _, leaf in leaves(array):
        if not leaf.size or (has_floats and not is_float(leaf.dtype)):
            continue
        rows = [width for width in widths if width > 1 and array.size % width == 0] or [array.size]
        width = buffer.shape[-1] if len(buffer.shape) > 1 else int(rng.choice(rows))
        chosen = _chosen(pattern.place, leaf.size, width * (leaf.size // array.size), rng)
        make = _floats if is_float(leaf.dtype) else _integers
        leaf[chosen.reshape(leaf.shape)] = make(leaf.reshape(-1), pattern, limits, rng)[chosen]
    return with_array(buffer, array)


def _floats(own: Array, pattern: Pattern, limits: Range | None, rng: np.random.Generator) -> Array:
    with np.errstate(all="ignore"):
        values = _FORMS[pattern.form](own.astype(np.float64), pattern.number, rng)
        if math.isfinite(pattern.number):
            values = np.clip(values, *finite_range(own.dtype))
        values = values.astype(own.dtype)
        if limits:
            wide = values.astype(np.float64)
            values = np.where((limits[0] <= wide) & (wide < limits[1]), values, own)
    return values


def _integers(own: Array, pattern: Pattern, limits: Range | None, rng: np.random.Generator) -> Array:
    assert limits
    least, most = finite_range(own.dtype)
    own = widened(own)
    low, high = (max(least, min(most + 1, bound)) for bound in limits)
    ends = np.array([min(math.ceil(low), most), max(math.ceil(high) - 1, least)], own.dtype)
    # The range's two ends come last, where the forms that want them look.
    values = np.concatenate([np.clip(own, *ends), ends])
    return _FORMS[pattern.form](values, pattern.number, rng)[: len(own)]


def _chosen(place: str, count: int, width: int, rng: np.random.Generator) -> Array:
    index = np.arange(count)
    chosen: Array
    if place == "in one element":
        chosen = index == rng.choice([0, int(rng.integers(count))])
    elif place == "in the last element":
        chosen = index == count - 1
    elif place == "in some elements":
        chosen = rng.random(count) < rng.choice([0.1, 0.5, 0.9])
    elif place == "in one row":
        chosen = index // width == rng.integers(count // width)
    elif place in _PARTS_OF_ROWS:  # as a causal or padding mask leaves them
        cuts = rng.integers(1, max(width, 2), count // width)[index // width]
        chosen = (index % width < cuts) == (place == _PARTS_OF_ROWS[0])
    else:
        chosen = index >= 0
    return chosen


def array_of(buffer: Buffer) -> Array:
    """A flat copy of contents that are bytes."""
    assert isinstance(buffer.contents, Bytes)
    return view(np.frombuffer(buffer.contents.data.data, np.uint8).copy(), buffer.dtype, (-1,))


def with_array(buffer: Buffer, array: Array) -> Buffer:
    return replace(buffer, contents=Bytes(Blob(array.view(np.uint8).tobytes(), word_of(buffer.dtype))))
