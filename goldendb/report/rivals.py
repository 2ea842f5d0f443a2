"""What has changed between two toolchains, over a whole batch."""

from collections import Counter
from collections.abc import Iterator, Sequence

from goldendb.compare.speed import Estimate, overall
from goldendb.model.outcome import FAILS_WITH_BOTH, FIXED, NEWLY_FAILS, OTHER_CODE
from goldendb.model.run import Batch, Run

NOTHING_COMPARED = "nothing was compared: no case gave outputs with the old toolchain"


def compile_time(runs: Sequence[Run]) -> Estimate | None:
    return overall([run.compile_speed.ratio for run in runs if run.compile_speed and run.compile_speed.ratio])


def was_compared(run: Run) -> bool:
    """Whether the old toolchain gave outputs for it."""
    unmatched = (f for f in run.findings if f.check == "golden" and f.verdict in ("new", "error"))
    return bool(run.golden) and run.gave_outputs and not any(unmatched)


def compares_nothing(batch: Batch, runs: Sequence[Run]) -> bool:
    return bool(batch.against_toolchain) and not any(map(was_compared, runs))


def change_lines(runs: Sequence[Run], threshold: float) -> Iterator[str]:
    found = Counter(finding for run in runs for finding in run.findings)
    compared = [run for run in runs if was_compared(run)]
    if any(run.device.backend != "compile" for run in compared):
        moved = sum(bool(run.differences) for run in compared)
        rebuilt = sum(OTHER_CODE in run.findings for run in compared)
        yield f"Of {len(compared):,} compared, the outputs changed in {moved:,} and the machine code in {rebuilt:,}."
    failures = {
        NEWLY_FAILS: "only with the new toolchain",
        FIXED: "only with the old",
        FAILS_WITH_BOTH: "with both",
    }
    if counts := [f"{found[finding]:,} {where}" for finding, where in failures.items() if found[finding]]:
        yield f"Failures: {', '.join(counts)}."
    if mean := compile_time(runs):
        change = f"{mean.ratio - 1:+.1%} (from {mean.low - 1:+.1%} to {mean.high - 1:+.1%})"
        yield f"Compile time over all cases: {mean.verdict(threshold)}, {change}."
