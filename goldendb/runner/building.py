"""Compiles and binds cases for a device that need not be here."""

import dataclasses
import math
import re
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from goldendb.compilers.spirv_tools import RELAXATIONS
from goldendb.goldens import Goldens
from goldendb.model.build import Build, Entry
from goldendb.model.case import Case, Launch, Unrunnable
from goldendb.model.device import DeviceInfo, cuda_features
from goldendb.model.errors import CaseError, Damaged, UsageError
from goldendb.model.expectations import Reference
from goldendb.model.kernel import Kernel
from goldendb.model.outcome import Finding
from goldendb.model.recording import Recording
from goldendb.model.run import Run
from goldendb.model.targets import Target
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps, result_of
from goldendb.runner.evaluation import Evaluator
from goldendb.store.writer import save_builds
from goldendb.worker import tasks

Outcome = Literal["built", "error", "xfail", "skip"]

# The shared memory of a block, from the CUDA Programming Guide's table of compute capabilities.
_SHARED_KIB = {
    "sm_70": 96,
    "sm_75": 64,
    "sm_80": 163,
    "sm_86": 99,
    "sm_87": 163,
    "sm_89": 99,
    "sm_90": 227,
    "sm_120": 99,
}
_RESERVED_BYTES = 1024  # of the system's shared memory, which the linker counts as the kernel's
_REGISTERS_OF_A_BLOCK = 65536  # the most on any GPU


@dataclass(frozen=True)
class Bound:
    """What became of a case on a target. It is no run, so it cannot be stored or approved."""

    name: str
    path: str
    target: str
    outcome: Outcome
    findings: tuple[Finding, ...]
    kernel_hash: str | None = None
    toolchain: str | None = None
    is_function: bool = False
    entries: dict[str, Entry] = field(default_factory=dict)
    golden_target: str | None = None  # of the golden that it is compared with, which may be another GPU's
    golden_entries: dict[str, Entry] = field(default_factory=dict)
    is_same_code: bool | None = None


def _outcome(run: Run) -> Outcome:
    if run.verdict in ("skip", "xfail"):
        return run.verdict
    return "error" if any(f.verdict in ("error", "crash", "fail") for f in run.findings) else "built"


class Binder(Evaluator):
    """Stops where a launch would begin. It stores builds, for the compile cache."""

    def bound(self, case: Case | Unrunnable, device: DeviceInfo, goldens: Goldens) -> Steps[Bound]:
        if isinstance(case, Case) and case.kernel.runs_in_place:
            case = Unrunnable(
                case.path, case.variant, "skip", "its function is not compiled, but only called"
            )
        elif isinstance(case, Case):
            case = replace(
                case, expectations=tuple(e for e in case.expectations if not isinstance(e, Reference))
            )
        run = yield from self.evaluate(case, device)
        if (build := run.build) and build.dependencies:
            save_builds(goldens.store, [run])
        findings = tuple(f for f in run.findings if f.verdict not in ("new", "xpass"))
        bound = Bound(run.name, run.path, device.target, _outcome(run), findings, run.kernel_hash)
        if not (build and run.case and run.plan):
            return bound
        bound = dataclasses.replace(
            bound, toolchain=build.toolchain, entries=build.entries, is_function=run.case.kernel.is_function
        )
        try:
            baseline = goldens.lookup(run).speed_on(device.backend)
            if not (baseline and (then := baseline.recorded_build())):
                return bound
            target = baseline.facts.target
        except Damaged as damage:
            warning = Finding("warning", "golden", f"its golden cannot be read: {damage}")
            return dataclasses.replace(bound, findings=(*findings, warning))
        is_same = None if bound.is_function else then.machine_code == build.machine_code
        return dataclasses.replace(
            bound, golden_target=target, golden_entries=then.entries, is_same_code=is_same
        )

    def _trial(
        self, case: Case, kernel: Kernel, build: Build, recording: Recording | None, device: DeviceInfo
    ) -> Steps[tuple[tasks.Trial, Kernel, Build]]:
        if not case.launches:
            return (yield from super()._trial(case, kernel, build, recording, device))
        trial = yield from result_of(
            self.machine.host.submit(tasks.check_binding, case, build, device.backend)
        )
        for launch in case.launches:
            entry = build.entries.get(launch.entry)
            if entry and entry.registers and (problem := _excess(launch, entry, build, device)):
                raise CaseError(f"{launch.entry} cannot be launched: {problem}")
        return trial, kernel, build


def _excess(launch: Launch, entry: Entry, build: Build, device: DeviceInfo) -> str | None:
    """What a GPU would refuse."""
    from goldendb.compilers.nvidia.cubin import launch_bounds

    threads = math.prod(launch.block or ())
    if (entry.registers or 0) * threads > _REGISTERS_OF_A_BLOCK:
        return (
            f"{threads} threads with {entry.registers} registers each exceed the limit of "
            f"{_REGISTERS_OF_A_BLOCK:,} registers per block. Use a smaller block, or __launch_bounds__"
        )
    if threads > (most := launch_bounds(bytes(build.binary.data), entry.symbol) or threads):
        return f"the block has {threads} threads, and its __launch_bounds__ allow {most}"
    needed = launch.shared_bytes + max((entry.shared_bytes or 0) - _RESERVED_BYTES, 0)
    if needed > (limit := _SHARED_KIB.get(device.architecture, max(_SHARED_KIB.values())) << 10):
        return f"a block needs at least {needed:,} bytes of shared memory, and {device.architecture} has {limit:,}"
    return None


def device_for(text: str, machine: Machine) -> DeviceInfo:
    """What is known of a target from its name alone."""
    backend, architecture = Target.parse(text)
    if backend == "cuda" and (match := re.fullmatch(r"sm_([1-9]\d{1,2})([af]?)", architecture)):
        if match[2]:
            raise UsageError(
                f"a GPU's target is cuda/sm_{match[1]}. A case asks for {architecture} with `arch`"
            )
        return DeviceInfo(backend, architecture, "no device", "", cuda_features(divmod(int(match[1]), 10)))
    if backend == "vulkan" and re.fullmatch(r"([0-9a-f]{4,}-[0-9a-f]{4,})?", architecture):
        return DeviceInfo(backend, architecture or "any", "no device", "", tuple(RELAXATIONS))
    if backend == "cpu" and isinstance(device := machine.device("cpu"), DeviceInfo):
        if architecture not in ("", device.architecture):
            raise UsageError(f"this machine builds only for {device.target}, and not for {text}")
        return device
    raise UsageError(f"{text!r} is not a target such as cuda/sm_90, cpu or vulkan")
