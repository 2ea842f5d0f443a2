"""One guess, with the shapes and access that its launches call for, and how good it is."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from goldendb.drafting.arguments import kinds_of
from goldendb.drafting.draft import Draft, Memory
from goldendb.drafting.guesses import Guess
from goldendb.drafting.reach import Reach
from goldendb.drafting.shapes import Length, fixed_lengths
from goldendb.model.dtypes import size_of
from goldendb.model.run import Run
from goldendb.model.text import FEW, listed

_MOST_ELEMENTS, _MOST_BYTES = 1 << 22, 32 << 20  # of a buffer whose length is not known
_MOST_FIXED_ELEMENTS = 1 << 24  # of one whose length the source fixes
_FEW = 8  # so many numbers may be equal by chance
_OVERRUN = re.compile(r"past the end of (\w+)|out of bounds, at (\w+)\[\d|(\w+): written past its end")
_OF_ATOMICS, _OF_NARROW_ATOMICS = {"rtol": 1e-4, "atol": 1e-4}, {"rtol": 0.05, "atol": 0.05}


class Grade(IntEnum):
    """Of an attempt. The least is the best."""

    GOOD = 0
    ODD = 1  # it runs, but the sizes do not explain its buffers' lengths, or an output has gaps or NaNs
    FAILS = 2  # a check, which may well be the kernel's fault
    EMPTY = 3  # it would pass while it checks nothing
    BROKEN = 4


@dataclass
class Attempt:
    guess: Guess
    draft: Draft
    grade: Grade = Grade.BROKEN
    problem: str = ""
    run: Run | None = None
    lengths: dict[str, int] = field(default_factory=dict)
    has_nans: bool = False
    is_dull: bool = False  # an output is one number throughout, or is left as it was

    @property
    def rooms(self) -> list[int]:
        """The lengths to try for buffers whose length is not known, in turn."""
        ample, fixed = self.guess.ample, fixed_lengths(self.guess.subject.fixed_sizes)
        found = [min(ample, _MOST_ELEMENTS // 8), min(64 * ample, _MOST_ELEMENTS)]
        needed = max((count for count in fixed if count <= _MOST_FIXED_ELEMENTS), default=0)
        return found + [needed + needed // 16] * (needed >= found[-1])

    def oversize(self, room: int = 0) -> None:
        """Makes each buffer ample, and compares whatever may be written."""
        room = room or self.rooms[0]
        for name, memory in self.draft.memory.items():
            count = min(room, max(_MOST_BYTES, 8 * room) // size_of(memory.element))
            self._resize(name, Length(count, count, False))
            if not memory.is_const:
                self._compare(memory)
        for memory in self.draft.variables.values():
            self._compare(memory)

    def shape(self, reach: Mapping[str, Reach]) -> None:
        """Gives each buffer the length and the access that were measured."""
        lengths, problems = self.guess.lengths, []
        found = {
            name: lengths.holding(seen.read) if seen.read > seen.written else lengths.exactly(seen.written)
            for name, seen in reach.items()
            if name in self.draft.memory and (seen.read or seen.written)
        }
        longest = max(found.values(), key=lambda length: length.elements, default=Length(1, 1, True))
        for name, memory in self.draft.memory.items():
            seen, length = reach[name], found.get(name, longest)
            self._resize(name, length)
            # An integer that was written may have had that value already, and so looks like a gap.
            is_unsure = seen.has_gaps and "f" not in kinds_of(memory.element)
            if not seen.written:
                _remove(memory, "access", "tolerance")
            elif not (seen.read or is_unsure):
                _remove(memory, "random", "arange", "fill", "tolerance")
                memory.table["access"] = "out"
                if seen.has_gaps or seen.written < length.elements:
                    memory.table["partial"] = True
            else:
                _scale(memory, seen.added)
        for name, memory in self.draft.variables.items():
            if name not in reach:
                self.draft.notes.append(
                    f"The device variable {name} stays zero. If the kernel reads it, give it values in [symbols]."
                )
            else:
                _scale(memory, reach[name].added)
        if partial := [name for name, memory in self.draft.memory.items() if "partial" in memory.table]:
            problems.append(f"the kernel writes only part of {listed(partial)}")
        if odd := [name for name, length in found.items() if not length.is_natural]:
            problems.append(f"the number of elements used in {listed(odd)} does not follow from the sizes")
        self._judge(reach, problems)

    def _judge(self, reach: Mapping[str, Reach], problems: list[str]) -> None:
        values = {name: seen.values for name, seen in reach.items() if seen.values is not None}
        unreal = [name for name, numbers in values.items() if not np.isfinite(numbers).all()]
        filled = [name for name, numbers in values.items() if (np.isfinite(numbers) & (numbers != 0)).any()]
        unchanged = [name for name in filled if reach[name].read and reach[name].is_unchanged]
        telling = [name for name in filled if name not in unchanged]
        is_read = any(seen.read for seen in reach.values())
        even = [n for n in telling if len(values[n]) > _FEW and (values[n] == values[n][0]).all() and is_read]
        idle = [name for name, seen in reach.items() if not (seen.read or seen.written)]
        self.has_nans, self.is_dull = bool(unreal), bool(even) or len(telling) + len(unreal) < len(values)
        is_clearing = len(values) == len(reach) and not (unreal or is_read)
        if not values or not (telling or is_clearing):
            self.grade = Grade.EMPTY
            self.problem = "all outputs are zero, NaN or infinite" if values else "the kernel writes nothing"
            if not self.draft.has_outputs:
                self.problem = "init found no buffer or variable that it can compare"
            self.problem = f"the kernel leaves {listed(unchanged)} unchanged" if unchanged else self.problem
            return
        problems += [f"there are NaNs or infinities in {listed(unreal)}"] * bool(unreal)
        problems += [f"{name} is all zeros" for name in values if name not in (*filled, *unreal)]
        problems += [f"the kernel leaves {name} unchanged" for name in unchanged]
        problems += [f"every element of {name} is {values[name][0]:g}" for name in even]
        if idle and not is_read:
            problems.append("no input buffer affects the outputs")
        self.grade, self.problem = Grade.ODD if problems else Grade.GOOD, "; ".join(problems)
        self.draft.notes += [f"Check why {problem}." for problem in problems]
        if idle:
            self.draft.notes.append(
                f"Changing {listed(idle, FEW)} had no effect on the outputs. Code that uses this data is not tested, "
                f"and its length is a guess."
            )

    def correct(self, run: Run, turn: int) -> bool:
        """Says whether a run's findings have led to a change. A read that changes no output shows only there."""
        changed = set()
        for finding in run.findings:
            overrun = _OVERRUN.search(finding.message)
            name = "".join(overrun.groups("")) if overrun else finding.buffer or ""
            variable = self.draft.variables.get(name)
            if variable and finding.verdict == "flaky" and variable.table["access"] != "scratch":
                variable.table["access"] = "scratch"
                _remove(variable, "tolerance")
                self.draft.notes.append(
                    f"The device variable {name} varies between launches, so it is not compared."
                )
                changed.add(name)
            if name in changed or not (memory := self.draft.memory.get(name)):
                continue
            if overrun:
                self._resize(name, self.guess.lengths.holding(self.lengths[name] * 4**turn + 1))
                memory.table |= {"partial": True} if memory.table.get("access") == "out" else {}
                self.problem = f"the kernel accesses elements of {name} that do not affect the outputs"
                if (note := f"Check why {self.problem}.") not in self.draft.notes:
                    self.draft.notes.append(note)
                self.grade = max(self.grade, Grade.ODD)
                changed.add(name)
            elif (
                finding.verdict == "flaky"
                and self.guess.subject.has_atomics
                and "unordered" not in memory.table
            ):
                memory.table["unordered"] = True  # as after an atomic append
                self.draft.notes.append(
                    f"The order of the elements of {name} varies, so it is ignored. Check that this is intended."
                )
                changed.add(name)
        return bool(changed)

    def _resize(self, name: str, length: Length) -> None:
        self.lengths[name], self.draft.memory[name].table["shape"] = length.elements, [length.spelled]

    def _compare(self, memory: Memory) -> None:
        memory.table["access"] = "inout"
        if kinds_of(memory.element) == {"f"} and self.guess.subject.has_atomics:
            memory.table["tolerance"] = (
                _OF_NARROW_ATOMICS if "float16" in str(memory.element) else _OF_ATOMICS
            )


def _scale(memory: Memory, added: float) -> None:
    """Brings its contents and its tolerance down to the size of what is added, which they would hide."""
    if "tolerance" not in (table := memory.table) or not 0 < added < 1:
        return
    factor = 10.0 ** round(math.log10(added))
    for key, numbers in (("random", ("low", "high")), ("tolerance", ("atol",))):
        if key in table:
            table[key] = table[key] | {name: float(f"{table[key][name] * factor:g}") for name in numbers}


def _remove(memory: Memory, *keys: str) -> None:
    for key in keys:
        memory.table.pop(key, None)
