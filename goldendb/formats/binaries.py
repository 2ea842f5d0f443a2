"""Takes the GPU's code out of a file that is built already."""

import io
import struct
from collections.abc import Iterator
from functools import lru_cache

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from goldendb.compilers.spirv import is_spirv
from goldendb.model.blob import Blob
from goldendb.model.errors import CaseError

_FATBIN = struct.Struct("<4s2xHQ")  # its mark, and the sizes of this header and of what follows
_FATBIN_MARK = bytes.fromhex("50ed55ba")


@lru_cache(maxsize=8)
def device_code(file: Blob) -> Blob:
    """A cubin or a fatbin as it is, or the fatbins of a program or a shared library."""
    if file.data.startswith(_FATBIN_MARK):
        return file
    if is_spirv(file.data):
        raise CaseError("this is SPIR-V, so its name must end in .spv")
    try:
        elf = ELFFile(io.BytesIO(file.data))
        if elf["e_machine"] == "EM_CUDA":
            return file
        if section := elf.get_section_by_name(".nv_fatbin"):
            return Blob(section.data())
    except ELFError:
        raise CaseError("this is not a cubin, fatbin, shared library or program") from None
    raise CaseError("it holds no code for an NVIDIA GPU")


def spirv_code(file: Blob) -> Blob:
    if not is_spirv(file.data):
        raise CaseError("this is not SPIR-V in little-endian words. If it is text, assemble it with spirv-as")
    if file.size % 4:
        raise CaseError("the SPIR-V is truncated")
    return file


def images(code: bytes) -> Iterator[bytes]:
    """Each that the driver can load. A program has a fatbin for each of its source files."""
    if not code.startswith(_FATBIN_MARK):
        yield code
        return
    at = 0
    while 0 <= at <= len(code) - _FATBIN.size:
        _, header, size = _FATBIN.unpack_from(code, at)
        if (end := at + max(header, _FATBIN.size) + size) > len(code):
            raise CaseError("binary: its code is truncated")
        yield code[at:end]
        at = code.find(_FATBIN_MARK, end)
