"""Whether a case fits this machine's memory. One that does not must skip before it is killed for trying."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from goldendb.model.case import Buffer, Bytes, Case
from goldendb.model.chunks import cores
from goldendb.model.errors import Unsupported
from goldendb.model.inputs import Generated
from goldendb.worker.gpu_lock import exclusive

_ALWAYS_FITS = 64 << 20
_CGROUPS = Path("/sys/fs/cgroup")


@contextmanager
def room_for(case: Case, on_host: bool) -> Iterator[None]:
    """Raises `Unsupported`. Cases that could not fit side by side take turns.

    Outputs are held twice: to compare two launches, and to hand them to the parent.
    """
    needed = sum(b.size * (_is_yet_to_make(b) + 2 * b.is_output + on_host) for b in case.buffers)
    if needed <= _ALWAYS_FITS or (free := free_bytes()) is None or needed * cores() < free:
        yield
        return
    with exclusive("host-memory"):
        if needed > (free := free_bytes() or 0):
            raise Unsupported(
                f"it needs about {needed / 2**30:.1f} GiB of this machine's memory, and {free / 2**30:.1f} GiB are free"
            )
        yield


def _is_yet_to_make(buffer: Buffer) -> bool:
    blob = buffer.contents.data if isinstance(buffer.contents, Bytes) else None
    return isinstance(blob, Generated) and not blob.is_in_memory


def free_bytes() -> int | None:
    """What the system, and the limit of a container, still allow."""
    return min(_allowances(), default=None)


def _allowances() -> Iterator[int]:
    with suppress(OSError, KeyError):
        yield _figures(Path("/proc/meminfo"))["MemAvailable"] << 10
    for folder in _own_cgroups():
        for limit, used, cache in (
            ("memory.max", "memory.current", ("active_file", "inactive_file")),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
        ):
            with suppress(OSError, KeyError, ValueError):  # the last where the limit is `max`
                left = int((folder / limit).read_text()) - int((folder / used).read_text())
                yield left + sum(map(_figures(folder / "memory.stat").__getitem__, cache))


def _own_cgroups() -> Iterator[Path]:
    with suppress(OSError):
        for kind, path in re.findall(r"^\d+:(memory|):/(.*)", Path("/proc/self/cgroup").read_text(), re.M):
            yield from (_CGROUPS / kind / part for part in (Path(path), *Path(path).parents))


def _figures(file: Path) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"^(\w+):? +(\d+)", file.read_text(), re.M)}
