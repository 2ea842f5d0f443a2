"""What guard bands, poison and inputs show of a kernel's use of memory."""

from typing import Literal, NamedTuple

import numpy as np

from goldendb.model.case import Buffer
from goldendb.model.dtypes import Array, bits_of, leaves, size_of, view
from goldendb.model.plan import HUGE, NAN, TINY

_HUGE_BYTES = 32  # from HUGE on, so many bytes are huge and finite in every float type


class Area(NamedTuple):
    """Memory that holds poison: a buffer without contents, or one of a buffer's guard bands."""

    buffer: str
    part: Literal["before", "body", "after"]


FRESH = Area("", "body")  # whatever a function allocates


def guard_byte(poison: int, position: int) -> int:
    """What the guard bands of the allocation at this position hold, while unset memory holds `poison`.

    They get the same three kinds of value in another order, so a copy of a band is not taken for an unwritten element.
    The huge one differs between allocations, so a copy from one band to another is seen as a write.
    """
    return {TINY: TINY, HUGE: NAN, NAN: HUGE + position % _HUGE_BYTES}[poison]


def overruns(buffer: Buffer, before: Array, after: Array, patterns: tuple[int, int]) -> list[str]:
    """`before` and `after` are the guard bands, which were filled with `patterns`."""
    size = size_of(buffer.dtype)
    messages = []
    for band, pattern, start, side in (
        (after, patterns[1], buffer.size, "past its end"),
        (before, patterns[0], -len(before), "before its start"),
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
    count, first = _marked(buffer, masks)
    return f"{buffer.name}: {count} were never written, first {first}. If that is meant, set partial = true"


def copied_unset(buffer: Buffer, masks: list[Array]) -> str:
    count, first = _marked(buffer, masks)
    return f"{buffer.name}: {count} are copies of memory that nothing set, first {first}"


def poison_read(area: Area | None, needs_nan: bool) -> str:
    """Why a result follows the poison in this area, or in several."""
    if area and area.part != "body":
        side = "before the start" if area.part == "before" else "past the end"
        return f"the result depends on a read out of bounds, {side} of {area.buffer}"
    cause = "the result depends on memory that nothing set"
    if area == FRESH:
        cause += ". Memory that the function allocates is read before it is written"
    elif area:
        cause += f". The buffer {area.buffer} is read before it is written"
    return cause + ". That shows when all its bits are set, which makes a NaN: 0 * NaN is NaN" * needs_nan


def _marked(buffer: Buffer, masks: list[Array]) -> tuple[str, str]:
    """How many elements have a marked number, and the first of them."""
    total = buffer.size // size_of(buffer.dtype)
    by_field = np.array([np.reshape(mask, (total, -1)).any(axis=1) for mask in masks])
    elements = by_field.any(axis=0)
    first = int(elements.argmax())
    paths = [path for path, _ in leaves(view(b"", buffer.dtype, (0,)))]
    field = "" if by_field[:, first].all() else paths[int(by_field[:, first].argmax())]
    return f"{int(elements.sum()):,} of {total:,} elements", _place(buffer, first) + field


def _place(buffer: Buffer, position: int) -> str:
    index = [int(i) for i in np.unravel_index(position, buffer.shape)] if buffer.shape else ""
    return f"{buffer.name}{index}"
