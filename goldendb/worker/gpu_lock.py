"""Keeps all of this user's goldendb processes off a GPU while one of them uses it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from goldendb.compilers.probes import user_cache
from goldendb.worker import supervision

_WAIT_SECONDS = 3600.0


@contextmanager
def exclusive(uuid: str | None) -> Iterator[None]:
    """`uuid` is the GPU's, or None for a device that runs on the host."""
    lock = _lock_file(uuid) if uuid else None
    if lock is None:
        yield
        return
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        supervision.stage("waiting for another goldendb process to release the GPU", _WAIT_SECONDS)
        fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(lock, fcntl.LOCK_UN)


@cache
def _lock_file(uuid: str) -> int | None:
    """Where none can be made, each process goes its own way."""
    folder = user_cache("locks")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Machines may share a home folder, and some drivers make a UUID from the PCI address alone.
        return os.open(folder / f"{uuid}-{os.uname().nodename}", os.O_CREAT | os.O_RDWR, 0o600)
    except OSError:
        return None
