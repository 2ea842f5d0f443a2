"""Shows a batch as it runs: with a progress bar on a terminal, and as plain lines elsewhere."""

import sys
from collections.abc import Sequence

from goldendb.api.batches import Progress
from goldendb.cli.common import say
from goldendb.model.device import DeviceInfo
from goldendb.model.hints import command
from goldendb.model.run import Batch, Run
from goldendb.report.summary import device_line, run_lines, steps_after, totals, warnings_about
from goldendb.report.text import duration, safe
from goldendb.report.tuning import ranking_lines


class _Display(Progress):
    def compilers(self, new: str | None, old: str | None) -> None:
        super().compilers(new, old)
        say(safe(f"{role}: {name}") for role, name in (("toolchain", new), ("against", old)) if name)


class BatchDisplay(_Display):
    def __init__(self, quiet: bool = False, names_unchecked: bool = False) -> None:
        super().__init__()
        self._quiet, self._names_unchecked = quiet, names_unchecked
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
        super().finished(run)
        lacks_device = run.verdict == "skip" and run.device.backend in self._missing  # the totals tell of it
        if not lacks_device and (run.needs_attention or run.has_golden_warning or not self._quiet):
            self._print("\n".join(run_lines(run, with_backend=self._backends > 1)))
        if self._bar:
            self._bar.advance(self._task)

    def _print(self, text: str) -> None:
        if self._bar:
            from rich.text import Text

            self._bar.console.print(Text.from_ansi(text), soft_wrap=True)
        else:
            say([text])

    def ended(self, batch: Batch) -> None:
        if self._bar:
            self._bar.stop()
        for group in [] if self._quiet else sorted(self.groups, key=lambda group: group[0].name):
            if lines := list(ranking_lines(group)):
                say(["", *lines])
        if self.runs:
            say(
                [
                    "",
                    f"{totals(self.runs)} in {self.seconds:.1f} s",
                    *self.summary_lines(batch, self._names_unchecked),
                    *warnings_about(batch, self.runs),
                    *steps_after(batch, self.runs),
                ]
            )


class CompileDisplay(_Display):
    def started(self, batch: Batch, devices: Sequence[DeviceInfo], missing: dict[str, str]) -> None:
        self.batch = batch
        say(map(device_line, devices))

    def finished(self, run: Run) -> None:
        super().finished(run)
        say(_compile_lines(run))

    def ended(self, batch: Batch) -> None:
        if self.runs:
            say(
                [
                    "",
                    f"{totals(self.runs)}. For their history: {command('trends')}",
                    *self.summary_lines(batch),
                    *self.notes,
                ]
            )


def _compile_lines(run: Run) -> list[str]:
    lines = run_lines(run)
    if whole := run.timing("compile"):
        stages = [t.metric for t in run.timings if t.metric.startswith("compile.")]
        parts = [
            f"{stage.removeprefix('compile.')} {duration(run.median_seconds(stage))}" for stage in stages
        ]
        spread = f"{duration(min(whole.seconds))} to {duration(max(whole.seconds))}"
        lines[0] += f"{duration(run.median_seconds('compile'))} ({'; '.join([spread, *parts])})"
    return lines
