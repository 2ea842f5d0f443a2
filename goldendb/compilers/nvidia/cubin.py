"""What a cubin and ptxas's report say about a kernel."""

import hashlib
import io
import math
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from elftools.elf.elffile import ELFFile

from goldendb.model.build import Entry, Parameter

_REPORT_LINE = re.compile(r"^((?:ptxas|nvlink) info +:|.* \d+ bytes stack frame,).*\n?", re.M)
# A variable with its initial value, or a function with its body.
_DEFINITION = re.compile(
    r"^(?:\.\w+ )*\.(?:global|const)\b[^=;\n]*?([\w$]+)(?:\[\d*\])* = ([^;]*);"
    r"|^(?:\.\w+ )*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)[^;{]*\{(.*?)(?=^\.(?:visible|weak|entry|func|global)\b|\Z)",
    re.M | re.S,
)
_NAME = re.compile(r"(?<![\w$%.])[A-Za-z_$][\w$]*")
_ATTRIBUTE = struct.Struct("<BBH")  # its format, its kind, and its value or the size of that
_SIZED, _MOST_THREADS = 4, 5  # a format, and a kind


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    ptx: bytes
    log: str  # with ptxas's report
    lowered: dict[str, str]  # the binary's name for each expression that was asked for
    is_linked: bool = False


def entry_of(symbol: str, log: str, parameters: tuple[Parameter, ...] = ()) -> Entry:
    report = log.partition(f"Compiling entry function '{symbol}'")[2].partition("Compiling entry function")[0]

    def figure(unit: str) -> int:
        match = re.search(rf"(\d+) {unit}", report)
        return int(match[1]) if match else 0

    if not report:
        return Entry(symbol, parameters)
    return Entry(
        symbol,
        parameters,
        registers=figure("registers"),
        spill_bytes=figure("bytes spill stores"),
        stack_bytes=figure("bytes stack frame"),
        shared_bytes=figure("bytes smem"),
    )


def launch_bounds(cubin: bytes, symbol: str) -> int | None:
    """The most threads that a kernel's `__launch_bounds__` allow in a block."""
    section = ELFFile(io.BytesIO(cubin)).get_section_by_name(f".nv.info.{symbol}")
    data, at = section.data() if section else b"", 0
    while at < len(data):
        form, kind, size = _ATTRIBUTE.unpack_from(data, at)
        at += _ATTRIBUTE.size
        if (form, kind) == (_SIZED, _MOST_THREADS):
            return int(math.prod(struct.unpack_from("<3I", data, at)))
        at += size * (form == _SIZED)
    return None


def without_report(log: str) -> str:
    return _REPORT_LINE.sub("", log).strip()


def machine_code(compiled: Compiled, symbols: Iterable[str], folder: str) -> str:
    """A digest of these kernels' instructions and shared memory, and of the functions and constants that they use.

    `folder` is where they were compiled, which an `assert` puts in a string.
    """
    sections = {section.name: section for section in ELFFile(io.BytesIO(compiled.cubin)).iter_sections()}
    digest, ptx = hashlib.sha256(), compiled.ptx.decode(errors="replace")
    spelled_folder = ", ".join(map(str, folder.encode()))
    for name, value in _reached(ptx, list(symbols)):
        # Bank 2 has the literals that fit in no instruction. A function that ptxas kept apart has both sections too.
        for section in filter(None, map(sections.get, (f".text.{name}", f".nv.constant2.{name}"))):
            digest.update(section.data())
        if shared := sections.get(f".nv.shared.{name}"):
            digest.update(str(shared["sh_size"]).encode())
        if spelled_folder not in value and not name.startswith(
            "__cudart_"
        ):  # the tables of sinf never change
            digest.update(_NAME.sub("", value).encode())
    for section in filter(None, map(sections.get, (".nv.constant2", ".nv.constant3"))):
        digest.update(section.data())
    return digest.hexdigest()


def _reached(ptx: str, symbols: list[str]) -> Iterator[tuple[str, str]]:
    """Each function and variable that these lead to, with the initial value of a `__device__` variable.

    Only the PTX shows that: in a cubin, all kernels reach their variables through one table.
    """
    definitions = {found[1] or found[3]: found for found in _DEFINITION.finditer(ptx)}
    for name in symbols:  # which grows
        found = definitions.get(name)
        yield name, found[2] if found and found[2] and ".global" in found[0] else ""
        used = _NAME.findall(re.sub(r"//.*", "", found[2] or found[4])) if found else []
        symbols += [other for other in dict.fromkeys(used) if other in definitions and other not in symbols]
