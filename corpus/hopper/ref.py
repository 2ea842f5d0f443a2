"""NumPy references. Each takes args and params by name, and returns the expected outputs."""


def gemm(a, b):
    return {"c": a.astype(float) @ b.astype(float).T}
