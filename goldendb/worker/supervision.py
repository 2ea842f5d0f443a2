"""What a task in a worker process can tell the parent, and learn of itself."""

import ctypes
import mmap
import os
import struct
import sys
import time
from dataclasses import dataclass

from goldendb.model.build import ToolchainSpec
from goldendb.model.targets import TOOLCHAINS

MAX_LOG_BYTES = 64 << 10
IDLE_SECONDS = 300.0  # for whatever a worker does outside a stage, such as starting

KERNEL = "the kernel"  # the stage in which a death is a `crash`, and a hang a `timeout`
COMPILER = "the compiler"

COMPILE_SECONDS = 300.0
_CHOSEN_COMPILER_SECONDS = 20.0  # one that is under test may hang on many files

_libc = ctypes.CDLL(None)


class StageBoard:
    """Memory that a worker shares with its parent, since a message for each stage would keep waking that."""

    _LAYOUT = struct.Struct("dd240s")
    SIZE = _LAYOUT.size

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, self.SIZE)

    def write(self, name: str, seconds: float) -> None:
        self._memory[:] = self._LAYOUT.pack(
            time.monotonic() + seconds, seconds, name.encode(errors="replace")
        )

    def read(self) -> tuple[str, float, bool]:
        """The stage, the seconds that it was given, and whether those are over."""
        deadline, seconds, name = self._LAYOUT.unpack(self._memory[:])
        return name.rstrip(b"\0").decode(errors="replace"), seconds, time.monotonic() > deadline

    def close(self) -> None:
        self._memory.close()


@dataclass
class _State:
    board: StageBoard | None = None  # outside a worker there is none
    reusable: bool = True


state = _State()


def stage(name: str, seconds: float) -> None:
    """The process is killed unless it finishes, or announces another stage, within `seconds`."""
    if state.board:
        state.board.write(name, seconds)


def compile_limit(spec: ToolchainSpec | None, timeout: float = 60.0) -> float:
    return max(timeout, _CHOSEN_COMPILER_SECONDS if spec and spec.kind in TOOLCHAINS else COMPILE_SECONDS)


def retire() -> None:
    """The process can no longer be trusted, and ends with this task."""
    state.reusable = False


def take_output() -> str:
    """What the process has printed since the last call."""
    if not state.board:
        return ""
    sys.stdout.flush()
    _libc.fflush(None)
    text = os.pread(1, MAX_LOG_BYTES, 0)
    if text:
        os.ftruncate(1, 0)
    return text.decode(errors="replace")
