"""Host memory that stands in for a device's."""

import ctypes
import mmap

import numpy as np

from goldendb.model.dtypes import Array
from goldendb.model.errors import Unsupported

# Address space that faults, on each side of a buffer, so that a wild access cannot reach the interpreter.
FENCE = 256 << 20
_PROT_NONE = 0

libc = ctypes.CDLL(None)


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
        span = size + 2 * guard
        pages = -(-max(span, 1) // mmap.PAGESIZE) * mmap.PAGESIZE
        try:
            self._mapping = mmap.mmap(-1, pages + 2 * FENCE, flags=mmap.MAP_PRIVATE)
        except OSError as error:
            raise Unsupported(f"cannot allocate {size} bytes: {error.strerror}") from None
        base = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
        for fence in (base, base + FENCE + pages):
            libc.mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(FENCE), _PROT_NONE)
        super().__init__(base + FENCE, size, guard)

    def close(self) -> None:
        self._mapping.close()
