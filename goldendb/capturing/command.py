"""Runs a command with a capture in each Python, and each other CUDA process, that it starts."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from goldendb.capturing.injection import injected
from goldendb.capturing.recorder import Recorder
from goldendb.capturing.session import Capture
from goldendb.capturing.startup import VARIABLE
from goldendb.model.errors import NotRecorded, UsageError
from goldendb.pool.machine import has_nvidia_gpu

_NOT_STARTED = (
    "it launched no matching kernel, and no Python that can import goldendb was started. For PyCUDA and "
    "CuPy, install goldendb in the program's environment, and leave out -I, -E and -S"
)


def capture_command(
    command: Sequence[str], folder: Path, kernels: str | None, per_kernel: int, max_mib: float
) -> tuple[int, Capture]:
    """The command's exit status as a shell gives it, and what was captured."""
    captured = Capture()
    recorder = Recorder(str(folder), kernels, per_kernel, max_mib, captured._note)
    with tempfile.TemporaryDirectory(prefix="goldendb-") as scratch, ExitStack() as stack:
        # PyTorch would otherwise show each tensor as part of a segment of 2 MiB or more.
        variables, obstacle = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", **os.environ}, ""
        try:
            variables |= stack.enter_context(injected(recorder, Path(scratch))) if has_nvidia_gpu() else {}
        except NotRecorded as reason:
            obstacle = f"only PyCUDA and CuPy can be captured, since {reason}"
        log = Path(scratch, "capture.jsonl")
        log.touch()
        limits = {"kernels": kernels, "per_kernel": per_kernel, "max_mib": max_mib}
        settings = {"folder": str(folder.absolute()), "log": str(log), **limits}
        path = os.pathsep.join(
            filter(None, [str(Path(__file__).parent / "boot"), os.environ.get("PYTHONPATH")])
        )
        status = _run(command, {**variables, "PYTHONPATH": path, VARIABLE: json.dumps(settings)})
        events = log.read_text(encoding="utf-8").splitlines()
    for event in events:
        captured._note(*json.loads(event))
    if obstacle:
        captured.missed.append(f"{command[0]}: {obstacle}")
    if not (events or captured.cases or captured.missed):
        ending = f"it exited with status {status}; " * bool(status)
        captured.missed.append(f"{command[0]}: {ending}{_NOT_STARTED}")
    return status, captured


def _run(command: Sequence[str], environment: dict[str, str]) -> int:
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        hint = f". Try: -- python {command[0]}" if command[0].endswith(".py") else ""
        raise UsageError(f"cannot start {command[0]}: {error.strerror}{hint}") from None
    # Ctrl-C reaches the program too, which decides what it means.
    handlers = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: process.terminate()),
    }
    try:
        status = process.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return 128 - status if status < 0 else status
