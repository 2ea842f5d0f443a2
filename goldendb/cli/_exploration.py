"""Shows an exploration as it goes: with a progress bar on a terminal, and as plain lines elsewhere."""

import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Self

import click

from goldendb.api.exploration import Explored, Watcher
from goldendb.cli.common import say
from goldendb.model.device import DeviceInfo
from goldendb.report.summary import device_line
from goldendb.report.text import counted, indented, safe

_COLOURS = {"clean": "green", "found": "red", "skip": "yellow", "error": "red"}
_EVERY_SECONDS = 10  # where there is no terminal
_INDENT = 7


class ExplorationDisplay(Watcher):
    def __init__(self, budget: float) -> None:
        super().__init__()
        self._budget, self._next_line, self._backend = budget, _EVERY_SECONDS, ""
        self._bar = None
        if sys.stdout.isatty():
            from rich import progress

            columns = progress.BarColumn(), progress.TextColumn("{task.description}")
            self._bar = progress.Progress(*columns, transient=True, redirect_stdout=False)
            self._task = self._bar.add_task("building", total=None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def started(self, device: DeviceInfo, cases: Sequence[Explored]) -> None:
        super().started(device, cases)
        self._backend = device.backend
        say([device_line(device)])
        if self._bar:
            self._bar.start()

    def advanced(self, seconds: float | None) -> None:
        super().advanced(seconds)
        if seconds is None:
            return
        if self._bar:
            self._bar.update(self._task, total=self._budget, completed=seconds, description=self._counts())
        elif self._next_line <= seconds < self._budget:
            self._next_line += _EVERY_SECONDS
            say([f"{seconds:.0f} of {self._budget:g} s: {self._counts()}"])

    def finished(self, case: Explored) -> None:
        text = "\n".join(_lines(case))
        if self._bar:
            from rich.text import Text

            self._bar.console.print(Text.from_ansi(text), soft_wrap=True)
        else:
            say([text])

    def _counts(self) -> str:
        cases = self.exploration.cases
        return f"{counted(sum(c.tried for c in cases), 'input')}, {sum(c.dropped for c in cases):,} dropped"

    def summarize(self) -> None:
        statuses = Counter[str](case.status for case in self.exploration.cases)
        totals = ", ".join(f"{statuses[status]} {status}" for status in _COLOURS if statuses[status])
        say(["", f"{totals}: {self._counts()}, in {self.exploration.seconds:.1f} s"])
        if folders := [str(case.file.parent) for case in self.exploration.found if case.file]:
            say(
                [
                    "To run the cases that were found: goldendb run "
                    f"{safe(shlex.quote(folders[0]))} --backend {self._backend}"
                ]
            )


def _lines(case: Explored) -> list[str]:
    head = click.style(case.status.ljust(_INDENT), fg=_COLOURS[case.status]) + safe(case.name)
    if case.status in ("skip", "error"):
        return [head, *indented(f"not explored: {case.message}", _INDENT, 12)]
    against = f"against {case.against}" if case.against else "for crashes and failed checks only"
    head += f"  {counted(case.tried, 'input')} {safe(against)}, {case.dropped:,} dropped"
    details = [case.message, f"input: {case.input}"] if case.status == "found" else []
    details += [f"written to {case.file}"] * bool(case.file)
    return [head, *(line for text in (*details, *case.notes) for line in indented(text, _INDENT, 12))]
