"""A cubin of a library, which may hold thousands of kernels: too many to read with pyelftools at each run."""

import hashlib
import struct
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import zstandard

from goldendb.model.blob import Blob
from goldendb.model.errors import NotRecorded

_SECTION, _SYMBOL = struct.Struct("<I20xQQ24x"), struct.Struct("<IBBHQQ")
_SECTION_TABLE, _SECTION_COUNT = 0x28, 0x3C  # their places in an ELF64 header
_OBJECT, _KERNEL = 1, 0x10  # a symbol's type, and a bit of its `other`
# The host can set variables in these. Those with initial values may hold addresses that only the loader knows.
_SETTABLE = (".nv.constant3", ".nv.global")
_WRITABLE = (".nv.global", ".nv.global.init")  # by a kernel

_ELF_MARK, _ZSTD_MARK = b"\x7fELF\x02", b"\x28\xb5\x2f\xfd"
_FATBIN = struct.Struct("<6xHQ")  # the sizes of this header and of its members
_MEMBER = struct.Struct("<4xIQ24xQ")  # the sizes of this header and of the code, and its flags
_LZ4 = 0x2000


def cubins_in(image: bytes) -> Iterator["Cubin"]:
    """A cubin itself, or those of a fatbin. PTX is left out, and so is code that was compressed with LZ4."""
    return (Cubin(code) for code in _members(image) if code and code.startswith(_ELF_MARK))


def may_hold(image: bytes, symbol: str) -> bool:
    """Whether a cubin or a fatbin has this kernel, or code that cannot be read."""
    signs = f".text.{symbol}\0".encode(), f".entry {symbol}(".encode()
    return any(code is None or any(sign in code for sign in signs) for code in _members(image))


def _members(image: bytes) -> Iterator[bytes | None]:
    """Cubins and PTX, with None for what was compressed with LZ4."""
    if image.startswith(_ELF_MARK):
        yield image
        return
    at, size = _FATBIN.unpack_from(image.ljust(_FATBIN.size, b"\0"))
    end = min(at + size, len(image))
    while at + _MEMBER.size <= end:
        header, size, flags = _MEMBER.unpack_from(image, at)
        code = image[at + header : at + header + size]
        if code.startswith(_ZSTD_MARK):
            code = zstandard.ZstdDecompressor().decompressobj().decompress(code)
        yield None if flags & _LZ4 else code
        at += max(header, _MEMBER.size) + size


class Variable(NamedTuple):
    symbol: str
    size: int
    is_settable: bool
    initial: bytes  # none for one that starts as zeros


class Cubin:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(_ELF_MARK):
            raise NotRecorded("it launches a kernel whose cubin is not available from CUPTI")
        self._data = data
        (table,) = struct.unpack_from("<Q", data, _SECTION_TABLE)
        count, names = struct.unpack_from("<HH", data, _SECTION_COUNT)
        headers = list(_SECTION.iter_unpack(data[table : table + count * _SECTION.size]))
        self._names = [self._text(headers[names][1] + name) for name, _, _ in headers]
        self._sections = {
            name: slice(at, at + size) for name, (_, at, size) in zip(self._names, headers, strict=True)
        }
        self.only = cache(self._with_only)

    def _text(self, at: int) -> str:
        return self._data[at : self._data.index(b"\0", at)].decode(errors="replace")

    def _section(self, name: str) -> bytes:
        return self._data[self._sections[name]] if name in self._sections else b""

    def _symbols(self) -> Iterator[tuple[int, int, int, str, int, int]]:
        """Where its name is, its type, its `other`, its section, and its offset and size there."""
        names = self._sections[".strtab"].start
        for name, info, other, section, offset, size in _SYMBOL.iter_unpack(self._section(".symtab")):
            if 0 < section < len(self._names):
                yield names + name, info & 15, other, self._names[section], offset, size

    @cached_property
    def variables(self) -> list[Variable]:
        return [
            Variable(self._text(name), size, section in _SETTABLE, self._initial(section, offset, size))
            for name, kind, _, section, offset, size in self._symbols()
            if kind == _OBJECT and size > 1 and section in (*_SETTABLE, ".nv.global.init")
        ]

    @property
    def writable_symbols(self) -> list[str]:
        """Those of the variables that a kernel can change."""
        symbols = self._symbols()
        return [
            self._text(name)
            for name, kind, _, section, _, _ in symbols
            if kind == _OBJECT and section in _WRITABLE
        ]

    def _initial(self, section: str, offset: int, size: int) -> bytes:
        start = self._sections[section].start + offset
        return b"" if section == ".nv.global" else self._data[start : start + size]

    @property
    def kernels(self) -> list[str]:
        return [section.removeprefix(".text.") for section in self._kernels]

    @cached_property
    def _kernels(self) -> set[str]:
        return {section for _, _, other, section, _, _ in self._symbols() if other & _KERNEL}

    @cached_property
    def _shared_code(self) -> bytes:
        """A digest of what any kernel may use: the functions that were not inlined, and the constants."""
        functions = (name for name in self._names if name.startswith(".text.") and name not in self._kernels)
        shared = (*functions, ".nv.constant2", ".nv.constant3", ".nv.global.init")
        return hashlib.sha256(b"".join(map(self._section, shared))).digest()

    def code(self, symbol: str) -> str:
        own = self._section(f".text.{symbol}") + self._section(f".nv.constant2.{symbol}")
        return hashlib.sha256(own + self._shared_code).hexdigest()

    def _with_only(self, symbols: frozenset[str]) -> Blob:
        """Compressed, after zeroing the other kernels, which leaves every offset as it is."""
        data = bytearray(self._data)
        for name in self._kernels - {f".text.{symbol}" for symbol in symbols}:
            place = self._sections[name]
            data[place] = bytes(place.stop - place.start)
        return Blob(zstandard.compress(data))
