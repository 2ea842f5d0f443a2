"""`goldendb.capture`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from goldendb.capturing import hooks
from goldendb.capturing.recorder import Recorder
from goldendb.report.text import counted, safe

NOTHING_SEEN = (
    "No matching kernel was launched. Inside a Python block, only PyCUDA and CuPy launches are captured."
)


@dataclass
class Capture:
    """The case files that a capture has written so far, and the kernels that it left out, each as `kernel: why`."""

    cases: list[Path] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list, init=False, compare=False)

    def _note(self, kind: str, text: str) -> None:
        if kind == "case" and Path(text) not in self.cases:
            self.cases.append(Path(text))
        elif kind == "missed" and text not in self.missed:
            self.missed.append(text)
        elif kind == "note" and text not in self._notes:
            self._notes.append(text)

    def __repr__(self) -> str:
        lines = [f"captured  {os.path.relpath(path)}" for path in self.cases]
        lines += [f"missed    {text}" for text in self.missed]
        lines += [f"note      {text}" for text in self._notes]
        return safe(
            "\n".join([*lines, f"Captured {counted(len(self.cases), 'case')}."]) if lines else NOTHING_SEEN
        )


@contextmanager
def capture(
    folder: str | os.PathLike[str], *, kernels: str | None = None, per_kernel: int = 4, max_mib: float = 64
) -> Iterator[Capture]:
    """Saves the PyCUDA and CuPy launches inside a `with` block as case files in `folder`.

    `kernels` selects kernels by name, with an expression such as "blur or scan". At most `per_kernel` cases
    are kept for each kernel, and a launch whose buffers exceed `max_mib` MiB is left out.
    """
    captured = Capture()
    recorder = Recorder(os.fspath(folder), kernels, per_kernel, max_mib, captured._note)

    def get() -> Recorder:
        return recorder

    hooks.push(get)
    try:
        yield captured
    finally:
        hooks.pop(get)
        # Not a warning, which the program may have made an error.
        for text in captured.missed or ([] if captured.cases else [NOTHING_SEEN]):
            print(f"goldendb: not captured: {safe(text)}", file=sys.stderr)
