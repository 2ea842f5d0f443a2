"""Shows a batch as it runs: with a progress bar on a terminal, and as plain lines elsewhere."""

import sys
from collections.abc import Sequence
from typing import Self

from goldendb.cli.common import say
from goldendb.model.device import DeviceInfo
from goldendb.model.run import Batch, Run
from goldendb.report.summary import device_line, run_lines
from goldendb.report.text import safe
from goldendb.runner.batch import Observer


class BatchDisplay(Observer):
    def __init__(self, quiet: bool = False) -> None:
        self.runs: list[Run] = []
        self.batch: Batch | None = None
        self._quiet = quiet
        self._backends = 1
        self._missing: dict[str, str] = {}
        self._bar = None
        if sys.stdout.isatty():
            from rich import progress

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
            self._bar = progress.Progress(*columns, transient=True, redirect_stdout=False)
            self._task = self._bar.add_task("", total=None)

    def started(self, batch: Batch, devices: Sequence[DeviceInfo], missing: dict[str, str]) -> None:
        self.batch, self._backends, self._missing = batch, len(devices), missing
        for device in devices:
            reason = missing.get(device.backend)
            say([f"{device.backend}: no device: {safe(reason)}" if reason else device_line(device)])
        if self._bar:
            self._bar.start()

    def found(self, runs: int, files_read: int, files: int) -> None:
        if self._bar:
            self._bar.update(self._task, total=runs + files - files_read)

    def finished(self, run: Run) -> None:
        self.runs.append(run.without_payloads())
        is_dull = run.verdict in ("pass", "skip", "xfail") and not run.is_pending
        if not (self._quiet and is_dull) and not (
            run.verdict == "skip" and run.device.backend in self._missing
        ):
            self._print("\n".join(run_lines(run, with_backend=self._backends > 1)))
        if self._bar:
            self._bar.advance(self._task)

    def _print(self, text: str) -> None:
        if self._bar:
            from rich.text import Text

            self._bar.console.print(Text.from_ansi(text), soft_wrap=True)
        else:
            say([text])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
