"""Launches a case under NVIDIA's compute-sanitizer, in a process that the tool starts: this module's own."""

import contextlib
import dataclasses
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from goldendb.binding import bind
from goldendb.compilers.nvidia import toolkit
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.errors import GoldenDBError, UsageError
from goldendb.model.plan import POISONS
from goldendb.model.recording import Recording
from goldendb.worker import tasks
from goldendb.worker.gpu_lock import exclusive
from goldendb.worker.loaded_case import LoadedCase

# Not initcheck: every buffer is filled before a launch, and the poison in it does that tool's work.
TOOLS = ("memcheck", "racecheck", "synccheck")
_SLOWDOWN = 20  # times the case's timeout
_START_SECONDS = 120
_SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)")
_LAUNCHED = "goldendb: launched"


@dataclass(frozen=True)
class ToolReport:
    tool: str
    problems: int
    log: str


def find_sanitizer() -> Path:
    if found := toolkit.program("compute-sanitizer"):
        return found
    raise UsageError(
        "compute-sanitizer is not installed. It comes with the CUDA toolkit: put it on PATH, or set CUDA_HOME"
    )


def sanitize(case: Case, build: Build | Recording, timeout: float) -> list[ToolReport]:
    """Stops at the first tool that finds something, since the later ones assume sound accesses."""
    reports = []
    with tempfile.TemporaryDirectory(prefix="goldendb-") as scratch:
        task = Path(scratch, "task")
        task.write_bytes(pickle.dumps((case, build, "cuda")))
        for tool in TOOLS:
            reports.append(_run_tool(tool, task, _START_SECONDS + _SLOWDOWN * timeout))
            if reports[-1].problems:
                break
    return reports


def _run_tool(tool: str, task: Path, seconds: float) -> ToolReport:
    options = [
        "--tool",
        tool,
        "--print-limit",
        "5",
        "--show-backtrace",
        "device",
        "--report-api-errors",
        "no",
    ]
    with subprocess.Popen(
        [str(find_sanitizer()), *options, sys.executable, "-P", "-m", __name__, str(task)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)},
        start_new_session=True,
    ) as process:
        try:
            text, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise GoldenDBError(f"compute-sanitizer's {tool} did not finish in {seconds:g} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return read_report(tool, text)


def read_report(tool: str, text: str) -> ToolReport:
    """A tool that could not attach, or saw no launch, has checked nothing, whatever it counts."""
    summary = _SUMMARY.search(text)
    log = "\n".join(
        line.removeprefix("=========").rstrip() for line in text.splitlines() if line != _LAUNCHED
    )
    is_refused = re.search(
        r"^=+ Error: (Device not supported|Failed to initialize|Target application)", text, re.M
    )
    if not summary or is_refused or (summary[1] == "0" and _LAUNCHED not in text):
        raise GoldenDBError(f"compute-sanitizer's {tool} could not check the kernel:\n{log}")
    return ToolReport(tool, int(summary[1]), log)


def launch_bare(case: Case, build: Build | Recording, backend: str) -> None:
    """Without guard bands, which would make an overrun a legal access."""
    bound = bind(tasks.resolve(case), build, backend)
    bare = tuple(replace(allocation, guard=0) for allocation in bound.plan.allocations)
    bound = dataclasses.replace(bound, plan=replace(bound.plan, allocations=bare))
    device = tasks.device(backend)
    with exclusive(device.uuid), contextlib.closing(LoadedCase(device, build, bound, timeout=0)) as loaded:
        loaded.observe(POISONS[0])


if __name__ == "__main__":
    try:
        launch_bare(*pickle.loads(Path(sys.argv[1]).read_bytes()))  # written by our parent, never stored
        print(_LAUNCHED)
    except GoldenDBError as error:
        print(error)
    sys.stdout.flush()
    os._exit(0)  # after a fault, the driver's own clean-up fails noisily
