"""The workers of this process, which stay up between calls."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from goldendb.model.errors import GoldenDBError
from goldendb.runner.machine import Machine

_machines: dict[int, Machine] = {}  # by process, since a forked child cannot use its parent's
_lock = threading.RLock()


@contextmanager
def warm_machine(jobs: int | None = None) -> Iterator[Machine]:
    with _lock:
        if os.getpid() not in _machines:
            _machines[os.getpid()] = Machine(jobs)
        try:
            yield _machines[os.getpid()]
        except GoldenDBError:
            raise
        except BaseException:  # after Ctrl-C, a kernel that hangs would still hold its worker
            _stop()
            raise


@atexit.register
def _stop() -> None:
    if machine := _machines.pop(os.getpid(), None):
        machine.__exit__()
