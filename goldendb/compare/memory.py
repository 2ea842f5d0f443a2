"""What guard bands, poison and inputs show of a kernel's use of memory."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from goldendb.model.case import Buffer
from goldendb.model.chunks import in_parallel, spans
from goldendb.model.dtypes import Array, bit_width, bits_of, is_packed, leaves, size_of, view
from goldendb.model.plan import HUGE, NAN, TINY

_CHUNK_BYTES = 2 << 20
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
        (after, patterns[1], buffer.device_size, "past its end"),
        (before, patterns[0], -len(before), "before its start"),
    ):
        if (touched := band != pattern).any():
            index = (start + int(touched.argmax())) * (2 if is_packed(buffer.dtype) else 1) // size
            count = buffer.size // size
            messages.append(
                f"{buffer.name}: written {side}, first at index {index}; it has {count:,} elements"
            )
    return messages


def changed_input(buffer: Buffer, first_byte: int) -> str:
    place = _place(buffer, first_byte // size_of(buffer.dtype))
    return (
        f"{buffer.name}: an `in` buffer was changed, first at {place}. "
        'If that is meant, make it writable, which in a case file is access = "inout"'
    )


def unwritten_numbers(buffer: Buffer, results: list[tuple[Array, int]]) -> Array | None:
    """Where it still holds the poison of every one of these launches, as in `Output.unwritten`. None if nowhere."""
    sides = [([leaf for _, leaf in leaves(view(data, buffer.dtype, (-1,)))], p) for data, p in results]
    marks = np.zeros(sum(leaf.size for leaf in sides[0][0]), bool)  # a page takes memory once it is written

    def mark(span: slice) -> bool:
        is_marked = False
        for index, mask in enumerate(_by_leaf(buffer, marks)):
            found = np.ones(mask[span].shape, bool)
            for fields, poison in sides:
                numbers = fields[index][span]
                pattern = int.from_bytes(bytes([poison]) * numbers.itemsize) % (1 << bit_width(numbers.dtype))
                found &= bits_of(numbers) == pattern
            if found.any():
                mask[span], is_marked = found, True
        return is_marked

    return marks if sum(in_parallel(mark, _spans(buffer))) else None


def clear_unwritten(buffer: Buffer, data: Array, marks: Array) -> None:
    for (_, leaf), mask in zip(leaves(view(data, buffer.dtype, (-1,))), _by_leaf(buffer, marks), strict=True):
        np.copyto(bits_of(leaf), 0, where=mask)


def _by_leaf(buffer: Buffer, marks: Array) -> Iterator[Array]:
    """Each has a row for each element."""
    total, start = buffer.size // size_of(buffer.dtype), 0
    for _, leaf in leaves(view(b"", buffer.dtype, (0,))):
        count = total * math.prod(leaf.shape[1:])
        yield marks[start : start + count].reshape(total, *leaf.shape[1:])
        start += count


def _spans(buffer: Buffer) -> Iterator[slice]:
    size = size_of(buffer.dtype)
    return spans(buffer.size // size, max(_CHUNK_BYTES // size, 1))


def never_written(buffer: Buffer, marks: Array) -> str:
    count, first = _marked(buffer, marks)
    return f"{buffer.name}: {count} were never written, first {first}. If that is meant, set partial = true"


def copied_unset(buffer: Buffer, marks: Array) -> str:
    count, first = _marked(buffer, marks)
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


def _marked(buffer: Buffer, marks: Array) -> tuple[str, str]:
    """How many elements have a marked number, and the first of them."""
    masks, count, place = list(_by_leaf(buffer, marks)), 0, ""
    paths = [path for path, _ in leaves(view(b"", buffer.dtype, (0,)))]
    for span in _spans(buffer):
        by_field = np.array([mask[span].any(axis=tuple(range(1, mask.ndim))) for mask in masks])
        count += int(np.count_nonzero(elements := by_field.any(axis=0)))
        if count and not place:
            fields = by_field[:, first := int(elements.argmax())]
            place = _place(buffer, span.start + first) + ("" if fields.all() else paths[int(fields.argmax())])
    return f"{count:,} of {len(masks[0]):,} elements", place


def _place(buffer: Buffer, position: int) -> str:
    index = [int(i) for i in np.unravel_index(position, buffer.shape)] if buffer.shape else ""
    return f"{buffer.name}{index}"
