"""Measures how far a machine's speed verdicts can be trusted."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from goldendb.model.errors import DeviceUnavailable
from goldendb.pool.machine import Machine, chosen_backends
from goldendb.project import find_project
from goldendb.worker import calibration, tasks
from goldendb.worker.calibration import Workload

_SLOWDOWNS_PAST_THRESHOLD = (1, 2, 4, 7, 12, 22, 47, 97)  # in percent


class Calibration:
    def __init__(self, machine: Machine, backend: str, threshold: float) -> None:
        device = machine.device(backend)
        if isinstance(device, str):
            raise DeviceUnavailable(f"no {backend} device: {device}")
        self.device, self.threshold = device, threshold
        self._pool = machine.pool(backend)
        kernel = calibration.chain_case(backend, 0).kernel
        self._build = machine.host.submit(tasks.compile_kernel, kernel, device.target, 0).result()

    def workload(self, seconds: float) -> Workload:
        return self._pool.submit(calibration.fit_workload, self._build, self.device.backend, seconds).result()

    def verdict(self, workload: Workload, slowdown_percent: float) -> str:
        arguments = self._build, self.device.backend, workload, slowdown_percent / 100, self.threshold
        return self._pool.submit(calibration.trial, *arguments).result().verdict(self.threshold)

    def verdicts(self, workload: Workload, slowdown_percent: float, trials: int) -> Counter[str]:
        return Counter(self.verdict(workload, slowdown_percent) for _ in range(trials))

    def smallest_found(self, workload: Workload, trials: int) -> float | None:
        """The least extra work, in percent, that every trial calls `slower`."""
        slowdowns = (self.threshold + extra for extra in _SLOWDOWNS_PAST_THRESHOLD)
        return next(
            (s for s in slowdowns if all(self.verdict(workload, s) == "slower" for _ in range(trials))), None
        )


@contextmanager
def calibrating(backend: str | None) -> Iterator[Calibration]:
    """For the working directory's project, with its threshold and by default its backend."""
    project = find_project()
    with Machine(1) as machine:
        yield Calibration(
            machine, backend or chosen_backends((), project)[0], project.settings.slowdown_percent
        )
