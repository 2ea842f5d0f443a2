"""Keeps all of this user's goldendb processes off a GPU while one of them uses it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from goldendb.compilers.workspace import user_cache
from goldendb.model.blob import fingerprint
from goldendb.model.device import DeviceInfo
from goldendb.worker import supervision

_WAIT_SECONDS = 3600.0


@contextmanager
def exclusive(device: DeviceInfo) -> Iterator[None]:
    lock = _lock_file(device.name) if "hardware-device" in device.features else None
    if lock is None:
        yield
        return
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        supervision.stage("waiting for another goldendb to leave the GPU", _WAIT_SECONDS)
        fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(lock, fcntl.LOCK_UN)


@cache
def _lock_file(device_name: str) -> int | None:
    """By name, which CUDA and Vulkan spell alike. Where none can be made, each process goes its own way."""
    which = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    folder = user_cache("locks")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return os.open(
            folder / fingerprint([os.uname().nodename, device_name, which])[:16],
            os.O_CREAT | os.O_RDWR,
            0o600,
        )
    except OSError:
        return None
