"""Launches a sanitized build, and gives what its runtime reports (runtime/sanitizer/ in the host's headers)."""

import ctypes
from dataclasses import dataclass
from enum import IntEnum, IntFlag

import msgspec
import numpy as np

from goldendb.backends.cpu.device import CpuDevice, CpuProgram
from goldendb.backends.cpu.memory import fence_for
from goldendb.compilers.host.sanitized import MARGIN, SHARED_MARGIN, Variable
from goldendb.model.build import Build
from goldendb.model.case import Buffer, Dim3
from goldendb.model.dtypes import Array
from goldendb.model.plan import Plan
from goldendb.model.recording import Recording

DYNAMIC_SHARED, ALLOCATION, NOWHERE = -1, -2, -3  # in place of a region's number

_READ_ONLY, _UNSET, _VARIABLE, _SHARED, _IGNORED = 1, 2, 4, 8, 16
_MOST_CONTESTED = 1 << 18
_TRAITS = {
    "global": _VARIABLE,
    "constant": _VARIABLE | _READ_ONLY,
    "ignored": _VARIABLE | _IGNORED,
    "shared": _SHARED,
}


class Kind(IntEnum):
    RACE, BOUNDS, ALIGNMENT, UNSET, BARRIER, OVERFLOW, SHARED_LIMIT = range(7)


class Trait(IntFlag):
    """Of a place in the code. SIGNALS, SPINS and PEEKS come from what it was seen to do."""

    WRITES, VOLATILE, ATOMIC, IN_BLOCK, CONDITIONAL, LOCKS, WAITS, OVERFLOWS = (1 << bit for bit in range(8))
    SIGNALS = 256  # it is the first store after a fence
    SPINS = 512  # a loop has waited on it
    PEEKS = 1024  # it reads what its thread then changes by compare-and-swap, or a maximum or the like
    IN_FLIGHT = 2048  # an asynchronous copy that has not been waited for


class Step(msgspec.Struct, frozen=True, array_like=True):
    """What one thread did at one place."""

    place: int  # a hash
    traits: Trait
    frames: tuple[int, ...]  # return addresses within the library, the innermost first
    thread: Dim3
    block: Dim3


class Report(msgspec.Struct, frozen=True, array_like=True):
    kind: Kind
    region: int
    offset: int
    size: int  # of a barrier: whether the block has come to it by going round a loop
    extent: int  # of the region, or a limit
    first: Step | None
    second: Step | None


def is_shared(region: int, regions: list[Variable | Buffer]) -> bool:
    if region < 0:
        return region == DYNAMIC_SHARED
    return isinstance(variable := regions[region], Variable) and variable.space == "shared"


class _Region(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint64) for name in ("start", "size", "margin", "traits"))


class Watch(ctypes.Structure):
    """`goldendb_watch` of launch.h."""

    _fields_ = (
        ("regions", ctypes.POINTER(_Region)),
        *((name, ctypes.c_uint64) for name in ("region_count", "most_work", "garbage", "garbage_place")),
        ("spoiled", ctypes.c_void_p),
        *((name, ctypes.c_uint64) for name in ("spoiled_count", "is_cut_short", "relies_on_fences")),
        *((name, ctypes.c_uint64) for name in ("blocks_checked", "blocks", "stored")),
        ("contested", ctypes.c_void_p),
        ("contested_count", ctypes.c_uint64),
        ("report", ctypes.c_char_p),
    )

    def reports(self) -> list[Report]:
        """While the program is still loaded."""
        return msgspec.json.decode(self.report or b"[]", type=list[Report])

    def contested_bytes(self) -> Array:
        """A row for each byte of each race, which starts with its report's number. There are none if some would lack."""
        count = self.contested_count * (self.contested_count < _MOST_CONTESTED)
        return np.frombuffer(ctypes.string_at(self.contested or 0, 24 * count), np.uint64).reshape(-1, 3)


@dataclass
class WatchedDevice(CpuDevice):
    """A program that it loads is good for one launch."""

    regions: list[Variable | Buffer]
    watch: Watch

    def __post_init__(self) -> None:
        super().__init__()

    def load(self, build: Build | Recording, plan: Plan) -> CpuProgram:
        assert isinstance(build, Build)
        program = CpuProgram(build, plan, ctypes.addressof(self.watch))
        regions = [self._region(region, program) for region in self.regions]
        self.watch.regions, self.watch.region_count = (_Region * len(regions))(*regions), len(regions)
        return program

    def _region(self, of: Variable | Buffer, program: CpuProgram) -> _Region:
        if isinstance(of, Variable):
            return _Region(
                of.address, of.size, SHARED_MARGIN if of.space == "shared" else MARGIN, _TRAITS[of.space]
            )
        is_unset = of.contents is None and not of.partial
        traits = _READ_ONLY if of.access == "in" else _UNSET * is_unset
        return _Region(program.memory[of.name].address, of.device_size, fence_for(of.device_size), traits)
