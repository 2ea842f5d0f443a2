"""Puts the reports of a sanitized build in the user's terms: variables, indices and source lines."""

import math
import os
from collections.abc import Iterator, Sequence
from fractions import Fraction

from msgspec.structs import replace

from goldendb.backends.cpu.sanitizer import ALLOCATION, DYNAMIC_SHARED, NOWHERE, Kind, Report, Step, Trait
from goldendb.compilers.host.debug_info import DebugInfo, Shape
from goldendb.compilers.host.sanitized import Layout, Variable
from goldendb.model import hazards
from goldendb.model.build import Build
from goldendb.model.case import Buffer
from goldendb.model.hazards import Event, Hazard

_MOST_CONSTANT_BYTES = 64 << 10
_KINDS: dict[Kind, hazards.Kind] = {
    Kind.RACE: "race",
    Kind.BOUNDS: "bounds",
    Kind.ALIGNMENT: "alignment",
    Kind.UNSET: "unset",
}
_UNNAMED = {DYNAMIC_SHARED: hazards.DYNAMIC_SHARED, ALLOCATION: hazards.ALLOCATION}


class Describer:
    def __init__(self, build: Build, layout: Layout, regions: Sequence[Variable | Buffer]) -> None:
        self._info, self._layout, self._regions = DebugInfo(build.binary.data), layout, regions

    def is_excused(self, report: Report) -> bool:
        """Whether it is a read that means to wait for a write or to try again, or an early exit from within a loop."""
        if not (report.first and report.second):
            return False
        if report.kind == Kind.BARRIER and report.size:
            waiting, gone = self._lines(report.first), self._lines(report.second)
            loops = (loop for loop in self._layout.loops if any(place in loop for place in waiting))
            return any(place in loop for loop in loops for place in gone)
        if report.kind != Kind.RACE or Trait.IN_FLIGHT in report.first.traits:
            return False
        return self._expects(report.first, report.second) or self._expects(report.second, report.first)

    def _expects(self, read: Step, write: Step) -> bool:
        if Trait.WRITES in read.traits and Trait.ATOMIC not in read.traits:
            return False
        if Trait.PEEKS in read.traits and Trait.ATOMIC in write.traits:
            return True
        if read.traits & (Trait.VOLATILE | Trait.ATOMIC) != Trait.VOLATILE:
            return False
        return Trait.SPINS in read.traits or any(
            place in condition for place in self._lines(read) for condition in self._layout.conditions
        )

    def hazards(self, reports: Sequence[Report], harmless: Sequence[Report]) -> Iterator[Hazard]:
        constants = sum(v.size for v in self._layout.variables if v.space == "constant")
        if constants > _MOST_CONSTANT_BYTES:
            yield _limit("constant memory", constants, _MOST_CONSTANT_BYTES)
        causes = {r.second.place for r in reports if r.kind == Kind.BOUNDS and r.second}
        for report in reports:
            if report.kind == Kind.SHARED_LIMIT:
                kind = "static shared memory" if report.region == NOWHERE else "shared memory"
                yield _limit(kind, report.size, report.extent)
            elif report.kind == Kind.BARRIER:
                yield Hazard("barrier", events=self._barrier_events(report))
            elif report in harmless:
                yield replace(self._access(report), remark="Its value is never used", is_harmless=True)
            elif report.kind != Kind.OVERFLOW:
                yield self._access(report)
            elif report.first and report.first.place not in causes and self._is_users(report.first):
                yield Hazard("overflow", events=(self._event(report.first, "computes it"),))

    def _barrier_events(self, report: Report) -> tuple[Event, ...]:
        assert report.first and report.second
        other = "waits at another" if Trait.WAITS in report.second.traits else "skips it, and uses memory"
        return self._event(report.first, "waits"), self._event(report.second, other)

    def _access(self, report: Report) -> Hazard:
        name, index, size = self._element(report)
        if not report.first:
            return Hazard(
                "bounds", name, index, remark=f"A copy or memset of {report.size:,} bytes reaches it. {size}"
            )
        steps = [step for step in (report.first, report.second) if step]
        events = [self._event(step, _action(step)) for step in steps]
        remark = size if report.kind == Kind.BOUNDS else ""
        if report.kind == Kind.ALIGNMENT:
            events = [self._event(report.first, "uses it")]
            remark = f"Its type needs a multiple of {report.size} bytes, and this is byte {report.offset:,}"
        elif report.kind == Kind.RACE and all(Trait.ATOMIC in step.traits for step in steps):
            remark = "An atomic operation whose name ends in _block is atomic only within its block"
        return Hazard(_KINDS[report.kind], name, index, tuple(events), remark)

    def _element(self, report: Report) -> tuple[str, str, str]:
        """The variable, the index, and a sentence about its size."""
        if report.region == NOWHERE:
            return f"address {report.offset % (1 << 64):#x}", "", "No buffer or variable is near it"
        name, dimensions = self._shape(report.region)
        if not (dimensions and all(dimensions) and report.extent):
            is_whole = report.region >= 0 and not report.offset
            return name, "" if is_whole else f" (byte {report.offset:,})", f"It has {report.extent:,} bytes"
        width = report.extent // math.prod(dimensions) or Fraction(1, 2)  # packed numbers have no byte each
        # A vector that starts within the array may end outside it.
        is_partly_in = report.kind == Kind.BOUNDS and 0 <= report.offset < report.extent
        position, indices = (report.extent if is_partly_in else report.offset) // width, list[int]()
        for length in reversed(dimensions[1:]):
            position, last = divmod(position, length)
            indices.insert(0, last)
        if report.region >= 0 and isinstance(self._regions[report.region], Buffer):
            return name, str([position, *indices]), f"Its shape is {list(dimensions)}"
        return name, _brackets([position, *indices]), f"It is declared as {name}{_brackets(dimensions)}"

    def _shape(self, number: int) -> Shape:
        if number < 0:
            return Shape(_UNNAMED[number], ())
        region = self._regions[number]
        if isinstance(region, Buffer):
            return Shape(region.name, region.shape)
        return self._info.shape(region.address, region.space == "shared") or Shape(region.symbol, ())

    def _event(self, step: Step, action: str) -> Event:
        lines = [f"{self._layout.files[file]}:{line}" for file, line in self._lines(step)]
        called = f" (called from {lines[-1]})" if lines and lines[0] != lines[-1] else ""
        return Event(action, lines[0] + called if lines else "", step.thread, step.block)

    def _lines(self, step: Step) -> list[tuple[str, int]]:
        """Those in the user's files, the innermost first."""
        found = filter(None, map(self._info.line, step.frames))
        lines = ((os.path.normpath(file), line) for file, line in found)
        return [(file, line) for file, line in lines if file in self._layout.files]

    def _is_users(self, step: Step) -> bool:
        """Arithmetic in our own headers, such as that of atomicAdd, is meant to wrap."""
        innermost = self._info.line(step.frames[0]) if step.frames else None
        return bool(innermost and os.path.normpath(innermost[0]) in self._layout.files)


def _action(step: Step) -> str:
    if Trait.OVERFLOWS in step.traits:
        return "had a signed integer overflow"
    if Trait.IN_FLIGHT in step.traits:
        return "has not waited for its copy to it"
    if Trait.ATOMIC in step.traits:
        return "changes it atomically"
    return "writes it" if Trait.WRITES in step.traits else "reads it"


def _brackets(indices: Sequence[int]) -> str:
    return "".join(f"[{index}]" for index in indices)


def _limit(memory: str, used: int, most: int) -> Hazard:
    return Hazard("limit", memory, remark=f"It uses {used:,} bytes, and the limit is {most:,}")
