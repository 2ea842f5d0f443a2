"""Benchmarks the Slang compiler alone, with no device and no cache."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future

from msgspec.structs import replace

from goldendb.compilers import Attempt
from goldendb.formats.sources import Sources, SourceTree
from goldendb.model.blob import fingerprint
from goldendb.model.build import Build
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.outcome import Finding
from goldendb.model.run import Batch, Run, new_id, now
from goldendb.pool.machine import Machine
from goldendb.pool.processes import WorkerLost
from goldendb.pool.steps import Steps, result_of
from goldendb.runner.batch import record
from goldendb.runner.cache import compile_timings, compile_whole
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
    tree: SourceTree,
) -> None:
    """Each case gets a run with timings and no outputs. `device` has Slang's target as its architecture."""
    sources = Sources(tree)

    def start(kernel: Kernel) -> Future[Attempt]:
        return machine.host.submit(tasks.time_compiler, kernel, device.architecture)

    def job(case: Case | Unrunnable) -> Steps[list[Run]]:
        run = Run(new_id(), batch.id, case.name, case.path, device, now(), "error")
        if isinstance(case, Unrunnable):
            return [concluded(run, Finding(case.verdict, "setup", case.reason))]
        run = replace(run, kernel_hash=case.kernel.hash)
        try:
            kernel, _, _ = yield from compile_whole(case.kernel, sources, start)
            builds = []
            # They follow each other in the one worker, and the first only warms its caches.
            for task in [start(kernel) for _ in range(repeat + 1)]:
                if not isinstance(outcome := (yield from result_of(task)).outcome, Build):
                    raise outcome
                builds.append(outcome)
        except (Unsupported, CaseError, WorkerLost) as error:
            return [
                concluded(
                    run, Finding("skip" if isinstance(error, Unsupported) else "error", "setup", str(error))
                )
            ]
        # A build without a binary, so that a step in the history can be traced to its compiler.
        build, samples = builds[1], [build.seconds for build in builds[1:]]
        key = fingerprint([kernel.hash, device.target, build.toolchain])
        run, bare = replace(run, kernel_hash=kernel.hash), Case(case.path, case.variant, kernel, (), ())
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
