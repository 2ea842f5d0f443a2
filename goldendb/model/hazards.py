"""What a sanitizer finds, in one form for every backend."""

from collections.abc import Iterable
from typing import Literal

from goldendb.model.base import Data
from goldendb.model.case import Case, Dim3
from goldendb.model.outcome import Finding

Kind = Literal["race", "bounds", "alignment", "unset", "barrier", "limit", "overflow"]

DYNAMIC_SHARED, ALLOCATION = "dynamic shared memory", "memory that the function allocates"  # as variables

_TITLES: dict[Kind, str] = {
    "race": "a data race on {}",
    "bounds": "an access out of bounds, at {}",
    "alignment": "a misaligned access at {}",
    "unset": "a read of {}, which nothing has written",
    "barrier": "a barrier that only some of its threads reach",
    "limit": "more {} than CUDA allows",
    "overflow": "a signed integer overflow, which the compiler may assume never happens",
}


class Event(Data, frozen=True):
    """One thread's part in a hazard."""

    action: str  # such as "reads it" or "waits"
    place: str = ""  # a file and a line, where they are known
    thread: Dim3 | None = None
    block: Dim3 | None = None

    def __str__(self) -> str:
        thread = f"thread {_index(self.thread)}" if self.thread else "a thread"
        block = f" of block {_index(self.block)}" if self.block else ""
        return f"{thread}{block} {self.action}" + f" at {self.place}" * bool(self.place)


class Hazard(Data, frozen=True):
    kind: Kind
    variable: str = ""  # a buffer's or variable's name, or words such as "shared memory"
    index: str = ""  # what follows the name, such as "[3][4]"
    events: tuple[Event, ...] = ()
    remark: str = ""
    is_harmless: bool = False

    def finding(self, case: Case) -> Finding:
        message = _TITLES[self.kind].format(self.variable + self.index)
        message += f": {', and '.join(map(str, self.events))}" * bool(self.events)
        message += f". {self.remark}" * bool(self.remark)
        buffer = self.variable if any(buffer.name == self.variable for buffer in case.buffers) else None
        # An overflow that reaches no address is often a hash, which wraps on a GPU as its author meant.
        is_warning = case.rules.may_overrun or self.kind == "overflow" or self.is_harmless
        return Finding("warning" if is_warning else "fail", "sanitizer", message, buffer)


def findings_of(hazards: Iterable[Hazard], case: Case) -> tuple[Finding, ...]:
    """One for each kind and pair of lines, without the races that the case allows."""
    first: dict[object, Hazard] = {}
    for hazard in hazards:
        if not (hazard.kind == "race" and hazard.variable in case.allowed_races):
            places = frozenset(event.place for event in hazard.events if event.place)
            first.setdefault((hazard.kind, places or hazard.variable), hazard)
    return tuple(hazard.finding(case) for hazard in first.values())


def _index(index: Dim3) -> str:
    x, y, z = index
    return f"({x}, {y}, {z})" if z else f"({x}, {y})" if y else str(x)
