"""Finds the memory that a launch can reach."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from goldendb.capturing.launch import Memory
from goldendb.model.dtypes import Array, DType, Record
from goldendb.model.errors import Unsupported

_LOWEST_ADDRESS, _HIGHEST_ADDRESS = 1 << 32, 1 << 57
_MOST_PROBES = 4096
_MOST_ADDRESSES = 1024


@dataclass
class Region:
    start: int
    size: int
    name: str = ""
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    is_variable: bool = False

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def may_hold_addresses(self) -> bool:
        return self.dtype in (None, "uint8", "uint64", "int64") or isinstance(self.dtype, Record)


class Reach:
    """Regions that do not overlap, so that two pointers into one allocation still alias in the case."""

    def __init__(self, memory: Memory, known: Iterable[Region], max_bytes: int) -> None:
        """`known` are the arrays and variables whose bounds the program gave."""
        self._memory, self._known, self._max_bytes = memory, list(known), max_bytes
        self.regions: list[Region] = []

    def add(self, address: int, name: str, dtype: DType | None) -> bool:
        """Whether the address is one of device memory. The first name and type that a region gets stay."""
        for known in self._known:
            if known.start <= address < known.end:
                self._merge(known)
        found = _holder(self.regions, address) or self._allocation(address)
        # An iterator's end lies just past its memory.
        found = found or _holder([*self.regions, *self._known], address - 1) or self._allocation(address - 1)
        if found is None:
            return False
        found = self._merge(found)
        found.name, found.dtype = found.name or name, found.dtype or dtype
        if (total := sum(region.size for region in self.regions)) > self._max_bytes:
            raise Unsupported(
                f"its buffers take {total / 2**20:,.1f} MiB or more; the limit is {self._max_bytes / 2**20:g} MiB"
            )
        return True

    def follow(self) -> None:
        """Adds what the addresses within the regions lead to."""
        done: set[tuple[int, int]] = set()
        while region := next((r for r in self.regions if (r.start, r.size) not in done), None):
            done.add((region.start, region.size))
            if region.may_hold_addresses:
                data = self._memory.read(region.start, region.size)
                for number, address in enumerate(self.addresses_in(data).values()):
                    self.add(address, f"{region.name}_{number}", None)

    def addresses_in(self, data: Array) -> dict[int, int]:
        """By their offsets: the aligned words that are addresses of device memory."""
        words = data[: len(data) // 8 * 8].view(np.uint64)
        suspects = np.unique(words[(words >= _LOWEST_ADDRESS) & (words < _HIGHEST_ADDRESS)]).astype(np.int64)
        if len(suspects) > _MOST_PROBES and self.regions:  # allocations lie close together
            suspects = suspects[np.argsort(np.abs(suspects - self.regions[0].start))[:_MOST_PROBES]]
        real = [a for a in suspects.tolist() if _holder(self._known, a) or self._memory.allocation_at(a)]
        places = np.flatnonzero(np.isin(words, np.array(real, np.uint64)))
        if len(places) > _MOST_ADDRESSES:
            raise Unsupported(f"one of its buffers holds more than {_MOST_ADDRESSES:,} addresses")
        return {8 * int(place): int(words[place]) for place in places}

    def holder(self, address: int) -> Region:
        region = _holder(self.regions, address) or _holder(self.regions, address - 1)
        assert region
        return region

    def _allocation(self, address: int) -> Region | None:
        found = self._memory.allocation_at(address)
        return Region(*found) if found else None

    def _merge(self, new: Region) -> Region:
        if cover := next((r for r in self.regions if r.start <= new.start and new.end <= r.end), None):
            return cover
        overlapping = [r for r in self.regions if r.start < new.end and new.start < r.end]
        if overlapping:
            self.regions = [r for r in self.regions if not any(r is other for other in overlapping)]
            parts = [*overlapping, new]
            start, end = min(r.start for r in parts), max(r.end for r in parts)
            if any(r.is_variable for r in parts):
                raise Unsupported("one of its arguments overlaps one of the module's variables")
            new = Region(start, end - start, parts[0].name, parts[0].dtype)
        self.regions.append(new)
        return new


def _holder(regions: Iterable[Region], address: int) -> Region | None:
    return next((region for region in regions if region.start <= address < region.end), None)
