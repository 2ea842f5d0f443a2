"""Keeps each chosen Slang in a process of its own.

Slang opens its GLSL module and glslang by name, and the loader answers with any library of that name that the
process has already. Two builds of one version would share them, and a crash of one would cost the other.
"""

import atexit
import ctypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from goldendb.compilers.slang.diagnostics import crash
from goldendb.compilers.slang.library import Slang
from goldendb.compilers.tools import Library
from goldendb.compilers.trace import Trace, preloading, stop_preloading
from goldendb.compilers.workspace import Workspace
from goldendb.model.errors import CompilerCrash, Outdated, Unsupported

T = TypeVar("T")

_MOST_PROCESSES = 4  # of one worker; each takes some 200 MB
_LAST_WORDS = 4000
_SET_PARENT_DEATH_SIGNAL = 1

_running: dict[Path, "SlangProcess"] = {}  # the one that was used last comes last


class SlangProcess(Library):
    """Stands for a `Slang` in a child, which ends when its connection does."""

    def __init__(self, path: Path) -> None:
        self._neighbours = _neighbours(path)
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-Pc", f"import {__name__} as own; own.serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=preloading(os.environ),
            )
        self._connection = Connection(ours.detach())
        try:
            self.version, self.has_optimizer, self._preludes, files = self._ask(path)
        except (CompilerCrash, Unsupported) as error:
            self.stop()
            raise Unsupported(f"{path} does not work as Slang: {error}") from None
        self.files = [path, *files]
        super().__init__(self.files, "SLANG_")

    def prelude(self, target: str) -> str:
        return str(self._preludes[target])

    def run(self, job: Callable[..., T], space: Workspace, *arguments: Any) -> T:
        """As `Slang.run`."""
        outcome, records, is_whole = self._ask((job, replace(space, trace=None), arguments))  # type: ignore[arg-type]
        space.trace.records += records
        space.trace.is_whole &= is_whole
        if isinstance(outcome, CompilerCrash):  # what it has in memory may be spoiled
            self.stop()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    def _ask(self, question: object) -> Any:
        self._log.truncate(self._log.seek(0))
        try:
            self._connection.send(question)
            answer = self._connection.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            self._log.seek(0)
            words = self._log.read()[-_LAST_WORDS:].decode(errors="replace")
            raise crash(status, words) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def check(self) -> None:
        if self._process.poll() is not None or self._neighbours != _neighbours(self.files[0]):
            raise Outdated("its process has ended, or a library has been added")
        super().check()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._log.close()


def _neighbours(library: Path) -> set[Path]:
    return set(library.parent.glob("libslang*"))


@atexit.register
def _stop_all() -> None:
    while _running:
        _running.popitem()[1].stop()


def slang_process(library: Path) -> SlangProcess:
    """The one that is running, unless it has died or its files have changed."""
    if process := _running.pop(library, None):
        with suppress(Outdated):
            process.check()
            return _running.setdefault(library, process)
        process.stop()
    if len(_running) >= _MOST_PROCESSES:
        _running.pop(next(iter(_running))).stop()
    return _running.setdefault(library, SlangProcess(library))


def serve(descriptor: int) -> None:
    """The child's side. It is sent the library's path, and then jobs."""
    stop_preloading()
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)  # in case it hangs
    connection = Connection(descriptor)
    try:
        slang = Slang(connection.recv())
        connection.send((slang.version, slang.has_optimizer, slang.preludes, slang.loaded_files()))
    except (OSError, AttributeError, Unsupported) as error:
        connection.send(Unsupported(str(error)))
        return
    with suppress(EOFError):
        while True:
            job, space, arguments = connection.recv()
            trace = Trace(space.scratch)
            try:
                outcome = slang.run(job, replace(space, trace=trace), *arguments)
            except Exception as error:
                outcome = error
            connection.send((outcome, trace.records, trace.is_whole))
