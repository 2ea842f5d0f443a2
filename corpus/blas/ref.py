"""NumPy references. Each takes args and params by name, and returns the expected outputs."""


def saxpy(a, x, y):
    return {"y": a * x.astype(float) + y}


def dot(x, y, result):
    return {"result": result.astype(float) + x.astype(float) @ y.astype(float)}


def gemm(alpha, a, b, beta, c):
    return {"c": alpha * (a.astype(float) @ b.astype(float)) + beta * c.astype(float)}


def gemv(a, x):
    return {"y": a.astype(float) @ x.astype(float)}


def transpose(src):
    return {"dst": src.T}
