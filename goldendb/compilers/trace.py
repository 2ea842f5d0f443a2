"""Watches what a compiler reads and looks for.

No compiler reports the places where it found nothing, and NVRTC reports nothing at all. So trace.c is preloaded:
into each program that is run, and into the workers, for the compilers that are libraries.
"""

import ctypes
import os
import platform
import re
import shlex
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from goldendb.compilers.probes import (
    INERT_VARIABLES,
    Answers,
    answers_to,
    digest_of,
    private_folder,
    writable_cache,
)

Argument = str | Path

_SOURCE = Path(__file__).with_name("trace.c")
_LIBRARY_NAME = "goldendb-trace"
_NOT_PRELOADED = re.compile(rf"ERROR: ld\.so: object '\S*{_LIBRARY_NAME}.*\n")
_TICK_NS = 20 * 10**6  # twice the longest tick of the kernel's clock
_NOT_FILES = re.compile(r"/(proc|sys|dev(?!/shm/))(/|$)")
_building = threading.Lock()
_failed: set[tuple[Path, str | None]] = set()


def tracer() -> Path | None:
    """The library, which is built when it is first wanted. None where there is no C compiler."""
    folder = writable_cache("trace")
    if re.search(r"[\s:]", str(folder)):  # LD_PRELOAD has no way to quote
        folder = private_folder()
    library = folder / _library_name()
    with _building:
        if not library.exists() and (attempt := (library, os.environ.get("PATH"))) not in _failed:
            _build_tracer(library)
            _failed.update([] if library.exists() else [attempt])
    return library if library.exists() else None


@cache
def _library_name() -> str:
    """Machines of several kinds may share a home."""
    digest = digest_of([_SOURCE.read_text(), platform.machine(), *platform.libc_ver()])
    return f"{_LIBRARY_NAME}-{digest[:16]}.so"


def _build_tracer(library: Path) -> None:
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        made = Path(scratch, "trace.so")
        for compiler in ("cc", "gcc", "clang", os.environ.get("CXX") or "c++"):
            with suppress(OSError, ValueError, subprocess.SubprocessError):
                flags = ["-O1", "-w", "-shared", "-fPIC", "-x", "c", str(_SOURCE), "-o", str(made), "-ldl"]
                subprocess.run([*shlex.split(compiler), *flags], capture_output=True, check=True, timeout=60)
                # A Python with a C library of its own might not start with it.
                trial = {**os.environ, "LD_PRELOAD": str(made)}
                subprocess.run(
                    [sys.executable, "-Sc", ""], env=trial, capture_output=True, check=True, timeout=60
                )
                made.replace(library)
                return


def preloading(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment of a process that can be traced."""
    libraries = filter(None, [environment.get("LD_PRELOAD"), tracer()])  # a sanitizer must come first
    return {**environment, "LD_PRELOAD": " ".join(map(str, libraries))}


def stop_preloading() -> None:
    """Keeps the library, which this process has loaded by now, from the programs that it starts."""
    others = [name for name in os.environ.pop("LD_PRELOAD", "").split() if _LIBRARY_NAME not in name]
    if others:
        os.environ["LD_PRELOAD"] = " ".join(others)


@cache
def _switch() -> Any:
    return getattr(ctypes.CDLL(None), "goldendb_trace", None)


def why_untraced(is_library: bool) -> str:
    """Why a compiler that is a library, or else a program, left no trace."""
    if not tracer():
        return "no C compiler could build the library that watches what it reads"
    if not is_library:
        return "what it reads cannot be watched, as with a static program, a daemon or a noexec cache folder"
    return (
        ""
        if _switch()
        else "the library that watches what it reads could not be loaded from the cache folder"
    )


class Record(NamedTuple):
    kind: str  # as in trace.c
    mode: int  # 0 where nothing was found
    inode: int
    changed_ns: int
    name: str


class Trace:
    """One compile's log. The files in `scratch` are its own, and no part of the machine."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._log = scratch, scratch / "trace"
        self._log.write_bytes(b"")
        self._own = [f"{scratch}/"]
        self._relied_on: list[tuple[Answers, Callable[[], bool]]] = []
        self._started_ns = time.time_ns()
        self.records: list[Record] = []
        self.is_whole = True  # nothing was read unseen
        self.is_steady = True  # nothing changed while it was in use; `answers` finds that out

    def run(
        self,
        command: Sequence[Argument],
        cwd: Path,
        variables: Mapping[str, str],
        witness: str | None = None,
        preload: bool = True,
        timeout: float | None = None,
        output: int = subprocess.PIPE,
        errors: int = subprocess.STDOUT,
    ) -> subprocess.CompletedProcess[str]:
        """Messages are in English, and by default in `stdout`. A run that succeeds must be seen to read `witness`."""
        # ccache would answer without looking where a new header may be.
        ours = {"LC_ALL": "C", "LANGUAGE": "", "TMPDIR": str(self._scratch), "CCACHE_DISABLE": "1"}
        environment = {**os.environ, **variables, **ours, "GOLDENDB_TRACE": str(self._log)}
        done = subprocess.run(
            command,
            cwd=cwd,
            env=preloading(environment) if preload else environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
        done.stdout, done.stderr = (_NOT_PRELOADED.sub("", text or "") for text in (done.stdout, done.stderr))
        self.is_whole &= preload
        self._take_records(None if done.returncode else witness, variables)
        return done

    @contextmanager
    def watching(self, cwd: Path, witness: str | None = None) -> Iterator[None]:
        """Around the calls of a compiler that is a library."""
        switch = _switch() or (lambda _: None)
        self.is_whole &= bool(_switch())
        previous = os.open(".", os.O_PATH)  # which works even if that folder has been deleted
        os.chdir(cwd)
        switch(bytes(self._log))
        try:
            yield
        except BaseException:
            witness = None
            raise
        finally:
            switch(b"")
            os.fchdir(previous)
            os.close(previous)
            self._take_records(witness)

    def _take_records(self, witness: str | None, own_variables: Container[str] = ()) -> None:
        try:
            text = os.fsdecode(self._log.read_bytes())
        except OSError:
            text, self.is_whole = "", False
        self._log.write_bytes(b"")
        fields = (line.split(" ", 4) for line in dict.fromkeys(text.split("\0")) if line)
        new = [Record(kind, int(mode), int(inode), int(ns), name) for kind, mode, inode, ns, name in fields]
        self.is_whole &= not witness or any(r.kind == "R" and r.name.endswith(witness) for r in new)
        self.records += (r for r in new if not (r.kind == "e" and r.name in own_variables))

    def has_file(self, path: Path) -> bool:
        """A question of our own that the build depends on."""
        try:
            status = path.stat()
            self.records.append(Record("S", status.st_mode, status.st_ino, status.st_ctime_ns, str(path)))
        except OSError:
            self.records.append(Record("S", 0, 0, 0, str(path)))
        return stat.S_ISREG(self.records[-1].mode)

    def rely_on(self, answers: Answers, folder: Path, is_intact: Callable[[], bool] = lambda: True) -> None:
        """The compile uses the files in `folder`, which were made from what gave these answers."""
        self._relied_on.append((answers, is_intact))
        self._own.append(f"{folder}/")

    def programs(self) -> set[str]:
        """The programs that ran, and their libraries."""
        return {r.name for r in self._of_machine(self.records) if r.kind in "XO" and stat.S_ISREG(r.mode)}

    def answers(self, since: int | None = None) -> Answers:
        """All that the compile depends on outside its scratch folder, or what the records `since` add."""
        records = self._of_machine(self.records[since:])
        answers = answers_to({probe for record in records for probe in _probes(record)})
        self.is_steady &= all(self._is_as_seen(record) for record in records if record.kind.isupper())
        for earlier, is_intact in self._relied_on if since is None else ():
            answers = earlier | answers
            self.is_steady &= is_intact() and earlier.items() <= answers.items()
        return answers

    def _of_machine(self, records: Sequence[Record]) -> list[Record]:
        # What it wrote is no input, unless it was read too and is still there.
        read = {r.name for r in records if r.kind == "R"}
        written = {r.name for r in records if r.kind == "W"}
        outputs = {name for name in written if name not in read or not os.path.exists(name)}
        own = tuple(self._own)
        return [
            record
            for record in records
            if not (f"{record.name}/".startswith(own) or own[0].startswith(f"{record.name}/"))
            and record.name not in outputs
            and not _NOT_FILES.match(record.name)
            and _LIBRARY_NAME not in record.name
        ]

    def _is_as_seen(self, record: Record) -> bool:
        try:
            status = os.stat(record.name)
        except OSError:
            return not record.mode
        if not stat.S_ISREG(status.st_mode):
            return status.st_mode == record.mode
        # A write in the tick in which it was read would not show.
        tick = _TICK_NS if status.st_ctime_ns % 10**9 else 2 * 10**9
        is_fresh = self._started_ns - tick < status.st_ctime_ns < time.time_ns() + tick
        return (status.st_ino, status.st_ctime_ns) == (record.inode, record.changed_ns) and not is_fresh


def _probes(record: Record) -> Iterator[str]:
    kind, name = record.kind, record.name
    if kind == "e":
        yield from [] if INERT_VARIABLES.fullmatch(name) else [f"e{name}"]
        return
    yield {"x": "x", "R": "h", "D": "d"}.get(kind, "f") + name
    # Neither execvp's search nor the loader's can be seen.
    if kind in "XO":
        yield {"X": "x", "O": "l"}[kind] + os.path.basename(name)
    if kind in "XT":
        yield f"w{name}"
