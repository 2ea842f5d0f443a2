"""A Dask cluster in place of this machine's workers. It shares no files with us."""

import asyncio
import logging
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import goldendb
from goldendb.model.build import ToolchainInfo
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, GoldenDBError, UsageError
from goldendb.model.expectations import Reference
from goldendb.model.extras import install_command
from goldendb.pool.machine import Machine, ToolchainKey, Workers
from goldendb.pool.processes import WorkerLost

T = TypeVar("T")

CONNECT_SECONDS = 30.0
WITHOUT_WORKERS_SECONDS = 120.0


class ClusterLost(Exception):
    """Ends the batch. Not a `GoldenDBError`, which a job would take for its own case's fault."""


@dataclass(frozen=True)
class _Expected:
    """What the batch's runs and builds are recorded under, and so what each worker must have."""

    version: str
    devices: dict[str, DeviceInfo]
    toolchains: dict[ToolchainKey, ToolchainInfo]


class Cluster(Machine):
    def __init__(self, address: str, jobs: int | None = None) -> None:
        """`jobs` counts the local workers, which run the project's Python references."""
        self._client = _connect(address)
        super().__init__(jobs)
        self._local = self.host
        self.host = _Remote(self, "cpu")
        self.jobs = max(self.jobs, sum(self._client.nthreads().values()))
        self._address = address
        self._pending: dict[Any, Future[Any]] = {}  # by Dask's future
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def pool(self, backend: str) -> Workers:
        return _Remote(self, backend)

    def function_pool(self, backend: str, kind: str) -> Workers:
        return _Remote(self, backend, kind)

    def send(
        self, pool: tuple[str, str | None], function: Callable[..., T], arguments: tuple[Any, ...]
    ) -> Future[T]:
        if any(map(_has_reference, arguments)):  # it may import or read anything in the project
            return self._local.submit(function, *arguments)
        expected = _Expected(goldendb.__version__, _known(self._devices), _known(self._toolchains))
        task = pickle.dumps((pool, expected, function, arguments))
        future: Future[T] = Future()
        try:
            remote = self._client.submit(_serve, task, pure=False)
        except Exception as error:
            raise self._lost(error) from None
        self._pending[remote] = future
        remote.add_done_callback(self._deliver)
        return future

    def _deliver(self, remote: Any) -> None:
        from distributed import KilledWorker

        try:
            succeeded, value = pickle.loads(remote.result())
            if not succeeded and isinstance(value, tuple):
                value = WorkerLost(*value)
        except KilledWorker:
            succeeded, value = False, CaseError("each of the cluster's workers that took this case died")
        except (Exception, asyncio.CancelledError) as error:
            succeeded, value = False, self._lost(error)
        if future := self._pending.pop(remote, None):
            (future.set_result if succeeded else future.set_exception)(value)

    def _lost(self, cause: object) -> ClusterLost:
        return ClusterLost(f"the cluster at {self._address} cannot continue: {cause}")

    def _watch(self) -> None:
        """Dask would wait for ever for a worker."""
        seen = time.monotonic()
        while not self._closed.wait(min(5, WITHOUT_WORKERS_SECONDS)):
            try:
                threads = sum(self._client.nthreads().values())
            except Exception:
                threads = 0
            if threads:
                seen = time.monotonic()
            elif time.monotonic() - seen > WITHOUT_WORKERS_SECONDS:
                for remote in list(self._pending):
                    if future := self._pending.pop(remote, None):
                        future.set_exception(
                            self._lost(f"it has had no worker for {WITHOUT_WORKERS_SECONDS:g} s")
                        )

    def __exit__(self, kind: object = None, error: object = None, *_: object) -> None:
        self._closed.set()
        self._client.close()
        super().__exit__()
        if isinstance(error, ClusterLost):
            raise UsageError(str(error)) from None


@dataclass(frozen=True)
class _Remote:
    cluster: Cluster
    backend: str
    kind: str | None = None  # of the functions that it calls

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        return self.cluster.send((self.backend, self.kind), function, arguments)

    def close(self) -> None:
        """The cluster is not ours to stop."""


def _connect(address: str) -> Any:
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise UsageError(f"--scheduler needs Dask. Install it with: {install_command('cluster')}") from None
    # Buffers travel inside tasks on purpose, and a failure is reported once, by us.
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        client.wait_for_workers(1, timeout=WITHOUT_WORKERS_SECONDS)
    except TimeoutError:
        client.close()
        raise UsageError(
            f"the scheduler at {address} has no worker. Start one: dask worker {address}"
        ) from None
    return client


def _has_reference(argument: object) -> bool:
    return isinstance(argument, Case) and any(isinstance(e, Reference) for e in argument.expectations)


def _known(futures: dict[Any, Future[T]]) -> dict[Any, T]:
    return {key: f.result() for key, f in list(futures.items()) if f.done() and not f.exception()}


_machine_lock = threading.Lock()


@cache
def _worker_machine() -> Machine:
    from distributed import get_worker

    return Machine(get_worker().state.nthreads)


def _serve(task: bytes) -> bytes:
    """Runs in a Dask worker, which hands the task to a process that may crash or be killed."""
    (backend, kind), expected, function, arguments = pickle.loads(task)
    try:
        with _machine_lock:
            machine = _worker_machine()
            _check_likeness(machine, expected)
            pool = machine.function_pool(backend, kind) if kind else machine.pool(backend)
        return pickle.dumps((True, pool.submit(function, *arguments).result()))
    except WorkerLost as lost:
        cause = str(lost).removeprefix(f"{lost.stage} ")
        return pickle.dumps((False, (lost.stage, cause, lost.timed_out, lost.log)))
    except GoldenDBError as error:
        return pickle.dumps((False, error))


def _check_likeness(machine: Machine, expected: _Expected) -> None:
    def spelled(device: DeviceInfo | str) -> str:
        return device if isinstance(device, str) else f"{device.name} ({device.target}, {device.driver})"

    def toolchain(key: ToolchainKey) -> str:
        found = machine.toolchain(*key)
        return str(found.exception() or found.result())

    if any(toolchain(key) != str(info) for key, info in expected.toolchains.items()):
        machine.refresh()  # it may remember them from an earlier batch
    pairs = [(f"goldendb {goldendb.__version__}", f"goldendb {expected.version}")]
    pairs += [(spelled(machine.device(backend)), spelled(d)) for backend, d in expected.devices.items()]
    pairs += [(toolchain(key), str(info)) for key, info in expected.toolchains.items()]
    for here, wanted in pairs:
        if here != wanted:
            raise CaseError(
                f"the cluster's workers differ: the batch began with {wanted}, but one has {here}. "
                "Give each kind of machine a scheduler of its own"
            )
