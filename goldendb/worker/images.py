"""Fills an allocation and looks at it: a small one in one transfer, and a large one with no copy of the whole."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol, runtime_checkable

import numpy as np

from goldendb.backends import Memory
from goldendb.backends.cpu.memory import HostMemory
from goldendb.model.chunks import LARGE_BYTES, copy_bytes
from goldendb.model.dtypes import Array
from goldendb.model.plan import Allocation


@runtime_checkable
class Image(Protocol):
    """An allocation's bytes, which count from the start of its leading guard band."""

    def write_at(self, start: int, data: Array) -> None: ...

    def fill(self, start: int, size: int, byte: int) -> None: ...

    def read_at(self, start: int, size: int) -> Array:
        """Not to be changed, and good only until the next call."""


class _HostImage:
    def __init__(self, data: Array) -> None:
        self._data = data

    def write_at(self, start: int, data: Array) -> None:
        copy_bytes(data, self._data[start : start + len(data)])

    def fill(self, start: int, size: int, byte: int) -> None:
        self._data[start : start + size] = byte

    def read_at(self, start: int, size: int) -> Array:
        return self._data[start : start + size]


def in_place(memory: Memory, allocation: Allocation) -> Image | None:
    """For large memory that can be reached a part at a time."""
    if allocation.size < LARGE_BYTES or allocation.texture:
        return None
    if isinstance(memory, HostMemory):
        whole = (ctypes.c_uint8 * _span(allocation)).from_address(memory.address - allocation.guard)
        return _HostImage(np.ctypeslib.as_array(whole))
    return memory if isinstance(memory, Image) else None


@contextmanager
def writing(memory: Memory, allocation: Allocation) -> Iterator[Image]:
    """The caller sets all of it, unless it is `in_place`."""
    if image := in_place(memory, allocation):
        yield image
    elif len(data := np.empty(_span(allocation), np.uint8)):
        yield _HostImage(data)
        memory.write(data)
    else:
        yield _HostImage(data)


def reading(memory: Memory, allocation: Allocation) -> Image:
    return in_place(memory, allocation) or _HostImage(
        memory.read() if _span(allocation) else np.empty(0, np.uint8)
    )


def _span(allocation: Allocation) -> int:
    return allocation.size + 2 * allocation.guard
