"""Takes one case from its source to its verdict."""

import statistics
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from goldendb.binding.returns import as_recorded
from goldendb.compare.speed import environment_change
from goldendb.formats.includes import outside_places
from goldendb.formats.sources import SourceTree
from goldendb.goldens import Goldens
from goldendb.goldens.baselines import Baseline, Baselines
from goldendb.model.blob import Blob, fingerprint
from goldendb.model.build import Build, ToolchainSpec
from goldendb.model.case import MAX_TIMEOUT_SECONDS, Case, Unrunnable
from goldendb.model.chunks import LARGE_BYTES
from goldendb.model.device import DeviceInfo
from goldendb.model.draws import draw_hang_advice
from goldendb.model.errors import (
    CaseError,
    Damaged,
    DeviceUnavailable,
    GoldenDBError,
    NotRecorded,
    SeemsUnsupported,
    StoreError,
    Unsupported,
)
from goldendb.model.expectations import Reference
from goldendb.model.hints import override, takes_overrides
from goldendb.model.kernel import Kernel
from goldendb.model.outcome import Finding, Timing
from goldendb.model.recording import Recording
from goldendb.model.run import Run, Speed, new_id, now
from goldendb.pool.machine import Machine
from goldendb.pool.processes import WorkerLost
from goldendb.pool.steps import Steps, result_of
from goldendb.runner.cache import Builder, FailedBuild
from goldendb.runner.judge import concluded, judged, with_damaged_golden
from goldendb.runner.sanitizing import Sanitize, Sanitizer
from goldendb.worker import supervision, tasks, validation

_UNBUILT = Build(Blob(b""), "", {}, "", {})  # stands in until a function that runs in place has run
_NOT_REBUILT = "the baseline's machine code could not be rebuilt"
_OTHER_COMPILER = (
    "the golden was built by another compiler, and its binary is not stored. "
    "To compare their speed, use --against-toolchain"
)


@dataclass(frozen=True)
class Evaluator:
    """Builds, launches and checks cases. It stores nothing."""

    machine: Machine
    builder: Builder
    batch: str  # the id that its runs carry
    timeout: float  # for a case that sets none
    tree: SourceTree | None = None  # where its cases were read; None for stored ones
    launches: int = 2
    baselines: Baselines | None = None  # without any, a run is judged by its own checks alone
    timed: bool = True
    slowdown_percent: float | None = None  # without one, no speed is compared
    sanitize: Sanitize = "off"
    toolchain: ToolchainSpec | None = None  # without one, each backend's usual compilers

    def evaluate(
        self,
        case: Case | Unrunnable,
        device: DeviceInfo,
        build: Build | None = None,
        recording: Recording | None = None,
    ) -> Steps[Run]:
        """With `build`, nothing is compiled. With a `recording` too, that is repeated in place of a function."""
        run = Run(new_id(), self.batch, case.name, case.path, device, now(), "error")
        if isinstance(case, Unrunnable):
            run = concluded(run, Finding(case.verdict, "setup", case.reason))
        else:
            run = concluded((yield from self._execute(run, case, build, recording)))
        try:
            return (yield from self._compare(run, self.baselines)) if self.baselines else run
        except Damaged as damage:
            return with_damaged_golden(run, damage)

    def _execute(
        self,
        run: Run,
        case: Case,
        build: Build | None,
        recording: Recording | None,
    ) -> Steps[Run]:
        """The run with all but its verdict."""
        timeout, has_reference = (
            self._timeout_of(case),
            any(isinstance(e, Reference) for e in case.expectations),
        )
        run = _with_case(run, case)
        doubts = case.kernel.project_flags.doubts if case.kernel.project_flags else ()
        run = replace(run, findings=tuple(Finding("warning", "setup", doubt) for doubt in doubts))
        try:
            if self.toolchain and (
                refusal := self.toolchain.refusal(case.kernel.language, run.device.backend)
            ):
                raise Unsupported(refusal)
            if obstacle := case.obstacle(run.device):
                raise Unsupported(obstacle)
            if build is None and case.kernel.runs_in_place:
                build = _UNBUILT
            elif build is None:
                built = yield from self.builder.build(
                    case.kernel, run.device.target, timeout, self.tree, self.toolchain
                )
                if built.kernel is not case.kernel:
                    run = _with_case(run, case := replace(case, kernel=built.kernel))
                run, build = replace(run, build_key=built.key, timings=built.timings), built.build
            run = replace(run, build=None if build is _UNBUILT else build)
            if validation.is_wanted(case.kernel, build):
                run = yield from self._validated(run, case, build)
                if run.build and run.build.failure:
                    return run
            kernel = case.kernel
            case = replace(case, kernel=replace(kernel, files={}))  # a launch needs no sources
            if has_reference:  # the user's code stays out of a GPU's worker
                case = yield from result_of(self.machine.host.submit(tasks.resolve, case, _current_folder()))
            trial, kernel, build = yield from self._trial(case, kernel, build, recording, run.device)
            if kernel.runs_in_place and build is not _UNBUILT:
                key = fingerprint([build, run.device.target])
                run = replace(run, kernel_hash=kernel.hash, build=build, build_key=key)
        except SeemsUnsupported as reason:
            return replace(run, findings=(Finding("skip", "execution", str(reason)),))
        except (Unsupported, DeviceUnavailable) as reason:
            return replace(run, findings=(Finding("skip", "setup", str(reason)),))
        except (CaseError, WorkerLost) as error:
            if isinstance(error, FailedBuild):
                run = _with_case(run, replace(case, kernel=error.kernel))
                key = fingerprint([run.kernel_hash, run.device.target, error.tried])
                run = replace(run, build=error.tried, build_key=key)
            log = error.log if isinstance(error, WorkerLost) else ""
            return replace(run, findings=(Finding("error", "setup", str(error)), *run.findings), log=log)

        is_checked = trial.outputs is not None and trial.case.expectations
        is_unmet = any(finding.check == "expectation" for finding in trial.findings)
        run = replace(
            run,
            case=replace(trial.case, kernel=kernel),
            plan=trial.plan,
            inputs_digest=fingerprint(trial.inputs),
            outputs=trial.outputs,
            repeat_outputs=trial.repeat_outputs,
            findings=(*run.findings, *trial.findings, *_unapplied(build, run.device)),
            expectation="none" if not is_checked else "unmet" if is_unmet else "met",
            log=trial.log,
            timings=(*run.timings, *trial.timings),
        )
        if self.sanitize == "off" or not case.launches:
            return run
        sanitizer = Sanitizer(self.machine, self.builder, self.sanitize == "full", timeout, self.toolchain)
        return (yield from sanitizer.checked(run, replace(case, kernel=kernel)))

    def _validated(self, run: Run, case: Case, build: Build) -> Steps[Run]:
        task = self.machine.host.submit(validation.validation_of, build.binary, run.device.features)
        fault, obstacle = yield from result_of(task)
        if not fault:
            warning = Finding("warning", "setup", f"its SPIR-V was not validated: {obstacle}")
            return replace(run, findings=(warning,) * bool(obstacle))
        # A case file's own `xfail` excuses no `error`, which is mostly the author's mistake. This one never is.
        finding = Finding("error" if case.xfail is None else "crash", "setup", f"invalid SPIR-V: {fault}")
        build = replace(build, failure="invalid", dependencies=None)
        key = fingerprint([run.kernel_hash, run.device.target, build])
        return replace(run, build=build, build_key=key, findings=(finding,))

    def _trial(
        self, case: Case, kernel: Kernel, build: Build, recording: Recording | None, device: DeviceInfo
    ) -> Steps[tuple[tasks.Trial, Kernel, Build]]:
        arguments = case, recording or build, device.backend
        settings = self._timeout_of(case), self.launches, self.timed
        try:
            if not case.launches:
                return (
                    (yield from result_of(self.machine.host.submit(tasks.check_build, case, build))),
                    kernel,
                    build,
                )
            if kernel.is_called_apart(device.backend) and not recording:
                from goldendb.runner.functions import FunctionRunner  # which most batches do without

                sources = self.builder.sources(self.tree) if self.tree else None
                runner = FunctionRunner(self.machine, device.backend, self.batch, sources, *settings)
                return (yield from runner.trial(case, kernel, build))
            task = self.machine.pool(device.backend).submit(tasks.execute, *arguments, *settings)
            is_large = any(buffer.is_output and buffer.size >= LARGE_BYTES for buffer in case.buffers)
            if is_large and isinstance(self.baselines, Goldens):
                self.baselines.read_ahead(case.name, device)
            return (yield from result_of(task)), kernel, build
        except WorkerLost as lost:
            if lost.stage != supervision.KERNEL:
                raise
            bound = yield from result_of(self.machine.host.submit(tasks.bind_only, *arguments))
            longer = override(case.name, f"timeout = {min(4 * settings[0], MAX_TIMEOUT_SECONDS):g}")
            remedy = longer if takes_overrides(case.path) else "raise `timeout`"
            remedy = f". If it needs longer, {remedy}" * lost.timed_out
            subject = case.launches[0].entry if kernel.is_function else lost.stage
            message = f"{subject}{str(lost).removeprefix(lost.stage)}{remedy}{draw_hang_advice(case.launches, device)}"
            finding = Finding("timeout" if lost.timed_out else "crash", "execution", message)
            return tasks.Trial(bound.case, bound.plan, bound.inputs, (finding,), log=lost.log), kernel, build

    def _compare(self, run: Run, baselines: Baselines) -> Steps[Run]:
        if run.verdict == "skip" and (finding := (yield from baselines.skipped(run))):
            if finding.verdict == "warning" and run.findings[0].check == "execution":
                advice = 'If it now needs a GPU, set backends = ["cuda"]'
                finding = Finding("error", "execution", f"it has a golden here, but {run.reason}. {advice}")
            return concluded(run if finding.verdict == "warning" else replace(run, findings=()), finding)
        if run.outputs is None:
            return run
        standing = yield from baselines.standing(run)
        run = judged(run, standing)
        if (
            self.slowdown_percent
            and run.verdict in ("pass", "diff", "xpass")
            and (speed := standing.speed_on(run.device.backend))
        ):
            return (yield from self._with_speed(run, speed, self.slowdown_percent))
        return run

    def _with_speed(self, run: Run, baseline: Baseline, threshold: float) -> Steps[Run]:
        """Stored times never decide: they come from another day, and perhaps another machine."""
        timing, target, case, build = run.timing(), run.device.target, run.case, run.build
        if not (case and build) or baseline.facts.inputs_digest != run.inputs_digest:
            return run
        is_recorded = case.kernel.is_called_apart(run.device.backend)
        if is_recorded and not (timing and run.recording):
            if (then := baseline.recording()) and then.steps and not run.recording:
                run = concluded(
                    run,
                    Finding(
                        "warning", "golden", "its speed was not compared, although its golden has a recording"
                    ),
                )
                return replace(run, speed=Speed("unsure", baseline.run, note="this run has no recording"))
            return run
        if not timing:
            return run
        if baseline.facts.code_digest == run.code_digest:
            return replace(run, speed=_of_same_code(run, timing, baseline))

        threshold, timeout = case.slowdown_percent or threshold, self._timeout_of(case)
        try:
            old_build: Build | Recording | None
            old_case, old_build = baseline.contender(case, target)
            if old_case.kernel.is_called_apart(run.device.backend):
                old_case, old_build = _recorded(old_case, baseline, target)
            elif old_build is None:
                if not (old_build := (yield from self._rebuilt(old_case.kernel, baseline, target, timeout))):
                    return replace(run, speed=Speed("unsure", baseline.run, note=_OTHER_COMPILER))
                is_same = (old_build.machine_code, old_case.launches) == (build.machine_code, case.launches)
                if doubt := _doubt(run, baseline, old_case.kernel, old_build):
                    run = concluded(run, doubt)
                    if is_same or doubt.verdict == "stale":
                        return replace(run, speed=Speed("unsure", baseline.run, note=_NOT_REBUILT))
                elif is_same:
                    return replace(run, speed=_of_same_code(run, timing, baseline))
            new = (as_recorded(case, run.recording), run.recording) if run.recording else (case, build)
            sides = new, (old_case, old_build)
            arguments = *sides, run.device.backend, statistics.median(timing.seconds), threshold, timeout
            task = self.machine.pool(run.device.backend).submit(tasks.time_both, *arguments)
            result, throttling = yield from result_of(task)
        except Damaged as damage:
            return with_damaged_golden(run, damage)
        except StoreError:
            raise  # the database is lost, which is no fact about this case
        except GoldenDBError as error:
            if isinstance(error, FailedBuild):
                run = concluded(run, _unbuildable(run, baseline))
            return replace(
                run, speed=Speed("unsure", baseline.run, note=f"the baseline could not be timed: {error}")
            )

        notes = [f"the device was throttled ({throttling})"] if throttling else []
        speed = result.speed(baseline.run, threshold, *notes)
        return replace(run, speed=speed, timings=(*run.timings, *result.timings("rematch")))

    def _rebuilt(
        self, kernel: Kernel, baseline: Baseline, target: str, timeout: float
    ) -> Steps[Build | None]:
        """A golden's code, by the compiler that made it. None if a chosen compiler would only race itself."""
        then = baseline.recorded_build()
        if not (self.toolchain and then):
            return (yield from self.builder.build(kernel, target, timeout)).build
        for spec in (self.toolchain, None):
            with suppress(Unsupported, FailedBuild):
                build = (yield from self.builder.build(kernel, target, timeout, None, spec)).build
                if then.toolchain == build.toolchain or then.machine_code == build.machine_code:
                    return build
        return None

    def _timeout_of(self, case: Case) -> float:
        return case.timeout or self.timeout


def _recorded(case: Case, baseline: Baseline, target: str) -> tuple[Case, Recording]:
    """The function itself may no longer be there to call."""
    if not ((recording := baseline.recording()) and recording.steps):
        raise NotRecorded("it has no recording. Approve this run to get one")
    if baseline.facts.target != target:
        raise NotRecorded(f"it was recorded for {baseline.facts.target}")
    return as_recorded(case, recording), recording


def _unapplied(build: Build, device: DeviceInfo) -> list[Finding]:
    message = f"the {device.backend} backend runs it without {' and '.join(build.unapplied)}"
    return [Finding("warning", "setup", message)] if build.unapplied else []


def _current_folder() -> str | None:
    try:
        return str(Path.cwd())
    except OSError:  # it has been deleted
        return None


def _with_case(run: Run, case: Case) -> Run:
    storable = tuple(e for e in case.expectations if not isinstance(e, Reference))
    return replace(run, kernel_hash=case.kernel.hash, case=replace(case, expectations=storable))


def _doubt(run: Run, baseline: Baseline, kernel: Kernel, rebuilt: Build) -> Finding | None:
    """Headers outside the project are not stored, so a baseline that is compiled again gets today's."""
    then = baseline.recorded_build()
    if (
        not then
        or then.machine_code == rebuilt.machine_code
        or then.outside_headers == rebuilt.outside_headers
    ):
        return None
    tools = (then.toolchain, then.goldendb, baseline.facts.target)
    if tools == (rebuilt.toolchain, rebuilt.goldendb, run.device.target):
        message = (
            "headers outside the project have changed the machine code, and the golden has no "
            "stored binary to time it against. Check its speed, and approve it"
        )
        return Finding("stale" if run.verdict == "pass" else "warning", "golden", message)
    # Another toolchain has other headers of its own, so a change of the user's cannot be told from that.
    if place := next(outside_places(kernel), None):
        message = (
            f"the golden was compiled again with the current {place}, so a "
            "slowdown caused by a change there would go unnoticed"
        )
        return Finding("warning", "golden", message)
    return None


def _unbuildable(run: Run, baseline: Baseline) -> Finding:
    """Its machine code has changed, and the baseline's sources no longer compile."""
    then, now = baseline.recorded_build(), run.build
    is_other_library = then and now and then.outside_headers != now.outside_headers
    message = (
        "the golden no longer compiles, and has no stored binary to time "
        "it against. Check its speed, and approve it"
    )
    return Finding("stale" if is_other_library and run.verdict == "pass" else "warning", "golden", message)


def _of_same_code(run: Run, timing: Timing, baseline: Baseline) -> Speed:
    then = baseline.facts
    is_comparable = (then.device, then.method) == (run.device.name, timing.method)
    change = environment_change(timing.seconds, then.seconds or 0) if is_comparable else None
    note = (
        f"the time changed by {change - 1:+.0%}, but the machine code is "
        "the same, so the environment is the cause"
        if change
        else ""
    )
    return Speed("same", baseline.run, note=note)
