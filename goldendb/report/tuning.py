"""Lists the variants that `same_across` compares, by speed."""

from collections.abc import Iterator, Sequence

from goldendb.model.run import Run
from goldendb.report.text import duration, safe, table


def ranking_lines(group: Sequence[Run]) -> Iterator[str]:
    """A table for each device that timed several. A variant that fails is never the one to beat."""
    for device in dict.fromkeys(run.device for run in group):
        timed = [(time, run) for run in group if run.device == device and (time := run.median_seconds())]
        if len(timed) < 2:
            continue
        timed.sort(key=lambda item: item[0])
        best = next((time for time, run in timed if not run.failed_checks and run.verdict != "xfail"), None)
        rows = [
            (run.name.removeprefix(run.path), duration(time), best and f"{time / best:.2f}x", run.label)
            for time, run in timed
        ]
        yield safe(f"{group[0].path} on {device.target}, fastest first:")
        yield from table(("variant", "time", "relative", "verdict"), rows, 2)
