"""The numbers of a buffer that differ, which may be too many to list."""

from collections.abc import Iterator

import numpy as np

from goldendb.compare.outputs import Column
from goldendb.model.dtypes import Array
from goldendb.model.tolerance import Tolerance


class Moved:
    """Those of one field, as a bit each."""

    def __init__(self, column: Column, tolerance: Tolerance) -> None:
        self.column, self.tolerance, self.count = column, tolerance, 0
        self._chunks: list[tuple[int, Array]] = []
        for positions in column.differing(tolerance):
            marks = np.zeros(positions[-1] - positions[0] + 1, bool)
            marks[positions - positions[0]] = True
            self._chunks.append((int(positions[0]), np.packbits(marks)))
            self.count += len(positions)

    def positions(self) -> Iterator[Array]:
        """In order, a chunk at a time."""
        return (start + np.flatnonzero(np.unpackbits(bits).view(bool)) for start, bits in self._chunks)

    def pairs(self) -> Iterator[tuple[Array, Array]]:
        """What they were and what they are, a chunk at a time."""
        return ((self.column.expected[some], self.column.actual[some]) for some in self.positions())


def moved_numbers(fields: list[Column], tolerance: Tolerance) -> list[Moved]:
    """Of the fields that have any."""
    return [moved for column in fields if (moved := Moved(column, tolerance)).count]
