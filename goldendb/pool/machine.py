"""This machine's workers and devices."""

import atexit
import os
import re
import shlex
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from goldendb.model.build import ToolchainInfo, ToolchainSpec
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, GoldenDBError
from goldendb.model.kernel import SEARCH_VARIABLES
from goldendb.pool.gpus import GpuPool, visible_gpus
from goldendb.pool.processes import Pool
from goldendb.project import Project
from goldendb.worker import supervision, tasks

T = TypeVar("T")
ToolchainKey = tuple[str, str, ToolchainSpec | None]  # with a language and a backend

_FOLDER_OPTIONS = "-I|-L|-B|-isystem|-iquote|-idirafter|--sysroot=?"
_PATH_OPTION = re.compile(rf"({_FOLDER_OPTIONS}|-include|-imacros|@)(.*)")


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


def _compilers_environment() -> dict[str, str]:
    """This process's, with paths that mean the same in a compiler's scratch folder."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    for name in environment.keys() & SEARCH_VARIABLES:
        folders = environment[name].split(os.pathsep)
        environment[name] = os.pathsep.join(folder and str(Path(folder).absolute()) for folder in folders)
    with suppress(KeyError, ValueError):
        environment["CXX"] = shlex.join(_from_here(shlex.split(environment["CXX"])))
    return environment


def _from_here(command: Sequence[str]) -> Iterator[str]:
    """A compiler's command, with absolute paths for its programs, folders and files."""
    words = iter(command)
    for word in words:
        if not (match := _PATH_OPTION.fullmatch(word)):
            yield str(Path(word).absolute()) if re.match(r"[\w.][\w.-]*/", word) else word
            continue
        option, path = match[1], match[2] or next(words, "")
        # A header that is not here is sought in the include folders.
        if re.fullmatch(_FOLDER_OPTIONS, option) or Path(path).is_file():
            path = os.path.join(Path.cwd(), path)  # noqa: PTH118 (the last slash matters to -B)
        yield from [option + path] if match[2] else [option, path]


class Machine:
    """Compilers and the cpu backend share a pool. A GPU has one worker, so that nothing disturbs its timings."""

    def __init__(self, jobs: int | None = None) -> None:
        if supervision.state.board:  # or each worker would start another, for ever
            raise CaseError(
                'it runs goldendb when it is imported. Put that under `if __name__ == "__main__":`'
            )
        self.jobs = jobs or (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        )
        self._environment = _compilers_environment()
        self.host: Workers = Pool(self.jobs, self._environment, compiles=True)
        self._pools: dict[str, Workers] = {"cpu": self.host}
        self._function_pools: dict[tuple[str, str], Workers] = {}
        self._devices: dict[str, Future[DeviceInfo]] = {}
        self._toolchains: dict[ToolchainKey, Future[ToolchainInfo]] = {}
        self._folders = ExitStack()

    @cached_property
    def scratch(self) -> Path:
        """A folder that lasts as long as the workers."""
        folder = tempfile.TemporaryDirectory(prefix="goldendb-", ignore_cleanup_errors=True)
        return Path(self._folders.enter_context(folder)).resolve()

    def pool(self, backend: str) -> Workers:
        if backend not in self._pools:
            self._pools[backend] = self._device_pool(backend)
        return self._pools[backend]

    def function_pool(self, backend: str, kind: str) -> Workers:
        """Users' functions stay out of the workers that time, and each kind away from the libraries and state of another."""
        if (key := (backend, kind)) not in self._function_pools:
            # glibc does not poison the small blocks that come from its cache.
            tunables = f"{os.environ.get('GLIBC_TUNABLES', '')}:glibc.malloc.tcache_count=0".lstrip(":")
            on_host = {"CUDA_VISIBLE_DEVICES": "", "GLIBC_TUNABLES": tunables}
            self._function_pools[key] = self._device_pool(backend, on_host if backend == "cpu" else None)
        return self._function_pools[key]

    def _device_pool(self, backend: str, environment: dict[str, str] | None = None) -> Workers:
        gpus = visible_gpus() if backend == "cuda" else []
        return GpuPool(gpus, tasks.describe_device, backend) if len(gpus) > 1 else Pool(1, environment)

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

    def toolchain(
        self, language: str, backend: str, spec: ToolchainSpec | None = None
    ) -> Future[ToolchainInfo]:
        if (key := (language, backend, spec)) not in self._toolchains:
            self._toolchains[key] = self.host.submit(tasks.describe_toolchain, *key)
        return self._toolchains[key]

    def refresh(self) -> None:
        """Before another batch, by which time the compilers or the environment may have changed."""
        self._toolchains.clear()
        if (environment := _compilers_environment()) != self._environment:
            for pools in (self._pools, self._function_pools):
                while pools:
                    pools.popitem()[1].close()
            self._environment = environment
            self.host = self._pools["cpu"] = Pool(self.jobs, environment, compiles=True)
            self._devices.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in (*self._pools.values(), *self._function_pools.values()):
            pool.close()
        self._folders.close()


_machines: dict[int, Machine] = {}  # by process, since a forked child cannot use its parent's
_lock = threading.RLock()


@contextmanager
def warm_machine(jobs: int | None = None) -> Iterator[Machine]:
    with _lock:
        if os.getpid() not in _machines:
            _machines[os.getpid()] = Machine(jobs)
        try:
            _machines[os.getpid()].refresh()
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
