"""The functions that run in worker processes."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from goldendb import backends
from goldendb.binding import bind
from goldendb.binding.bound import Bound
from goldendb.binding.returns import as_recorded
from goldendb.compare.expectations import check_expectations
from goldendb.compare.golden import differences, input_digests
from goldendb.compare.outputs import summarize
from goldendb.compilers import Attempt, toolchain_for
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build, ToolchainInfo, ToolchainSpec
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CallFailed, CaseError, KernelFault, NotRecorded, Unsupported
from goldendb.model.expectations import Expectation, Reference
from goldendb.model.inputs import materialize
from goldendb.model.kernel import Kernel
from goldendb.model.outcome import Finding, Output, Timing
from goldendb.model.plan import Plan
from goldendb.model.recording import Recording
from goldendb.model.targets import Target
from goldendb.worker import supervision
from goldendb.worker.checks import launch_and_check, launch_once
from goldendb.worker.gpu_lock import exclusive
from goldendb.worker.loaded_case import LoadedCase
from goldendb.worker.room import room_for
from goldendb.worker.timing import Rematch, measure, measure_steps, rematch

COMPILE_SECONDS = supervision.COMPILE_SECONDS
_PREPARE_SECONDS = 600.0

device = cache(backends.open_device)


@dataclass(frozen=True)
class Trial:
    """All that is learned of a case without its golden."""

    case: Case
    plan: Plan
    inputs: dict[str, str]
    findings: tuple[Finding, ...] = ()
    outputs: tuple[Output, ...] | None = None
    repeat_outputs: tuple[Output, ...] | None = None
    log: str = ""
    timings: tuple[Timing, ...] = ()


def describe_device(backend: str) -> DeviceInfo:
    supervision.stage(f"the {backend} driver", 120)
    return device(backend).info


def describe_toolchain(language: str, backend: str, spec: ToolchainSpec | None) -> ToolchainInfo:
    supervision.stage(supervision.COMPILER, supervision.compile_limit(spec))
    return toolchain_for(language, backend, spec).info()


def describe_commands(
    kernel: Kernel, target: str, spec: ToolchainSpec | None, cache: UserCache
) -> tuple[tuple[str, ...], ...]:
    """For a compile that failed, and may have taken its worker with it."""
    backend, architecture = Target.parse(target)
    with suppress(CaseError, Unsupported), workspace(kernel) as space:
        return toolchain_for(kernel.language, backend, spec, cache).commands_for(space, architecture)
    return ()


def compile_kernel(kernel: Kernel, target: str, timeout: float, spec: ToolchainSpec | None = None) -> Build:
    """For a kernel whose files are all there."""
    outcome = attempt_compile(kernel, target, timeout, spec, UserCache()).outcome
    if not isinstance(outcome, Build):
        raise outcome
    return outcome


def attempt_compile(
    kernel: Kernel, target: str, timeout: float, spec: ToolchainSpec | None, cache: UserCache
) -> Attempt:
    supervision.stage(supervision.COMPILER, supervision.compile_limit(spec, timeout))
    backend, architecture = Target.parse(target)
    return toolchain_for(kernel.language, backend, spec, cache).attempt(kernel, architecture)


def answer_probes(
    probes: Blob, language: str, backend: str, spec: ToolchainSpec | None, cache: UserCache
) -> str:
    supervision.stage(supervision.COMPILER, supervision.compile_limit(spec))
    return toolchain_for(language, backend, spec, cache).answers(probes)


def resolve(case: Case, cwd: str | None = None) -> Case:
    """Turns all contents into bytes, and references into the values that they give when called in `cwd`."""
    supervision.stage("making the inputs", _PREPARE_SECONDS)
    case = replace(case, buffers=tuple(replace(b, contents=materialize(b)) for b in case.buffers))
    expectations: list[Expectation] = []
    returns = {rules.name: rules for rules in case.returns}
    for expectation in case.expectations:
        if isinstance(expectation, Reference):
            from goldendb.worker.reference import expected_values

            with room_for(case, on_host=True):  # it gets copies of the buffers
                supervision.stage(f"the reference {expectation.label}", _PREPARE_SECONDS)
                values, returned = expected_values(expectation, case, cwd)
            expectations += values
            returns |= {rules.name: rules for rules in returned}
        else:
            expectations.append(expectation)
    return replace(case, expectations=tuple(expectations), returns=tuple(returns.values()))


def bind_only(case: Case, build: Build | Recording, backend: str) -> Trial:
    """What can be recorded of a case that killed its worker."""
    bound = bind(resolve(case), build, backend)
    return Trial(bound.case, bound.plan, input_digests(bound.case))


def check_binding(case: Case, build: Build, backend: str) -> Trial:
    bound = bind(resolve(case), build, backend)
    return Trial(bound.case, bound.plan, {})


def check_build(case: Case, build: Build) -> Trial:
    """For a case that launches nothing, whose expectation is about what the compiler printed."""
    findings = check_expectations(case, {}, build.diagnostics)
    return Trial(case, Plan((), ()), {}, tuple(findings), outputs=(), log=build.diagnostics)


def execute(
    case: Case, build: Build | Recording, backend: str, timeout: float, launches: int, timed: bool = True
) -> Trial:
    return try_case(device(backend), build, bind(resolve(case), build, backend), timeout, launches, timed)


def execute_once(case: Case, build: Build, backend: str, timeout: float) -> tuple[Output, ...] | None:
    """For a search that only wants a kernel's outputs. Raises `KernelFault`."""
    on, bound = device(backend), bind(resolve(case), build, backend)
    try:
        with exclusive(on.uuid), closing(LoadedCase(on, build, bound, timeout)) as loaded:
            return launch_once(loaded)
    except KernelFault:
        supervision.retire()
        raise


def try_case(
    on: backends.Device,
    build: Build | Recording,
    bound: Bound,
    timeout: float,
    launches: int,
    timed: bool,
    then: Callable[[LoadedCase], None] | None = None,
) -> Trial:
    """Launches, checks and times a case. `then` gets it while it is still loaded, unless it failed a check."""
    bound = Bound(bound.case.with_tolerance(), bound.plan, bound.layouts)
    case, timings = bound.case, list[Timing]()
    try:
        with exclusive(on.uuid), closing(LoadedCase(on, build, bound, timeout)) as loaded:
            start = time.perf_counter()
            checked = launch_and_check(loaded, launches)
            case, seconds = loaded.case, (time.perf_counter() - start) / launches
            if not any(finding.verdict == "fail" for finding in checked.findings):
                timings = [measure(loaded, seconds), *measure_steps(loaded)] if timed else []
                if then:
                    then(loaded)
    except (KernelFault, CallFailed) as failure:
        if is_fault := isinstance(failure, KernelFault):
            supervision.retire()
        subject = case.launches[0].entry if case.kernel.is_function else "the kernel"
        lead = f"{subject} faulted:" if is_fault else subject
        finding = Finding("crash", "execution", f"{lead} {failure}")
        return Trial(case, bound.plan, input_digests(bound.case), (finding,), log=supervision.take_output())
    supervision.stage("checking the expectation", _PREPARE_SECONDS)
    unmet = check_expectations(case, {output.name: output for output in checked.outputs}, checked.log)
    findings = (*checked.findings, *unmet)
    if timings and (throttling := _throttling(on)):
        # Another method's name keeps the samples out of the usual series.
        timings = [replace(timing, method=f"{timing.method}, throttled") for timing in timings]
        findings += (
            Finding("warning", "execution", f"the device was throttled while it was timed ({throttling})"),
        )
    return Trial(
        case,
        bound.plan,
        input_digests(bound.case),
        findings,
        checked.outputs,
        checked.repeat_outputs,
        checked.log,
        tuple(timings),
    )


def prove(
    case: Case, recording: Recording, outputs: Sequence[Output], backend: str, timeout: float, timed: bool
) -> Trial:
    """Repeats and times a recording. Raises `NotRecorded` unless it gives the function's outputs."""
    case = as_recorded(replace(case, expectations=()), recording)
    if not any(buffer.is_output for buffer in case.buffers):
        raise NotRecorded("none of them is on the GPU")
    trial = execute(case, recording, backend, timeout, 2, timed)
    if trial.outputs is None:
        raise NotRecorded(trial.findings[0].message)
    if found := differences(trial.case, outputs, trial.outputs):
        raise NotRecorded(summarize(found[0], "function"))
    if failed := [finding for finding in trial.findings if finding.verdict == "fail"]:
        raise NotRecorded(failed[0].message)
    return Trial(replace(case, buffers=()), trial.plan, {}, trial.findings, timings=trial.timings)


def time_both(
    new: tuple[Case, Build | Recording],
    old: tuple[Case, Build | Recording],
    backend: str,
    seconds: float,
    threshold: float,
    timeout: float,
) -> tuple[Rematch, str | None]:
    """The rematch, and why the device was throttled, if it was."""
    first, second = (
        (build, bind(resolve(replace(case, expectations=())), build, backend)) for case, build in (new, old)
    )
    try:
        with exclusive(device(backend).uuid):
            return rematch(device(backend), first, second, seconds, threshold, timeout), _throttling(
                device(backend)
            )
    except KernelFault:
        supervision.retire()
        raise


def _throttling(on: backends.Device) -> str | None:
    return on.throttling() if isinstance(on, backends.Throttles) else None
