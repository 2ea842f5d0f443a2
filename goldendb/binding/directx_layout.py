"""Moves a buffer's bytes between DirectX's layout of a type and a target's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from goldendb.binding.cursor import matrix_stride, scalar_size
from goldendb.model.dtypes import Array
from goldendb.model.reflection import TypeLayout

_DIRECTX_BOOL = 4


@dataclass(frozen=True)
class Rearrangement:
    """A `Layout` for `count` elements. Byte `ours[i]` of an element is byte `theirs[i]` on the device."""

    count: int
    stride: int
    device_stride: int
    ours: Array
    theirs: Array
    # Where the device's bool is one byte, it holds whether any of the file's four is set.
    our_bools: Array
    their_bools: Array

    def device_size(self, size: int) -> int:
        return self.count * self.device_stride

    @property
    def changes_nothing(self) -> bool:
        same_places = np.array_equal(self.ours, self.theirs) and not self.their_bools.size
        return same_places and self.stride == self.device_stride

    def to_device(self, data: Array) -> Array:
        elements = self._whole_elements(data)
        moved = np.zeros((self.count, self.device_stride), np.uint8)
        moved[:, self.theirs] = elements[:, self.ours]
        moved[:, self.their_bools] = elements[:, self.our_bools].any(axis=2)
        return moved.reshape(-1)

    def from_device(self, data: Array, initial: Array) -> Array:
        elements, moved = self._whole_elements(initial), data.reshape(self.count, self.device_stride)
        elements[:, self.ours] = moved[:, self.theirs]
        elements[:, self.our_bools] = 0
        elements[:, self.our_bools[:, 0]] = moved[:, self.their_bools] != 0
        return np.concatenate([elements.reshape(-1), initial[elements.size :]])[: initial.size]

    def _whole_elements(self, data: Array) -> Array:
        whole = np.zeros(self.count * self.stride, np.uint8)
        whole[: data.size] = data[: whole.size]
        return whole.reshape(self.count, self.stride)


def rearrangement(
    directx: TypeLayout, target: TypeLayout, count: int, strides: tuple[int, int]
) -> Rearrangement:
    scalars = np.hstack([np.zeros((4, 0), np.intp), *_scalars(directx, target, *np.zeros((2, 1), np.intp))])
    narrowed = scalars[2] != scalars[3]
    ours, theirs, sizes, _ = scalars[:, ~narrowed]
    within = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
    return Rearrangement(
        count,
        *strides,
        np.repeat(ours, sizes) + within,
        np.repeat(theirs, sizes) + within,
        scalars[0, narrowed, None] + np.arange(_DIRECTX_BOOL),
        scalars[1, narrowed],
    )


def _scalars(directx: TypeLayout, target: TypeLayout, ours: Array, theirs: Array) -> Iterator[Array]:
    """For instances of a type at these offsets, columns of each scalar's two offsets and two sizes."""
    if directx.kind == "struct":
        fields = {field.name: field for field in target.fields}
        for field in directx.fields:
            if twin := fields.get(field.name):
                yield from _scalars(field.type, twin.type, ours + field.offset, theirs + twin.offset)
    elif directx.kind == "array" and directx.element and target.element:
        steps = np.arange(directx.count or 0)
        yield from _scalars(
            directx.element,
            target.element,
            _sums(ours, steps * directx.stride),
            _sums(theirs, steps * target.stride),
        )
    elif directx.scalar:
        places = _sums(ours, _components(directx)), _sums(theirs, _components(target))
        yield np.stack(np.broadcast_arrays(*places, scalar_size(directx), scalar_size(target)))


def _sums(starts: Array, offsets: Array) -> Array:
    return np.asarray(np.add.outer(starts, offsets)).reshape(-1)


def _components(layout: TypeLayout) -> Array:
    """The offsets of a scalar's, vector's or matrix's numbers, row by row."""
    size, rows, columns = scalar_size(layout), np.arange(layout.count or 1), np.arange(layout.columns or 1)
    if layout.kind != "matrix":
        return rows * size
    stride = matrix_stride(layout)
    return (
        _sums(rows * size, columns * stride) if layout.column_major else _sums(rows * stride, columns * size)
    )
