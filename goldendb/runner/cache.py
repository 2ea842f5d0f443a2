"""The compile cache, which is the database's table of builds."""

from concurrent.futures import Future
from typing import NamedTuple

from goldendb.formats.sources import SourceTree
from goldendb.model.blob import fingerprint
from goldendb.model.build import Build, ToolchainSpec
from goldendb.model.errors import Damaged
from goldendb.model.kernel import Kernel
from goldendb.model.outcome import Timing
from goldendb.model.targets import Target
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps, result_of
from goldendb.store import Store
from goldendb.store.runs import find_build
from goldendb.worker import tasks

_REMEMBERED = 256  # builds; older ones are in the database by then


class Built(NamedTuple):
    kernel: Kernel  # with every file of the project that the compiler read
    key: str
    build: Build
    timings: tuple[Timing, ...] = ()  # of the compile, for the one caller that caused it


class Builder:
    def __init__(self, machine: Machine, store: Store, rebuild: bool = False) -> None:
        self._machine, self._store, self._rebuild = machine, store, rebuild
        self._recent: dict[str, Future[Build]] = {}

    def build(
        self,
        kernel: Kernel,
        target: str,
        timeout: float,
        tree: SourceTree | None = None,
        spec: ToolchainSpec | None = None,
    ) -> Steps[Built]:
        """Without a `tree`, the kernel is a stored one, whose files are all that there is."""
        toolchain = yield from result_of(
            self._machine.toolchain(kernel.language, Target.parse(target).backend)
        )
        key = fingerprint([kernel.hash, kernel.symbols, kernel.outside_headers, target, toolchain])
        if key in self._recent:
            return Built(kernel, key, (yield from result_of(self._recent[key])))
        try:
            if stored := not self._rebuild and find_build(self._store, key):
                return Built(kernel, key, stored)
        except Damaged:
            pass  # it is built again, and the store mends its copy
        future = self._recent[key] = self._machine.host.submit(tasks.compile_kernel, kernel, target, timeout)
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]
        build = yield from result_of(future)
        return Built(kernel, key, build, compile_timings([build.seconds], "in-run"))


def compile_timings(samples: list[dict[str, float]], method: str) -> tuple[Timing, ...]:
    """The whole, and each stage where there are several."""
    stages = list(samples[0]) if len(samples[0]) > 1 else []
    return (
        Timing("compile", method, tuple(sum(sample.values()) for sample in samples)),
        *(Timing(f"compile.{stage}", method, tuple(sample[stage] for sample in samples)) for stage in stages),
    )
