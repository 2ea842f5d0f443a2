"""This machine's workers and devices."""

import atexit
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from goldendb.model.device import DeviceInfo
from goldendb.model.errors import GoldenDBError
from goldendb.pool.gpus import GpuPool, visible_gpus
from goldendb.pool.processes import Pool
from goldendb.project import Project
from goldendb.worker import tasks

T = TypeVar("T")


class Workers(Protocol):
    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]: ...

    def close(self) -> None: ...


def has_nvidia_gpu() -> bool:
    """Judged by the driver's files, since the parent process must not load a driver."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return any(Path("/dev").glob("nvidia[0-9]*")) or Path("/usr/lib/wsl/lib/libcuda.so.1").exists()


def chosen_backends(named: Sequence[str], project: Project) -> list[str]:
    return list(dict.fromkeys(named or project.settings.backends or ["cuda" if has_nvidia_gpu() else "cpu"]))


class Machine:
    """Compilers and the cpu backend share a pool. A GPU has one worker, so that nothing disturbs its timings."""

    def __init__(self, jobs: int | None = None) -> None:
        self.jobs = jobs or (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        )
        self.host: Workers = Pool(self.jobs)
        self._pools: dict[str, Workers] = {"cpu": self.host}
        self._devices: dict[str, Future[DeviceInfo]] = {}
        self._toolchains: dict[tuple[str, str], Future[str]] = {}

    def pool(self, backend: str) -> Workers:
        if backend not in self._pools:
            gpus = visible_gpus() if backend == "cuda" else []
            self._pools[backend] = GpuPool(gpus, tasks.describe_device, backend) if len(gpus) > 1 else Pool(1)
        return self._pools[backend]

    def start(self, backend: str) -> Future[DeviceInfo]:
        if backend not in self._devices:
            self._devices[backend] = self.pool(backend).submit(tasks.describe_device, backend)
        return self._devices[backend]

    def device(self, backend: str) -> DeviceInfo | str:
        """The backend's device, or why there is none."""
        try:
            return self.start(backend).result()
        except GoldenDBError as error:
            return str(error)

    def toolchain(self, language: str, backend: str) -> Future[str]:
        if (language, backend) not in self._toolchains:
            self._toolchains[language, backend] = self.host.submit(tasks.name_toolchain, language, backend)
        return self._toolchains[language, backend]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in self._pools.values():
            pool.close()


_machines: dict[int, Machine] = {}  # by process, since a forked child cannot use its parent's
_lock = threading.RLock()


@contextmanager
def warm_machine(jobs: int | None = None) -> Iterator[Machine]:
    with _lock:
        if os.getpid() not in _machines:
            _machines[os.getpid()] = Machine(jobs)
        try:
            yield _machines[os.getpid()]
        except GoldenDBError:
            raise
        except BaseException:  # after Ctrl-C, a kernel that hangs would still hold its worker
            _stop()
            raise


@atexit.register
def _stop() -> None:
    if machine := _machines.pop(os.getpid(), None):
        machine.__exit__()
