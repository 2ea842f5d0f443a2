"""Works on large arrays a chunk at a time, and on several cores. NumPy, zstd and hashlib let threads do that."""

import hashlib
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from goldendb.model.dtypes import Array

T = TypeVar("T")
R = TypeVar("R")

LARGE_BYTES = 4 << 20  # below this, a copy costs less than avoiding it
_MOST_THREADS = 12  # more only wait for the interpreter's lock
_FEWEST_ITEMS = 4  # that are worth starting threads for
_STEP_BYTES = 2 << 20


def spans(count: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(
    function: Callable[[T], R], items: Iterable[T], most_threads: int = _MOST_THREADS
) -> Iterator[R]:
    """As `map`. The caller's thread takes the items, and only a few ahead of the results."""
    rest = iter(items)
    first = list(itertools.islice(rest, _FEWEST_ITEMS))
    if len(first) < _FEWEST_ITEMS:
        yield from map(function, first)
        return
    threads, pending = min(cores(), most_threads), deque[Future[R]]()
    with ThreadPoolExecutor(threads) as executor:
        for item in itertools.chain(first, rest):
            pending.append(executor.submit(function, item))
            if len(pending) > threads + 2:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def for_each(function: Callable[[T], object], items: Iterable[T]) -> None:
    deque(in_parallel(function, items), maxlen=0)


class Hasher:
    """SHA-256 of chunks that do not change. Past the first few, another core hashes while the caller fetches more."""

    def __init__(self) -> None:
        self._hash, self._size = hashlib.sha256(), 0
        self._executor: ThreadPoolExecutor | None = None
        self._pending = deque[Future[None]]()

    def update(self, chunk: Any) -> None:
        self._size += len(chunk)
        if self._size < LARGE_BYTES:
            self._hash.update(chunk)
            return
        self._executor = self._executor or ThreadPoolExecutor(1)
        self._pending.append(self._executor.submit(self._hash.update, chunk))
        if len(self._pending) > _FEWEST_ITEMS:
            self._pending.popleft().result()

    def hexdigest(self) -> str:
        if self._executor:
            self._executor.shutdown()
        return self._hash.hexdigest()


def first_difference(first: Array, second: Array) -> int | None:
    """Of two arrays of bytes that have one length."""

    if len(first) < LARGE_BYTES and np.array_equal(first, second):
        return None

    def within(span: slice) -> int | None:
        differs = first[span] != second[span]
        return span.start + int(differs.argmax()) if differs.any() else None

    return next((i for i in in_parallel(within, spans(len(first), _STEP_BYTES)) if i is not None), None)


def copy_bytes(source: Array, target: Array) -> None:
    """Most of the time goes into the first touch of each page, which several cores can share."""
    if len(source) < LARGE_BYTES:
        target[:] = source
    else:
        for_each(lambda span: np.copyto(target[span], source[span]), spans(len(source), _STEP_BYTES))
