"""Launches cases under NVIDIA's compute-sanitizer, in processes that the tool starts: this module's own."""

import contextlib
import dataclasses
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from goldendb.binding import bind
from goldendb.binding.returns import as_recorded
from goldendb.compilers.nvidia import toolkit
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.errors import GoldenDBError, UsageError
from goldendb.model.outcome import Finding
from goldendb.model.plan import POISONS
from goldendb.model.recording import Recording
from goldendb.worker import supervision, tasks
from goldendb.worker.gpu_lock import exclusive
from goldendb.worker.loaded_case import LoadedCase
from goldendb.worker.sanitizer_log import PADDING, Spans, read_log, without_prefixes

# Not initcheck: every buffer is filled before a launch, and the poison in it does that tool's work.
# racecheck prints one report for each racing instruction, and a limit would let warnings crowd out errors.
_TOOLS = {
    "memcheck": ("--print-limit", "5", "--padding", str(PADDING)),
    "racecheck": ("--print-limit", "0"),
    "synccheck": ("--print-limit", "5"),
}
_OPTIONS = ("--show-backtrace", "device", "--report-api-errors", "no", "--max-connections", "100")
_BACKEND, _BANNER = "cuda", "COMPUTE-SANITIZER"
_SLOWDOWN = 20  # times the case's timeout
_START_SECONDS, _POLL_SECONDS = 120, 0.5
_SECONDS_AFTER_A_FAULT = 3  # the tool goes through every faulting thread, which can take minutes


@dataclass(frozen=True)
class ToolReport:
    tool: str
    findings: tuple[Finding, ...]
    log: str

    @property
    def has_failed(self) -> bool:
        return any(finding.verdict == "fail" for finding in self.findings)


def find_sanitizer() -> Path:
    if found := toolkit.program("compute-sanitizer"):
        return found
    raise UsageError(
        "compute-sanitizer is not installed. It comes with the CUDA toolkit: put it on PATH, or set CUDA_HOME"
    )


def with_line_info(case: Case) -> Case:
    """The case whose build lets findings name source lines. It is unchanged unless it is a kernel in CUDA C++."""
    kernel = case.kernel
    if kernel.language != "cuda" or kernel.is_function or {"-lineinfo", "-G"} & set(kernel.options):
        return case
    units = [replace(unit, options=(*unit.options, "-lineinfo")) for unit in kernel.units]
    return replace(case, kernel=kernel.with_units(units))


def check_on_gpu(case: Case, build: Build | Recording, timeout: float) -> tuple[Finding, ...]:
    """A worker's task, which takes the GPU's lock itself. Raises `GoldenDBError` if the case could not be checked."""
    return tuple(finding for report in sanitize(case, build, timeout) for finding in report.findings)


def sanitize(case: Case, build: Build | Recording, timeout: float) -> list[ToolReport]:
    """Stops at the first tool that finds a fault, since the later ones assume sound accesses."""
    case = tasks.resolve(replace(case, expectations=()))
    if isinstance(build, Recording):
        case = as_recorded(case, build)
    for process in [process for process in _processes.values() if not process.is_running]:
        process.close()
    for tool in _TOOLS.keys() - _processes.keys():  # they start side by side
        _processes[tool] = _ToolProcess(tool)
    reports, task = [], pickle.dumps((case, build))
    try:
        for tool in _TOOLS:
            reports.append(_processes[tool].check(case, task, _START_SECONDS + _SLOWDOWN * timeout))
            # A fault that is only a warning in the case's format would still stop the later tools.
            if reports[-1].has_failed or (reports[-1].findings and tool == "memcheck"):
                break
    except BaseException:
        for process in list(_processes.values()):
            process.close()
        raise
    return reports


class _ToolProcess:
    """One tool and the process under it. A start costs seconds, so it serves until it has something to report.

    The tool writes its reports before a launch's synchronization returns, so the log holds only the latest case's.
    """

    def __init__(self, tool: str) -> None:
        command = [str(find_sanitizer()), "--tool", tool, *_TOOLS[tool], *_OPTIONS]
        self._tool, self._uuid = tool, ""
        self._folder = folder = Path(tempfile.mkdtemp(prefix="goldendb-"))
        self._requests, self._replies = _new_pipe(folder / "requests"), _new_pipe(folder / "replies")
        command += ["--log-file", str(folder / "log").replace("%", "%%")]
        with (folder / "output").open("wb") as output:
            self._process = subprocess.Popen(
                [*command, sys.executable, "-P", "-m", __name__, str(folder)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path)},
                start_new_session=True,
            )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def check(self, case: Case, task: bytes, seconds: float) -> ToolReport:
        spans: Spans = {}
        failure, is_reusable = "", False

        def report() -> ToolReport:
            log = self._text("log")
            return ToolReport(self._tool, read_log(log, case, spans), without_prefixes(log))

        try:
            try:
                self._uuid = self._uuid or self._reply(_START_SECONDS)
                (self._folder / "task").write_bytes(task)
                with exclusive(self._uuid):
                    self._requests.send(None)
                    spans = self._reply(_START_SECONDS)
                    self._reply(seconds, lambda: report().has_failed)
            except GoldenDBError as error:
                failure = str(error)
            found = report()
            if _BANNER not in found.log:
                failure = failure or "it wrote no log"
            if failure and not (found.has_failed or (found.findings and case.rules.may_overrun)):
                raise GoldenDBError(f"compute-sanitizer's {self._tool} could not check the kernel: {failure}")
            is_reusable = found.log.split() == [_BANNER]
            return found
        finally:
            if not is_reusable:
                self.close()

    def _reply(self, seconds: float, has_failed: Callable[[], bool] = bool) -> Any:
        supervision.stage(f"compute-sanitizer's {self._tool}", seconds + _START_SECONDS)
        deadline = time.monotonic() + seconds
        while not self._replies.poll(_POLL_SECONDS):
            if not self.is_running and not self._replies.poll():
                raise GoldenDBError(f"it ended early.\n{self._text('output')[-2000:]}".strip())
            if has_failed():
                deadline = min(deadline, time.monotonic() + _SECONDS_AFTER_A_FAULT)
            if time.monotonic() > deadline:
                raise GoldenDBError(f"it did not finish in {seconds:g} s")
        if isinstance(reply := self._replies.recv(), GoldenDBError):
            raise reply
        return reply

    def _text(self, name: str) -> str:
        path = self._folder / name
        return path.read_text("utf-8", "replace") if path.exists() else ""

    def close(self) -> None:
        del _processes[self._tool]
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._requests.close()
        self._replies.close()
        shutil.rmtree(self._folder, ignore_errors=True)


_processes: dict[str, _ToolProcess] = {}


def _new_pipe(path: Path) -> "Connection[Any, Any]":
    """It has a name, since the tool stands between the two processes."""
    os.mkfifo(path)
    return Connection(os.open(path, os.O_RDWR))


def _serve(folder: Path) -> None:
    """Replies with the GPU's UUID, and then twice for each case. An error is its last reply."""
    requests = queue.SimpleQueue[None]()
    threading.Thread(target=_listen, args=(folder, requests)).start()
    replies = Connection(os.open(folder / "replies", os.O_RDWR))
    try:
        replies.send(tasks.device(_BACKEND).uuid)
        while True:
            requests.get()
            case, build = pickle.loads((folder / "task").read_bytes())  # written by our parent, never stored
            _launch_bare(case, build, replies.send)
            replies.send(None)
    except Exception as error:
        replies.send(GoldenDBError(str(error) or repr(error)))


def _listen(folder: Path, requests: "queue.SimpleQueue[None]") -> None:
    """Ends this process when its parent has gone, even while a kernel hangs."""
    with contextlib.suppress(EOFError, OSError):
        pipe = Connection(os.open(folder / "requests", os.O_RDONLY | os.O_NONBLOCK))
        os.set_blocking(pipe.fileno(), True)
        while True:
            requests.put(pipe.recv())
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # after a fault, the driver's own clean-up fails noisily


def _launch_bare(case: Case, build: Build | Recording, on_load: Callable[[Spans], None]) -> None:
    """Without guard bands, which would make an overrun a legal access."""
    bound = bind(case, build, _BACKEND)
    bare = tuple(replace(allocation, guard=0) for allocation in bound.plan.allocations)
    bound = dataclasses.replace(bound, plan=replace(bound.plan, allocations=bare))
    with contextlib.closing(LoadedCase(tasks.device(_BACKEND), build, bound, timeout=0)) as loaded:
        names = {buffer.name for buffer in case.buffers if not buffer.texture}
        starts = [(a, loaded.program.memory[a.name].address) for a in bare if a.name in names]
        on_load({a.name: range(start, start + a.size) for a, start in starts})
        loaded.observe(POISONS[0])


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
