"""Runs a stored run again, from the database alone."""

import copy

from msgspec.structs import replace

from goldendb.binding.returns import as_recorded
from goldendb.goldens import Goldens
from goldendb.model.blob import fingerprint
from goldendb.model.build import Build, ToolchainSpec
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import DeviceUnavailable, UsageError
from goldendb.model.kernel import LIBRARY
from goldendb.model.recording import Recording
from goldendb.model.run import Run, short
from goldendb.model.targets import LANGUAGES
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps
from goldendb.runner.batch import record
from goldendb.runner.cache import Builder
from goldendb.runner.evaluation import Evaluator
from goldendb.runner.sanitizing import Sanitize
from goldendb.runner.tuning import checked_across
from goldendb.worker import tasks


def stored_case(run: Run) -> Case:
    """With all its bytes read, so that damage shows before anything is started."""
    if run.case is None:
        gone = next((f.message for f in run.findings if f.check == "database"), None)
        cause = gone or f"it got the verdict {run.verdict} while its file was being read"
        raise UsageError(f"{short(run.id)} ({run.name}) has no stored case: {cause}")
    if run.device.backend == "compile":
        raise UsageError(f"{short(run.id)} ({run.name}) only timed a compile. See: goldendb history")
    if not (run.case.launches or run.case.kernel.is_shader):  # a shader's test may check its compile alone
        raise UsageError(f"{short(run.id)} ({run.name}) was recorded by Python code. Run that test again")
    return copy.deepcopy(run.case)


def device_for(machine: Machine, original: Run, backend: str | None, rebuild: bool) -> DeviceInfo:
    device = machine.device(backend or original.device.backend)
    if isinstance(device, str):
        remedy = "" if backend else ". To build it for this machine: --backend cpu"
        raise DeviceUnavailable(f"no {backend or original.device.backend} device: {device}{remedy}")
    if _stored_build(original) and not (backend or rebuild) and device.target != original.device.target:
        raise UsageError(
            f"{short(original.id)} was built for {original.device.target}, and this device is {device.target}. "
            "Add --rebuild"
        )
    return device


def replay(
    goldens: Goldens,
    machine: Machine,
    original: Run,
    device: DeviceInfo,
    rebuild: bool,
    sanitize: Sanitize,
    toolchain: ToolchainSpec | None = None,
) -> Run:
    """The new run is stored in a batch of its own, which `status` and `approve --all` do not see."""
    project, store = goldens.project, goldens.store
    case, batch, timeout = stored_case(original), project.new_batch("replay"), project.settings.timeout
    key, build = original.build_key, None if rebuild else copy.deepcopy(_stored_build(original))
    recording = None if rebuild else copy.deepcopy(_whole_recording(original))
    if case.kernel.language == LIBRARY and not recording:
        raise UsageError(
            f"the `binary` of {short(original.id)} is not stored, so only a recording can repeat it"
        )
    if build is None and case.kernel.language in LANGUAGES:
        key, build = _fresh_build(machine, case, device.target, timeout, toolchain)
    evaluator = Evaluator(
        *(machine, Builder(machine, store), batch.id, timeout),
        baselines=goldens,
        sanitize=sanitize,
        toolchain=toolchain,
    )

    def job() -> Steps[list[Run]]:
        run = yield from evaluator.evaluate(case, device, build=build, recording=recording)
        runs = [replace(run, build_key=run.build_key or key)]
        return checked_across(runs, is_whole=False) if case.tuning else runs

    finished: list[Run] = []
    record(store, batch, iter([job()]), machine, finished.append, goldens.copy_into_history)
    return finished[0]


def _stored_build(run: Run) -> Build | None:
    return replace(run.build, failure="") if run.build and run.build.failure in ("", "invalid") else None


def _whole_recording(run: Run) -> Recording | None:
    """One that gives all the outputs. Otherwise the stored function is called."""
    recording, case = run.recording, run.case
    return (
        recording if recording and recording.steps and case and as_recorded(case, recording) == case else None
    )


def _fresh_build(
    machine: Machine, case: Case, target: str, timeout: float, spec: ToolchainSpec | None
) -> tuple[str, Build]:
    """Kept apart from the compile cache, whose keys vouch for headers outside the project as they were then."""
    build = machine.host.submit(tasks.compile_kernel, case.kernel, target, timeout, spec).result()
    return fingerprint(["replay", case.kernel.hash, target, build.toolchain, build.binary, spec]), replace(
        build, spec=spec
    )
