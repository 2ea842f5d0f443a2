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
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from goldendb.compilers.trace import preloading
from goldendb.model.errors import GoldenDBError, Outdated
from goldendb.worker import channel
from goldendb.worker.channel import Message
from goldendb.worker.supervision import IDLE_SECONDS, StageBoard

_WATCH_SECONDS = 0.1
_MAX_LOG_FILE = 64 << 20
_LAST_WORDS = 4000
_SOCKET_BYTES = 2 << 20


class WorkerLost(GoldenDBError):
    """The process died, or was killed for taking too long, during a stage that its task had announced."""

    def __init__(self, stage: str, cause: str, timed_out: bool, log: str) -> None:
        super().__init__(f"{stage} {cause}")
        self.stage, self.timed_out, self.log = stage, timed_out, log


class Worker:
    def __init__(self, environment: dict[str, str]) -> None:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):  # the system may grant less
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)  # so that writing starts over when it is emptied
        with theirs, tempfile.TemporaryFile() as board:
            board.truncate(StageBoard.SIZE)
            self._board = StageBoard(board.fileno())
            descriptors = theirs.fileno(), board.fileno()
            # Not multiprocessing, which would import the user's main script again.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "goldendb.worker", *map(str, (*descriptors, os.getpid()))],
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        self._connection = Connection(ours.detach())

    def send(self, call: Message, is_idle: bool = True) -> None:
        """A function and its arguments. If the process has died, `receive` says so."""
        if is_idle:
            self._board.write("the worker", IDLE_SECONDS)
        with contextlib.suppress(OSError):
            channel.send(self._connection, call)

    def receive(self) -> tuple[bool, Any, bool]:
        """Whether the oldest call succeeded, its value or error, and whether the process is fit for more."""
        try:
            while not self._connection.poll(_WATCH_SECONDS):
                self._watch()
            succeeded, value, reusable = channel.receive(self._connection)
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


T = TypeVar("T")

_AHEAD_BYTES = 64 << 10  # a task that fits the socket's buffer can be sent to a busy worker without waiting


@dataclass
class _Task:
    future: Future[Any]
    call: tuple[Callable[..., Any], tuple[Any, ...]]
    is_sent: bool = False
    _message: Message | None = None

    def message(self) -> Message:
        self._message = self._message or Message.of(self.call)
        return self._message


class Pool:
    """Each worker starts when it is first needed, and is watched by a thread of its own."""

    def __init__(self, size: int, environment: dict[str, str] | None = None, compiles: bool = False) -> None:
        self._compiles = compiles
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
            for _ in range(2):  # a new process loads a library that has been replaced
                try:
                    worker = worker or self._start_worker()
                    if not task.is_sent:
                        worker.send(task.message())
                    following = following or self._send_ahead(worker)
                    succeeded, value, reusable = worker.receive()
                except Exception as error:
                    succeeded, value, reusable = False, error, False
                if worker and not reusable:
                    self._workers.discard(worker)
                    worker.stop()
                    worker, task.is_sent = None, False
                    if following:
                        following.is_sent = False
                if not isinstance(value, Outdated):
                    break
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
            if task.message().size <= _AHEAD_BYTES:
                worker.send(task.message(), is_idle=False)
                task.is_sent = True
        return task

    def _start_worker(self) -> Worker:
        environment = preloading(self._environment) if self._compiles else self._environment
        with self._lock:
            if self._closed:
                raise GoldenDBError("the batch has ended")
            self._workers.add(worker := Worker(environment))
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
