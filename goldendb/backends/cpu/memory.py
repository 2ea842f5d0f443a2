"""Host memory that stands in for a device's."""

import ctypes
import mmap

import numpy as np

from goldendb.model.dtypes import Array
from goldendb.model.errors import Unsupported

_LEAST_FENCE = 256 << 20
_PROT_NONE = 0

libc = ctypes.CDLL(None)


def fence_for(size: int) -> int:
    """Address space that faults, on each side of a buffer, so that a wild access cannot reach the interpreter.

    An index that overflows a signed integer lands before the buffer, by at most the buffer's size.
    """
    return max(_LEAST_FENCE, _whole_pages(size))


def _whole_pages(size: int) -> int:
    return -(-max(size, 1) // mmap.PAGESIZE) * mmap.PAGESIZE


class HostMemory:
    """Memory that somebody else owns, such as a library's variable."""

    def __init__(self, start: int, size: int, guard: int = 0) -> None:
        self.address = start + guard
        self._bytes: Array = np.ctypeslib.as_array((ctypes.c_uint8 * (size + 2 * guard)).from_address(start))

    def write(self, data: Array) -> None:
        self._bytes[:] = data

    def read(self) -> Array:
        return self._bytes.copy()

    def close(self) -> None:
        pass


class FencedMemory(HostMemory):
    def __init__(self, size: int, guard: int) -> None:
        pages, fence = _whole_pages(size + 2 * guard), fence_for(size)
        try:
            # Only what is made writable counts against the system's memory.
            self._mapping = mmap.mmap(-1, pages + 2 * fence, flags=mmap.MAP_PRIVATE, prot=_PROT_NONE)
        except OSError as error:
            raise Unsupported(f"cannot allocate {size} bytes: {error.strerror}") from None
        start = np.frombuffer(self._mapping, np.uint8).ctypes.data + fence
        if libc.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(pages), mmap.PROT_READ | mmap.PROT_WRITE):
            self._mapping.close()
            raise Unsupported(f"cannot allocate {size} bytes: this machine has too little memory")
        super().__init__(start, size, guard)

    def close(self) -> None:
        self._mapping.close()
