"""What a cubin and ptxas's report say about a kernel."""

import hashlib
import io
import re
from collections.abc import Iterable

from elftools.elf.elffile import ELFFile

from goldendb.model.build import Entry, Parameter

_REPORT_LINE = re.compile(r"^(ptxas info +:|.* \d+ bytes stack frame,).*\n?", re.M)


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


def without_report(log: str) -> str:
    return _REPORT_LINE.sub("", log).strip()


def machine_code(cubin: bytes, symbols: Iterable[str]) -> str:
    """A digest of these kernels' instructions, their shared memory, and the module's constants."""
    sections = {section.name: section for section in ELFFile(io.BytesIO(cubin)).iter_sections()}
    digest = hashlib.sha256()
    for symbol in symbols:
        digest.update(sections[f".text.{symbol}"].data())
        if shared := sections.get(f".nv.shared.{symbol}"):
            digest.update(str(shared["sh_size"]).encode())
    if constants := sections.get(".nv.constant3"):
        digest.update(constants.data())
    return digest.hexdigest()
