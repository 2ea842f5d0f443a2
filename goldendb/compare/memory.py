"""What guard bands, poison and inputs show of a kernel's use of memory."""

import numpy as np

from goldendb.model.case import Buffer
from goldendb.model.dtypes import Array, bits_of, leaves, size_of, view


def overruns(buffer: Buffer, before: Array, after: Array, pattern: int) -> list[str]:
    """`before` and `after` are the guard bands."""
    size = size_of(buffer.dtype)
    messages = []
    for band, start, side in (
        (after, buffer.size, "past its end"),
        (before, -len(before), "before its start"),
    ):
        if (touched := band != pattern).any():
            index = (start + int(touched.argmax())) // size
            count = buffer.size // size
            messages.append(
                f"{buffer.name}: written {side}, first at index {index}; it has {count:,} elements"
            )
    return messages


def changed_input(buffer: Buffer, initial: Array, final: Array) -> str | None:
    changed = initial != final
    if not changed.any():
        return None
    place = _place(buffer, int(changed.argmax()) // size_of(buffer.dtype))
    return (
        f'{buffer.name}: an `in` buffer was changed, first at {place}. If that is meant, set access = "inout"'
    )


def unwritten_numbers(buffer: Buffer, results: list[tuple[Array, int]]) -> list[Array]:
    """For each of the buffer's leaves, where it still holds the poison of every one of these launches."""
    masks: list[Array] = []
    for data, poison in results:
        found = [
            bits_of(leaf) == int.from_bytes(bytes([poison]) * leaf.itemsize)
            for _, leaf in leaves(view(data, buffer.dtype, buffer.shape))
        ]
        masks = [old & new for old, new in zip(masks, found, strict=True)] if masks else found
    return masks


def never_written(buffer: Buffer, masks: list[Array]) -> str:
    total = buffer.size // size_of(buffer.dtype)
    by_field = np.array([np.reshape(mask, (total, -1)).any(axis=1) for mask in masks])
    elements = by_field.any(axis=0)
    first = int(elements.argmax())
    paths = [path for path, _ in leaves(view(b"", buffer.dtype, (0,)))]
    field = "" if by_field[:, first].all() else paths[int(by_field[:, first].argmax())]
    return (
        f"{buffer.name}: {int(elements.sum()):,} of {total:,} elements were never written, first "
        f"{_place(buffer, first)}{field}. If that is meant, set partial = true"
    )


def _place(buffer: Buffer, position: int) -> str:
    index = [int(i) for i in np.unravel_index(position, buffer.shape)] if buffer.shape else ""
    return f"{buffer.name}{index}"
