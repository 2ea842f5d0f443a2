"""Benchmarks the Slang compiler alone, with no device and no cache."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from goldendb.model.blob import Blob, fingerprint
from goldendb.model.build import Build
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.outcome import Finding
from goldendb.model.run import Batch, Run, new_id, now
from goldendb.pool.machine import Machine
from goldendb.pool.processes import WorkerLost
from goldendb.pool.steps import Steps, result_of
from goldendb.runner.batch import record
from goldendb.runner.cache import compile_timings
from goldendb.runner.judge import concluded
from goldendb.store import Store
from goldendb.worker import tasks


def time_compiles(
    store: Store,
    machine: Machine,
    batch: Batch,
    cases: Sequence[Case | Unrunnable],
    device: DeviceInfo,
    repeat: int,
    announce: Callable[[Run], None],
) -> None:
    """Each case gets a run with timings and no outputs. `device` has Slang's target as its architecture."""

    def job(case: Case | Unrunnable) -> Steps[list[Run]]:
        run = Run(new_id(), batch.id, case.name, case.path, device, now(), "error")
        if isinstance(case, Unrunnable):
            return [concluded(run, Finding(case.verdict, "setup", case.reason))]
        run = replace(run, kernel_hash=case.kernel.hash)
        task = machine.host.submit(
            tasks.time_compiler, case.kernel, device.architecture, repeat, tasks.COMPILE_SECONDS
        )
        try:
            toolchain, samples = yield from result_of(task)
        except (Unsupported, CaseError, WorkerLost) as error:
            return [
                concluded(
                    run, Finding("skip" if isinstance(error, Unsupported) else "error", "setup", str(error))
                )
            ]
        # A build without a binary, so that a step in the history can be traced to its compiler.
        build, key = (
            Build(Blob(b""), toolchain, {}, "", samples[0]),
            fingerprint([run.kernel_hash, device.target, toolchain]),
        )
        bare = Case(case.path, case.variant, case.kernel, (), ())
        return [
            concluded(
                replace(
                    run,
                    case=bare,
                    build=build,
                    build_key=key,
                    timings=compile_timings(samples, "compiler-alone"),
                )
            )
        ]

    record(store, batch, map(job, cases), machine, announce)
