"""Takes one case from its source to its verdict."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from goldendb.compare.speed import environment_change
from goldendb.formats.sources import SourceTree
from goldendb.model.blob import fingerprint
from goldendb.model.build import Build
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, Damaged, DeviceUnavailable, GoldenDBError, Unsupported
from goldendb.model.expectations import Reference
from goldendb.model.outcome import Finding, Timing
from goldendb.model.run import Run, Speed, new_id, now
from goldendb.pool.machine import Machine
from goldendb.pool.processes import WorkerLost
from goldendb.pool.steps import Steps, result_of
from goldendb.runner.baselines import Baselines, SpeedBaseline, Standing
from goldendb.runner.cache import Builder
from goldendb.runner.judge import concluded, judged, with_damaged_golden
from goldendb.worker import supervision, tasks


@dataclass(frozen=True)
class CaseRunner:
    machine: Machine
    builder: Builder
    baselines: Baselines
    batch: str
    timeout: float
    launches: int = 2
    slowdown_percent: float = 3.0
    tree: SourceTree | None = None
    # Gives baselines in place of approvals.
    stand_in: Callable[["CaseRunner", Run], Steps[Standing]] | None = None

    def run(self, case: Case | Unrunnable, device: DeviceInfo, build: Build | None = None) -> Steps[Run]:
        """With `build`, nothing is compiled."""
        run = Run(new_id(), self.batch, case.name, case.path, device, now(), "error")
        if isinstance(case, Unrunnable):
            return concluded(run, Finding(case.verdict, "setup", case.reason))
        run, inputs = yield from self.execute(run, case, build)
        if run.outputs is None:
            return concluded(run)
        try:
            return (yield from self._judge(run, inputs, case.timeout or self.timeout))
        except Damaged as damage:
            return with_damaged_golden(run, damage)

    def execute(self, run: Run, case: Case, build: Build | None = None) -> Steps[tuple[Run, dict[str, str]]]:
        """The run with all but its verdict, and the digests of its inputs."""
        timeout, backend = case.timeout or self.timeout, run.device.backend
        storable = replace(
            case, expectations=tuple(e for e in case.expectations if not isinstance(e, Reference))
        )
        run = replace(run, kernel_hash=case.kernel.hash, case=storable)
        try:
            if build is None:
                kernel, key, build, timings = yield from self.builder.build(
                    case.kernel, run.device.target, timeout, self.tree
                )
                case, storable = replace(case, kernel=kernel), replace(storable, kernel=kernel)
                run = replace(run, kernel_hash=kernel.hash, case=storable, build_key=key, timings=timings)
            run = replace(run, build=build)
            if storable.expectations != case.expectations:  # the user's code stays out of a GPU's worker
                case = yield from result_of(self.machine.host.submit(tasks.resolve, case))
            trial = yield from self._trial(case, build, backend, timeout)
        except (Unsupported, DeviceUnavailable) as reason:
            return replace(run, findings=(Finding("skip", "setup", str(reason)),)), {}
        except (CaseError, WorkerLost) as error:
            log = error.log if isinstance(error, WorkerLost) else ""
            return replace(run, findings=(Finding("error", "setup", str(error)),), log=log), {}
        is_checked = trial.outputs is not None and case.expectations
        is_unmet = any(finding.check == "expectation" for finding in trial.findings)
        return replace(
            run,
            case=trial.case,
            plan=trial.plan,
            inputs_digest=fingerprint(trial.inputs),
            outputs=trial.outputs,
            repeat_outputs=trial.repeat_outputs,
            findings=trial.findings,
            expectation="none" if not is_checked else "unmet" if is_unmet else "met",
            log=trial.log,
            timings=(*run.timings, *([trial.timing] if trial.timing else [])),
        ), trial.inputs

    def _trial(self, case: Case, build: Build, backend: str, timeout: float) -> Steps[tasks.Trial]:
        pool = self.machine.pool(backend)
        try:
            return (
                yield from result_of(pool.submit(tasks.execute, case, build, backend, timeout, self.launches))
            )
        except WorkerLost as lost:
            if lost.stage != supervision.KERNEL:
                raise
            bound = yield from result_of(self.machine.host.submit(tasks.bind_only, case, build, backend))
            remedy = ". If it needs longer, raise `timeout`" if lost.timed_out else ""
            finding = Finding("timeout" if lost.timed_out else "crash", "execution", f"{lost}{remedy}")
            return tasks.Trial(bound.case, bound.plan, bound.inputs, (finding,), log=lost.log)

    def _judge(self, run: Run, inputs: dict[str, str], timeout: float) -> Steps[Run]:
        if self.stand_in:
            standing = yield from self.stand_in(self, run)
        else:
            standing = self.baselines.lookup(run.name, run.device.target)
        run = judged(run, inputs, standing)
        if standing.speed and run.verdict in ("pass", "diff", "xpass"):
            run = yield from with_speed(
                run, standing.speed, self.machine, self.builder, self.slowdown_percent, timeout
            )
        return run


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
            old_build = (yield from builder.build(old_case.kernel, run.device.target, timeout)).build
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
