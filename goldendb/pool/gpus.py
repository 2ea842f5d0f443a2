"""One worker for each of this machine's NVIDIA GPUs."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from goldendb.pool.processes import Pool

T = TypeVar("T")


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. Judged by the driver's files, since the parent must not load a driver."""
    if (named := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu.strip() for gpu in named.split(",") if gpu.strip()]
    return [str(index) for index, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]


class GpuPool:
    """A task goes to whichever GPU is free. Further GPUs start only while tasks wait.

    One joins only if `describe` gives for it what it gave for the first, since a batch names one device.
    """

    def __init__(self, gpus: Sequence[str], describe: Callable[[str], object], backend: str) -> None:
        self._pools = [Pool(1, {"CUDA_VISIBLE_DEVICES": gpu}) for gpu in gpus]
        self._describe = describe, backend
        self._first = self._pools[0].submit(*self._describe)
        self._idle, self._unstarted = self._pools[:1], self._pools[1:]
        self._waiting: deque[tuple[Future[Any], tuple[Any, ...]]] = deque()
        self._lock = threading.RLock()

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._waiting.append((future, (function, *arguments)))
            if self._idle:
                self._feed(self._idle.pop())
            elif self._unstarted:
                pool = self._unstarted.pop(0)
                pool.submit(*self._describe).add_done_callback(lambda described: self._admit(pool, described))
        return future

    def _admit(self, pool: Pool, described: Future[object]) -> None:
        def compare(first: Future[object]) -> None:
            if not (first.exception() or described.exception()) and first.result() == described.result():
                self._feed(pool)

        self._first.add_done_callback(compare)

    def _feed(self, pool: Pool) -> None:
        with self._lock:
            if not self._waiting:
                self._idle.append(pool)
                return
            future, call = self._waiting.popleft()

            def finish(done: Future[Any]) -> None:
                self._feed(pool)
                error = done.exception()
                future.set_exception(error) if error else future.set_result(done.result())

            pool.submit(*call).add_done_callback(finish)

    def close(self) -> None:
        with self._lock:
            self._waiting.clear()
        for pool in self._pools:
            pool.close()
