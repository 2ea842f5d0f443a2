"""NumPy references. Each takes args and params by name, and returns the expected outputs."""

import numpy as np


def _dense(row_offsets, columns, values):
    size = len(row_offsets) - 1
    matrix = np.zeros((size, size))
    np.add.at(matrix, (np.repeat(np.arange(size), np.diff(row_offsets)), columns), values)
    return matrix


def spmv(row_offsets, columns, values, x):
    return {"y": _dense(row_offsets, columns, values) @ x}


def bfs(source, row_offsets, columns, sizes):
    adjacent = _dense(row_offsets, columns, 1) > 0
    distance = np.full(len(adjacent), -1)
    distance[source] = 0
    for hop in range(1, len(sizes)):
        distance[adjacent[distance == hop - 1].any(axis=0) & (distance < 0)] = hop
    return {"distance": distance, "sizes": np.bincount(distance[distance >= 0], minlength=len(sizes))}
