"""Times a compiler alone, with no device and no cache: by itself, or side by side with another."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from msgspec.structs import replace

from goldendb.compilers import Attempt
from goldendb.formats.sources import Sources
from goldendb.model.blob import fingerprint
from goldendb.model.build import Build, ToolchainSpec
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, CompilerCrash, GoldenDBError, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.outcome import Finding
from goldendb.model.run import Run, Speed, new_id, now
from goldendb.model.targets import Target
from goldendb.pool.machine import Machine
from goldendb.pool.processes import WorkerLost
from goldendb.pool.steps import Steps, result_of
from goldendb.runner.cache import compile_timings, compile_whole, failed_build
from goldendb.runner.judge import concluded
from goldendb.worker import compile_timing


@dataclass(frozen=True)
class CompileTimer:
    """Gives a case a run with timings and no outputs."""

    machine: Machine
    sources: Sources
    batch: str
    toolchain: ToolchainSpec | None
    repeat: int
    timeout: float

    def time(self, case: Case | Unrunnable, target: str, device: DeviceInfo) -> Steps[Run]:
        """`device` is what the series is keyed by."""

        def start(kernel: Kernel) -> Future[Attempt]:
            return self.machine.host.submit(
                compile_timing.attempt, kernel, target, self.toolchain, self.timeout
            )

        run = Run(new_id(), self.batch, case.name, case.path, device, now(), "error")
        if isinstance(case, Unrunnable):
            return concluded(run, Finding(case.verdict, "setup", case.reason))
        run = replace(run, kernel_hash=case.kernel.hash)
        try:
            kernel, first, _ = yield from compile_whole(case.kernel, self.sources, start)
            builds = [_built(first)]  # which only warms the caches
            for task in [start(kernel) for _ in range(self.repeat)]:
                builds.append(_built((yield from result_of(task))))
        except (CompilerCrash, WorkerLost) as error:
            # Slang is timed alone.
            backend = "vulkan" if case.kernel.is_shader else Target.parse(target).backend
            info = yield from result_of(self.machine.toolchain(case.kernel.language, backend, self.toolchain))
            tried = failed_build(info, self.toolchain, error)
            run = replace(run, case=Case(case.path, case.variant, case.kernel, (), ()), build=tried)
            run = replace(run, build_key=fingerprint([run.kernel_hash, device.target, tried]))
            return concluded(run, Finding("error", "setup", str(error)))
        except (Unsupported, CaseError) as error:
            return concluded(
                run, Finding("skip" if isinstance(error, Unsupported) else "error", "setup", str(error))
            )
        # A build without a binary, so that a step in the history can be traced to its compiler.
        return concluded(
            replace(
                run,
                kernel_hash=kernel.hash,
                case=Case(case.path, case.variant, kernel, (), (), slowdown_percent=case.slowdown_percent),
                build=builds[1],
                build_key=fingerprint([kernel.hash, device.target, builds[1].toolchain]),
                timings=compile_timings([build.seconds for build in builds[1:]], compile_timing.METHOD),
            )
        )

    def compared(self, run: Run, old: Run, spec: ToolchainSpec, target: str, threshold: float) -> Steps[Run]:
        """`run` is one of ours, and `old` one that the toolchain `spec` gave."""
        if not old.is_built:
            message = f"nothing was compared: the old toolchain gives {old.verdict} ({old.reason})"
            return concluded(run, Finding("skip" if old.verdict == "skip" else "error", "golden", message))
        runs, specs = (replace(run, golden=old.id), old), (self.toolchain, spec)
        return (yield from with_compile_speed(self.machine, runs, specs, threshold, self.timeout, target))


def _built(attempt: Attempt) -> Build:
    if not isinstance(attempt.outcome, Build):
        raise attempt.outcome
    return attempt.outcome


def with_compile_speed(
    machine: Machine,
    runs: tuple[Run, Run],
    toolchains: Sequence[ToolchainSpec | None],
    threshold: float,
    timeout: float,
    target: str | None = None,
) -> Steps[Run]:
    """The first of a new and an old run, with the verdict on its compile time. Both have been built."""
    run, old = runs
    assert run.case and run.build and old.case and old.build
    kernels = run.case.kernel, old.case.kernel
    if (run.build.toolchain, kernels[0]) == (old.build.toolchain, kernels[1]):
        return replace(run, compile_speed=Speed("same", old.id))
    threshold = run.case.slowdown_percent or threshold
    sides = list(zip(kernels, toolchains, strict=True))
    where = target or str(Target(run.device.backend, run.device.architecture))
    try:
        found = yield from result_of(
            machine.host.submit(compile_timing.rematch, sides, where, threshold, timeout)
        )
    except (CompilerCrash, WorkerLost) as error:
        message = f"both compilers built it, but one then failed while they were timed: {error}"
        return concluded(run, Finding("error", "execution", message))
    except GoldenDBError as error:
        return replace(run, compile_speed=Speed("unsure", old.id, note=f"it could not be timed: {error}"))
    timings = (*run.timings, *found.timings("rematch.compile"))
    return replace(run, compile_speed=found.speed(old.id, threshold), timings=timings)
