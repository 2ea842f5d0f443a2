"""Reads a batch's files. Where they are many, workers read ahead, since the parent is then the bottleneck."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path

from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.model.case import Case, Unrunnable
from goldendb.model.errors import GoldenDBError
from goldendb.pool.processes import Pool

Readings = list[list[Case | Unrunnable]]  # one file's cases in each context

_MANY_FILES, _READERS = 200, 2
_FILES_PER_TASK, _TASKS_AHEAD = 8, 4
_WHILE_STARTING = 100  # files that the parent reads itself, until the readers are up


def read_files(
    paths: Sequence[Path], contexts: Sequence[ReadContext], jobs: int
) -> Generator[Readings, None, None]:
    if len(paths) < _MANY_FILES or jobs <= _READERS:
        yield from (_read([path], contexts)[0] for path in paths)
        return
    groups = [
        paths[start : start + _FILES_PER_TASK]
        for start in range(_WHILE_STARTING, len(paths), _FILES_PER_TASK)
    ]
    # A pool of their own, as the batch's workers may be on other machines.
    with closing(Pool(_READERS)) as pool:
        ahead: deque[Future[list[Readings]]] = deque(
            pool.submit(_read, g, contexts) for g in groups[:_TASKS_AHEAD]
        )
        yield from (_read([path], contexts)[0] for path in paths[:_WHILE_STARTING])
        for index, group in enumerate(groups):
            if index + _TASKS_AHEAD < len(groups):
                ahead.append(pool.submit(_read, groups[index + _TASKS_AHEAD], contexts))
            try:
                readings = ahead.popleft().result()
            except GoldenDBError:  # a reader died; each file still gets its own answer
                readings = _read(group, contexts)
            yield from readings


def _read(paths: Sequence[Path], contexts: Sequence[ReadContext]) -> list[Readings]:
    return [[read_cases(path, context) for context in contexts] for path in paths]
