"""Decides which launches to keep, and sees that recording one never disturbs it."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from goldendb.capturing.case_folder import save_case
from goldendb.capturing.launch import SeenLaunch, Source
from goldendb.capturing.signature import Signature, signature_of
from goldendb.capturing.snapshot import Snapshot
from goldendb.capturing.sources import cpp_name, kernel_of
from goldendb.model.errors import GoldenDBError, UsageError
from goldendb.model.kernel import BINARY
from goldendb.runner.selection import keyword_filter

_MAX_MIB = 4096


class Built(Protocol):
    """The source of a kernel that has only machine code."""

    @property
    def library(self) -> str: ...

    def signature(self, seen: SeenLaunch) -> Signature: ...


@dataclass
class _Tally:
    """Of one kernel."""

    entry: str
    is_closed: bool = False  # it is unwanted, cannot be captured, or has its cases
    signature: Signature | None = None
    launches: Counter[Hashable] = field(default_factory=Counter)  # by shape
    cases: set[Path] = field(default_factory=set)


class Recorder:
    """`report` hears of each `case` by its path, and once of each kind of launch that was `missed`."""

    def __init__(
        self,
        folder: str,
        kernels: str | None,
        per_kernel: int,
        max_mib: float,
        report: Callable[[str, str], None],
    ) -> None:
        if per_kernel < 1 or not 0 < max_mib <= _MAX_MIB:
            raise UsageError(f"per_kernel must be at least 1, and max_mib above 0 and at most {_MAX_MIB}")
        self._folder, self._report = Path(folder).absolute(), report
        self._is_filtered, self._wanted = bool(kernels), keyword_filter(kernels)
        self._per_kernel, self._max_bytes = per_kernel, int(max_mib * 2**20)
        self._tallies: dict[tuple[Source | Built | str, str], _Tally] = {}
        self._missed: set[tuple[str, str]] = set()
        self._lock = threading.RLock()  # another thread's launch must not fall between the two readings
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None

    def record(
        self,
        source: Source | Built | str,
        symbol: str,
        describe: Callable[[], SeenLaunch],
        launch: Callable[[], object],
    ) -> bool:
        """Calls `launch` exactly once, and raises nothing but what it raises. A string says why there is no source.

        Says whether it wants no more of this kernel.
        """
        with self._lock:
            taken, tally = None, _Tally(symbol)
            with self._excused(symbol):
                tally = self._tally(source, symbol)
                if not tally.is_closed and not isinstance(source, str):
                    taken = self._before(tally, source, describe())
            launch()
            if taken:
                with self._excused(symbol):
                    self._after(tally, *taken)
            return tally.is_closed

    def miss(self, name: str, reason: str) -> None:
        if (key := (name, re.sub(r"[\d,.]+", "", reason))) not in self._missed:
            self._missed.add(key)
            self._report("missed", f"{name}: {reason}")

    @contextmanager
    def _excused(self, symbol: str) -> Iterator[None]:
        try:
            yield
        except GoldenDBError as error:
            self.miss(cpp_name(symbol), str(error))
        except Exception as error:
            self.miss(cpp_name(symbol), f"{type(error).__name__}: {error}")

    def _tally(self, source: Source | Built | str, symbol: str) -> _Tally:
        if tally := self._tallies.get((source, symbol)):
            return tally
        tally = self._tallies[source, symbol] = _Tally(cpp_name(symbol), is_closed=True)
        if not self._wanted(tally.entry):
            pass
        elif isinstance(source, str):
            self.miss(tally.entry, source)
        elif not isinstance(source, Source):
            tally.is_closed = bool(source.library) and not self._is_filtered
            if tally.is_closed:
                self.miss(
                    source.library, "its kernels belong to a library. To capture one, name it in the filter"
                )
        elif source.generated_by and not self._is_filtered:
            self.miss(
                tally.entry, f"{source.generated_by} generated it. To capture it, name it in the filter"
            )
        else:
            tally.is_closed = False
        return tally

    def _before(
        self, tally: _Tally, source: Source | Built, seen: SeenLaunch
    ) -> tuple[Snapshot, SeenLaunch, int] | None:
        """A loop's first launch often sees only zeros, so its 10th, 100th and so on are kept too."""
        shape = _shape_of(seen)
        tally.launches[shape] += 1
        if str(number := tally.launches[shape]).rstrip("0") != "1":
            return None
        seen.memory.settle()
        if not isinstance(source, Source):  # anew, as the program may have set more variables
            tally.signature = source.signature(seen)
        elif tally.signature is None:
            tally.is_closed = True  # for good, if it does not compile
            tally.signature = signature_of(kernel_of(source, tally.entry), seen.memory.target)
            tally.is_closed = False
        return Snapshot(tally.signature, seen, self._max_bytes), seen, number

    def _after(self, tally: _Tally, snapshot: Snapshot, seen: SeenLaunch, number: int) -> None:
        try:
            seen.memory.settle()
        except GoldenDBError as fault:  # CUDA repeats it at the program's next call
            case, note = snapshot.without_results(), f"It faulted, so it expects nothing ({fault})."
        else:
            case, note = snapshot.after(), f"It was number {number} of its shape, on {seen.memory.target}."
        if (path := save_case(case, self._folder, note, snapshot.binary)) not in tally.cases:
            tally.cases.add(path)
            self._report("case", str(path))
        if case.kernel.language == BINARY and not snapshot.binary:
            advice = "so a later build is not tested. If the cubin is in a file, set `binary` to that file"
            self._report("note", f"{tally.entry}: its cases have a copy of its cubin, {advice}")
        tally.is_closed = len(tally.cases) >= self._per_kernel


def _shape_of(seen: SeenLaunch) -> Hashable:
    """What a loop leaves as it is. Scalars change with each step, and addresses when buffers swap."""
    arrays = [argument.array for argument in seen.arguments if argument.array]
    starts = [array.address for array in arrays]
    layout = tuple((array.dtype, array.shape, starts.index(array.address)) for array in arrays)
    return seen.grid, seen.block, seen.shared_bytes, layout
