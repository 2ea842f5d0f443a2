import math

import numpy as np


def normalize(x):
    return {"y": x / np.linalg.norm(x.astype(np.float64))}


def sort_pairs(keys, values):
    order = np.argsort(keys, kind="stable")
    return {"sorted_keys": keys[order], "sorted_values": values[order]}


def gemm(a, b):
    return {"c": a.astype(np.float64) @ b}


def transpose(matrix):
    return {"out": matrix.T}


def swiglu(gate, up):
    gate = gate.astype(np.float64)
    return gate / (1 + np.exp(-gate)) * up


def mlp(x, up, down, eps):
    x = x.astype(np.float64)
    normal = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + eps)
    hidden = normal @ up
    hidden *= (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2
    return {"y": x + hidden @ down, "peak": hidden.max(axis=1)}
