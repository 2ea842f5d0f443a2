"""Disposable worker processes, so that a fault or a hang costs one task."""

import contextlib
import fcntl
import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from goldendb.model.errors import GoldenDBError
from goldendb.runner.supervision import IDLE_SECONDS, StageBoard

T = TypeVar("T")

_WATCH_SECONDS = 0.1
_MAX_LOG_FILE = 64 << 20
_LAST_WORDS = 4000


class WorkerLost(GoldenDBError):
    """The process died, or was killed for taking too long, during a stage that its task had announced."""

    def __init__(self, stage: str, cause: str, timed_out: bool, log: str) -> None:
        super().__init__(f"{stage} {cause}")
        self.stage, self.timed_out, self.log = stage, timed_out, log


class Pool:
    """Each worker starts when it is first needed, and is watched by a thread of its own."""

    def __init__(self, size: int, environment: dict[str, str] | None = None) -> None:
        self._tasks: queue.SimpleQueue[tuple[Future[Any], Any] | None] = queue.SimpleQueue()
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
        self._workers: set[_Worker] = set()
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
        self._tasks.put((future, (function, arguments)))
        return future

    def _supervise(self) -> None:
        worker = None
        while (task := self._tasks.get()) and not self._closed:
            future, call = task
            try:
                worker = worker or self._start_worker()
                succeeded, value, reusable = worker.call(call)
            except Exception as error:
                succeeded, value, reusable = False, error, False
            if worker and not reusable:
                self._workers.discard(worker)
                worker.stop()
                worker = None
            with self._lock:
                self._unfinished -= 1
            (future.set_result if succeeded else future.set_exception)(value)
        if worker:
            worker.stop()

    def _start_worker(self) -> "_Worker":
        with self._lock:
            if self._closed:
                raise GoldenDBError("the batch has ended")
            self._workers.add(worker := _Worker(self._environment))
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


class _Worker:
    def __init__(self, environment: dict[str, str]) -> None:
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)  # so that writing starts over when it is emptied
        with theirs, tempfile.TemporaryFile() as board:
            board.truncate(StageBoard.SIZE)
            self._board = StageBoard(board.fileno())
            descriptors = theirs.fileno(), board.fileno()
            # Not multiprocessing, which would import the user's main script again.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "goldendb.runner.serve", *map(str, (*descriptors, os.getpid()))],
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        self._connection = Connection(ours.detach())

    def call(self, call: Any) -> tuple[bool, Any, bool]:
        """Whether it succeeded, its value or error, and whether the process is fit for more."""
        self._board.write("the worker", IDLE_SECONDS)
        try:
            self._connection.send(call)
            while not self._connection.poll(_WATCH_SECONDS):
                self._watch()
            succeeded, value, reusable = self._connection.recv()
        except (EOFError, OSError):
            raise WorkerLost(
                self._board.read()[0], self._cause_of_death(), False, self._last_words()
            ) from None
        return succeeded, value, reusable

    def _watch(self) -> None:
        stage, seconds, is_over = self._board.read()
        if is_over:
            raise WorkerLost(stage, f"did not finish in {seconds:g} s", True, self._last_words())
        if os.fstat(self._log.fileno()).st_size > _MAX_LOG_FILE:  # a kernel that prints without end
            self._log.truncate(_LAST_WORDS)

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        if status >= 0:
            return f"ended the process with status {status}"
        meanings = {
            signal.SIGSEGV.value: "accessed an illegal address (SIGSEGV)",
            signal.SIGFPE.value: "divided an integer by zero (SIGFPE)",
            signal.SIGKILL.value: "was killed (SIGKILL), perhaps for lack of memory",
        }
        return meanings.get(-status, f"died: {signal.strsignal(-status)}")

    def _last_words(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), _LAST_WORDS, max(0, size - _LAST_WORDS)).decode(errors="replace")

    def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def stop(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()
        self._log.close()
        self._board.close()
