"""Disposable worker processes, so that a fault or a hang costs one task."""

import contextlib
import os
import pickle
import queue
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from goldendb.model.errors import GoldenDBError
from goldendb.runner.worker import Worker

T = TypeVar("T")

_AHEAD_BYTES = 64 << 10  # a task that fits the socket's buffer can be sent to a busy worker without waiting


@dataclass
class _Task:
    future: Future[Any]
    call: tuple[Callable[..., Any], tuple[Any, ...]]
    is_sent: bool = False
    _pickled: bytes = b""

    def pickled(self) -> bytes:
        self._pickled = self._pickled or pickle.dumps(self.call, pickle.HIGHEST_PROTOCOL)
        return self._pickled


class Pool:
    """Each worker starts when it is first needed, and is watched by a thread of its own."""

    def __init__(self, size: int, environment: dict[str, str] | None = None) -> None:
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._scratch = tempfile.TemporaryDirectory(prefix="goldendb-", ignore_cleanup_errors=True)
        self._environment = {
            "OPENBLAS_NUM_THREADS": "1",  # the workers are the parallelism
            **os.environ,
            **(environment or {}),
            "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),  # noqa: PTH100
            "TMPDIR": self._scratch.name,  # a killed worker cannot clean up after itself
        }
        self._size = size
        self._threads: list[threading.Thread] = []
        self._workers: set[Worker] = set()
        self._unfinished = 0
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._unfinished += 1
            if len(self._threads) < min(self._unfinished, self._size):
                self._threads.append(threading.Thread(target=self._supervise, daemon=True))
                self._threads[-1].start()
        self._tasks.put(_Task(future, (function, arguments)))
        return future

    def _supervise(self) -> None:
        worker, following = None, None
        while not self._closed and (task := following or self._tasks.get()):
            following = None
            try:
                worker = worker or self._start_worker()
                if not task.is_sent:
                    worker.send(task.pickled())
                following = self._send_ahead(worker)
                succeeded, value, reusable = worker.receive()
            except Exception as error:
                succeeded, value, reusable = False, error, False
            if worker and not reusable:
                self._workers.discard(worker)
                worker.stop()
                worker = None
                if following:
                    following.is_sent = False
            with self._lock:
                self._unfinished -= 1
            (task.future.set_result if succeeded else task.future.set_exception)(value)
            del task, value
        if worker:
            worker.stop()

    def _send_ahead(self, worker: Worker) -> _Task | None:
        """A lone worker, such as a GPU's, gets its next task early, so that it never waits for us."""
        if self._size > 1 or self._tasks.empty() or not (task := self._tasks.get()):
            return None
        with contextlib.suppress(Exception):  # it is raised again when the task's turn comes
            if len(task.pickled()) <= _AHEAD_BYTES:
                worker.send(task.pickled(), is_idle=False)
                task.is_sent = True
        return task

    def _start_worker(self) -> Worker:
        with self._lock:
            if self._closed:
                raise GoldenDBError("the batch has ended")
            self._workers.add(worker := Worker(self._environment))
        return worker

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in list(self._workers):
            worker.kill()
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            thread.join()
        self._scratch.cleanup()
