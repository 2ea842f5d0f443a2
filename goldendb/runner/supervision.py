"""What a task in a worker process can tell the parent, and learn of itself."""

import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

MAX_LOG_BYTES = 64 << 10

KERNEL = "the kernel"  # the stage in which a death is a `crash`, and a hang a `timeout`

_libc = ctypes.CDLL(None)


@dataclass
class _State:
    send: Callable[[object], None] | None = None
    reusable: bool = True


state = _State()


def stage(name: str, seconds: float) -> None:
    """The process is killed unless it finishes, or announces another stage, within `seconds`."""
    if state.send:
        state.send(("stage", name, seconds))


def retire() -> None:
    """The process can no longer be trusted, and ends with this task."""
    state.reusable = False


def take_output() -> str:
    """What the process has printed since the last call."""
    if not state.send:
        return ""
    sys.stdout.flush()
    _libc.fflush(None)
    text = os.pread(1, MAX_LOG_BYTES, 0)
    if text:
        os.ftruncate(1, 0)
    return text.decode(errors="replace")
