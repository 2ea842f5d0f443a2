"""Gives a kernel's `__device__` and static variables their initial values again, so that every launch starts alike."""

from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from goldendb.backends import Memory
from goldendb.model.plan import Plan

M = TypeVar("M", bound=Memory)


class Variables(Generic[M]):
    def __init__(self, pieces: Iterable[M]) -> None:
        """`pieces` hold the variables of a binary that has just been loaded."""
        self._initial = {piece: piece.read() for piece in pieces}
        self.changing: list[M] = []  # none for a function, whose variables last from call to call

    def restore(self, pieces: Iterable[M] | None = None) -> None:
        for piece in self._initial if pieces is None else pieces:
            piece.write(self._initial[piece])

    def note_changes(self) -> None:
        """Sets `changing` to what the latest launch changed, which is all that a timing sample has to restore."""
        self.changing = [p for p, initial in self._initial.items() if p.read().tobytes() != initial.tobytes()]


def symbol_spans(plan: Plan, address_of: Callable[[str], int]) -> list[range]:
    """The addresses of variables that the case fills itself."""
    starts = ((address_of(a.name), a.size) for a in plan.allocations if a.symbol)
    return [range(start, start + size) for start, size in starts]


def without(spans: Iterable[range], holes: Iterable[range]) -> Iterator[range]:
    """The parts of `spans` that lie in none of the holes."""
    ordered = sorted(holes, key=lambda hole: hole.start)
    for span in spans:
        start = span.start
        for hole in ordered:
            if before := range(start, min(hole.start, span.stop)):
                yield before
            start = max(start, hole.stop)
        if rest := range(start, span.stop):
            yield rest
