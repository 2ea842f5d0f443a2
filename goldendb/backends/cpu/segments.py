"""Finds the memory that holds a loaded library's variables. A stripped library does not list them."""

import ctypes
import struct
import sys
from collections.abc import Iterable, Iterator

from goldendb.backends.cpu.memory import HostMemory, libc
from goldendb.backends.variables import without

# Only a build of CUDA C++ exports this. Slang's have no variables, and keep their stacks between launches.
_MARK = "goldendb_sites"
_END = "goldendb_end"
_TABLE = struct.Struct(
    "=32xQ16xH"
)  # in an ELF64 header: where the segments are listed, and how many there are
_SEGMENT = struct.Struct("=II8xQ16xQ8x")  # its type, flags, address, and size in memory
_LOAD, _READ_ONLY_AFTER_LOAD, _WRITABLE = 1, 0x6474E552, 2
# In pieces, since writing all of it before a timing sample would empty the caches.
_LEAST_PIECE, _USUAL_PIECES = 16 << 10, 64


def writable_memory(library: ctypes.CDLL, binary: bytes, excluded: Iterable[range]) -> Iterator[HostMemory]:
    if not hasattr(library, _MARK):
        return
    info = (ctypes.c_size_t * 4)()  # a Dl_info, whose second field is the library's base
    libc.dladdr(library[_MARK], info)
    table, count = _TABLE.unpack_from(binary)
    segments = [
        (kind, flags, range(info[1] + address, info[1] + address + size))
        for kind, flags, address, size in _SEGMENT.iter_unpack(binary[table : table + count * _SEGMENT.size])
    ]
    writable = [span for kind, flags, span in segments if kind == _LOAD and flags & _WRITABLE]
    sealed = [span for kind, _, span in segments if kind == _READ_ONLY_AFTER_LOAD]
    if hasattr(library, _END):  # which the builds of release 0.1.0 lack
        sealed.append(range(ctypes.addressof(ctypes.c_char.in_dll(library, _END)), sys.maxsize))
    for span in without(writable, [*excluded, *sealed]):
        size = max(_LEAST_PIECE, len(span) // _USUAL_PIECES)
        for start in span[::size]:
            yield HostMemory(start, min(size, span.stop - start))
