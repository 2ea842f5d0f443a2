"""Gives a run its speed verdict."""

import statistics

from msgspec.structs import replace

from goldendb.compare.speed import environment_change
from goldendb.model.errors import GoldenDBError
from goldendb.model.outcome import Timing
from goldendb.model.run import Run, Speed
from goldendb.runner import tasks
from goldendb.runner.baselines import SpeedBaseline
from goldendb.runner.builds import Builder
from goldendb.runner.machine import Machine
from goldendb.runner.steps import Steps, result_of


def with_speed(
    run: Run, baseline: SpeedBaseline, machine: Machine, builder: Builder, threshold: float, timeout: float
) -> Steps[Run]:
    """Stored times never decide: they come from another day, and perhaps another machine."""
    timing = run.timing()
    if not (timing and run.case and run.build) or baseline.inputs_digest != run.inputs_digest:
        return run
    if baseline.code_digest == run.code_digest:
        return replace(run, speed=_of_same_code(run, timing, baseline))
    threshold = run.case.slowdown_percent or threshold
    try:
        old_case, old_build = baseline.load(run.case)
        if old_build is None:
            _, old_build, _ = yield from builder.build(old_case.kernel, run.device.target, timeout)
            if old_build.machine_code == run.build.machine_code and old_case.launches == run.case.launches:
                return replace(run, speed=_of_same_code(run, timing, baseline))
        sides = (run.case, run.build), (old_case, old_build)
        arguments = *sides, run.device.backend, statistics.median(timing.seconds), threshold, timeout
        result, throttling = yield from result_of(
            machine.pool(run.device.backend).submit(tasks.time_both, *arguments)
        )
    except GoldenDBError as error:
        return replace(
            run, speed=Speed("unsure", baseline.run, note=f"the baseline could not be timed: {error}")
        )

    found, verdict = result.estimate, result.estimate.verdict(threshold)
    notes = [f"the device was throttled ({throttling})"] if throttling else []
    if verdict == "unsure":
        notes.append(f"{len(result.new)} observations cannot tell that from {threshold:g}%")
    timings = (
        Timing("rematch.new", result.method, result.new),
        Timing("rematch.old", result.method, result.old),
    )
    speed = Speed(verdict, baseline.run, found.ratio, found.low, found.high, "; ".join(notes))
    return replace(run, speed=speed, timings=(*run.timings, *timings))


def _of_same_code(run: Run, timing: Timing, baseline: SpeedBaseline) -> Speed:
    is_comparable = (baseline.device, baseline.method) == (run.device.name, timing.method)
    change = environment_change(timing.seconds, baseline.seconds or 0) if is_comparable else None
    note = f"the same machine code took {change - 1:+.0%}, which is the environment's doing" if change else ""
    return Speed("same", baseline.run, note=note)
