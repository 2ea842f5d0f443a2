"""What every binder gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from goldendb.model.case import Case
from goldendb.model.dtypes import Array, is_packed
from goldendb.model.packing import packed, unpacked
from goldendb.model.plan import Plan

_MIN_GUARD, _MAX_GUARD = 4 << 10, 64 << 10


class Layout(Protocol):
    """Converts a buffer whose bytes the device lays out otherwise than the case does. Arrays are uint8."""

    def device_size(self, size: int) -> int: ...

    def to_device(self, data: Array) -> Array: ...

    def from_device(self, data: Array, initial: Array) -> Array:
        """Bytes that have no place on the device keep their `initial` values."""


class _Packing:
    def device_size(self, size: int) -> int:
        return (size + 1) // 2

    def to_device(self, data: Array) -> Array:
        return packed(data)

    def from_device(self, data: Array, initial: Array) -> Array:
        return unpacked(data)[: len(initial)]


def packings(case: Case) -> dict[str, Layout]:
    return {b.name: _Packing() for b in case.buffers if is_packed(b.dtype) and not b.returned}


@dataclass(frozen=True)
class Bound:
    case: Case  # in which a binder may have given buffers the types that the build reveals
    plan: Plan
    layouts: Mapping[str, Layout] = field(default_factory=dict)


def guard_for(size: int) -> int:
    """The width of a buffer's guard bands. Larger buffers have longer rows to overrun by."""
    return _MIN_GUARD if size <= _MIN_GUARD else _MAX_GUARD
