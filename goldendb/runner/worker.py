"""One worker process, as its parent sees it."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection
from typing import Any

from goldendb.model.errors import GoldenDBError
from goldendb.runner.supervision import IDLE_SECONDS, StageBoard

_WATCH_SECONDS = 0.1
_MAX_LOG_FILE = 64 << 20
_LAST_WORDS = 4000


class WorkerLost(GoldenDBError):
    """The process died, or was killed for taking too long, during a stage that its task had announced."""

    def __init__(self, stage: str, cause: str, timed_out: bool, log: str) -> None:
        super().__init__(f"{stage} {cause}")
        self.stage, self.timed_out, self.log = stage, timed_out, log


class Worker:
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

    def send(self, call: bytes, is_idle: bool = True) -> None:
        """A pickled function and its arguments. If the process has died, `receive` says so."""
        if is_idle:
            self._board.write("the worker", IDLE_SECONDS)
        with contextlib.suppress(OSError):
            self._connection.send_bytes(call)

    def receive(self) -> tuple[bool, Any, bool]:
        """Whether the oldest call succeeded, its value or error, and whether the process is fit for more."""
        try:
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
