"""Stores runs as they finish, several to a transaction."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from goldendb.model.run import Batch, Run
from goldendb.store import Store
from goldendb.store.saving import save_runs

_EVERY_SECONDS = 0.25
_MAX_PENDING_BYTES = 32 << 20


class Recorder:
    """A run is announced only once it is stored. Leaving the block, by Ctrl-C too, stores the rest."""

    def __init__(self, store: Store, batch: Batch, announce: Callable[[Run], None]) -> None:
        self._store, self._batch, self._announce = store, batch, announce
        self._pending: list[Run] = []
        self._pending_bytes = 0
        self._flushed_at = time.monotonic()

    def add(self, runs: list[Run]) -> None:
        self._pending += runs
        self._pending_bytes += sum(buffer.size for run in runs if run.case for buffer in run.case.buffers)
        if time.monotonic() - self._flushed_at > _EVERY_SECONDS or self._pending_bytes > _MAX_PENDING_BYTES:
            self._flush()

    def _flush(self) -> None:
        with _uninterrupted():
            runs, self._pending, self._pending_bytes = self._pending, [], 0
            if runs:
                save_runs(self._store, self._batch, runs)
            for run in runs:
                self._announce(run)
        self._flushed_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the block has ended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupts: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupts:
        signal.raise_signal(signal.SIGINT)
