"""What a cubin that nvlink made, and nvlink's report, say about a kernel."""

import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from goldendb.model.build import Entry


class LinkedCode:
    """Only its relocations show what a kernel reaches, since a library brings no PTX."""

    def __init__(self, cubin: bytes) -> None:
        self._sections = list(ELFFile(io.BytesIO(cubin)).iter_sections())
        self._named = {section.name: section for section in self._sections}
        self._symbols = list(self._named[".symtab"].iter_symbols())
        self._relocations: dict[int, list[Any]] = {}
        for section in self._sections:
            if section["sh_type"] in ("SHT_REL", "SHT_RELA"):
                self._relocations.setdefault(section["sh_info"], []).extend(section.iter_relocations())

    def machine_code(self, entries: Sequence[str], folder: str) -> str:
        """As `cubin.machine_code`. No name enters it, since that of a static function holds a hash of its path."""
        digest = hashlib.sha256()
        for name, data, references in self._reached(entries):
            digest.update(repr((b"" if folder.encode() in data else data, references)).encode())
            if bank := self._named.get(f".nv.constant2.{name}"):
                digest.update(bank.data())
            if shared := self._named.get(f".nv.shared.{name}"):
                digest.update(str(shared["sh_size"]).encode())
        return digest.hexdigest()

    def with_resources(self, entry: Entry, log: str) -> Entry:
        """ptxas's figures leave out the functions that it calls."""
        name = re.escape(entry.symbol)
        if not (report := re.search(rf"Function properties for '{name}':\n(.*)", log)):
            return entry
        figures = {unit: int(n) for n, unit in re.findall(r"(\d+) (registers|stack|bytes smem)", report[1])}
        spills = dict(re.findall(r"Function properties for (\S+)\n.* (\d+) bytes spill stores", log))
        return replace(
            entry,
            registers=figures.get("registers"),
            stack_bytes=figures.get("stack"),
            shared_bytes=figures.get("bytes smem"),
            spill_bytes=sum(int(spills.get(name, 0)) for name, _, _ in self._reached([entry.symbol])),
        )

    def _reached(self, entries: Sequence[str]) -> Iterator[tuple[str, bytes, list[tuple[int, ...]]]]:
        """Each function and variable that these lead to, with its bytes and its references, by their order here."""
        numbers = {symbol.name: number for number, symbol in enumerate(self._symbols)}
        order = {numbers[entry]: None for entry in entries}
        # Code has the offsets of constants in its instructions, so a bank counts as a whole.
        banks = [i for i, s in enumerate(self._sections) if re.fullmatch(r"\.nv\.constant[1-9]\d*", s.name)]
        pending = [*map(self._extent, order), *(("", index, 0, None) for index in banks)]
        for name, index, start, end in pending:  # which grows
            if not index:  # the driver has it, as it has printf
                yield name, name.encode(), []
                continue
            references: list[tuple[int, ...]] = []
            for each in sorted(self._relocations.get(index, ()), key=lambda each: each["r_offset"]):
                if start <= each["r_offset"] and (end is None or each["r_offset"] < end):
                    if (target := each["r_info_sym"]) not in order:
                        order[target] = None
                        pending.append(self._extent(target))
                    addend = each["r_addend"] if each.is_RELA() else 0
                    references.append(
                        (each["r_offset"] - start, each["r_info_type"], list(order).index(target), addend)
                    )
            section = self._sections[index]
            yield name, b"" if section["sh_type"] == "SHT_NOBITS" else section.data()[start:end], references

    def _extent(self, number: int) -> tuple[str, int, int, int | None]:
        """A symbol's name and section, and where it starts and ends there. A function has its section to itself."""
        symbol = self._symbols[number]
        index = symbol["st_shndx"] if isinstance(symbol["st_shndx"], int) else 0
        if symbol["st_info"]["type"] in ("STT_FUNC", "STT_SECTION"):
            return symbol.name, index, 0, None
        return symbol.name, index, symbol["st_value"], symbol["st_value"] + symbol["st_size"]
