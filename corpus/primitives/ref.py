"""NumPy references. Each takes args and params by name, and returns the expected outputs."""

import numpy as np


def reduce(x):
    return {"total": x.sum(dtype=np.int64, keepdims=True)}


def scan(x):
    return {"y": np.cumsum(x, dtype=np.int64) - x}


def histogram(bytes):
    return {"bins": np.bincount(bytes, minlength=256)}


def bitonic_sort(keys):
    return {"keys": np.sort(keys, axis=1)}


def radix_sort(keys, values):
    order = np.argsort(keys, kind="stable")
    return {"keys": keys[order], "values": values[order]}


def compact(x, threshold):
    kept = x[x > threshold]
    return {"kept": kept, "count": [len(kept)]}
