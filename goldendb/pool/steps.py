"""Interleaves jobs that wait for workers.

A job is a generator that yields futures. All its own code runs on the caller's thread, which alone uses the
database. Unlike asyncio, this also works inside a notebook's running loop.
"""

import queue
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

Steps = Generator[Future[Any], None, T]

_TICK_SECONDS = 0.1


def result_of(future: Future[T]) -> Steps[T]:
    if not future.done():
        yield future
    return future.result()


def together(jobs: Iterable[Steps[T]], width: int) -> Steps[list[T]]:
    """Runs jobs as one, with `width` of them under way at a time. The results are in the jobs' order."""
    results: dict[int, T] = {}
    waiting: deque[tuple[int, Steps[T], Future[Any]]] = deque()

    def advance(index: int, job: Steps[T]) -> None:
        try:
            waiting.append((index, job, next(job)))
        except StopIteration as end:
            results[index] = end.value

    def until_fewer_than(count: int) -> Steps[None]:
        while len(waiting) >= count:
            index, job, future = waiting.popleft()
            if not future.done():
                yield future
            advance(index, job)

    for index, job in enumerate(jobs):
        advance(index, job)
        yield from until_fewer_than(width)
    yield from until_fewer_than(1)
    return [results[index] for index in range(len(results))]


def drive(jobs: Iterable[Steps[T]], width: int) -> Iterator[T | None]:
    """Gives each job's result when it ends, and None now and then while waiting. `width` jobs run at once."""
    ready: queue.SimpleQueue[Steps[T]] = queue.SimpleQueue()
    waiting = iter(jobs)
    active = 0
    while True:
        if ready.empty() and active < width and (fresh := next(waiting, None)):
            active += 1
            ready.put(fresh)
        if not active:
            return
        try:
            job = ready.get(timeout=_TICK_SECONDS)
        except queue.Empty:
            yield None
            continue
        try:
            next(job).add_done_callback(lambda _, job=job: ready.put(job))  # type: ignore[misc]
        except StopIteration as end:
            active -= 1
            yield end.value
