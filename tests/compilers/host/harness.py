"""Builds CUDA files and launches their kernels on NumPy arrays, below the level of case files."""

import re
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np

from goldendb.backends import open_device
from goldendb.model.blob import Blob
from goldendb.model.case import Packed, Pointer
from goldendb.model.kernel import Kernel
from goldendb.model.plan import Allocation, Dispatch, Plan
from goldendb.worker.tasks import compile_kernel

KERNELS = Path(__file__).parent / "kernels"
device = cache(open_device)


def build(source, *entries, backend="cpu", files=None, **fields):
    blobs = {name: Blob(text.encode()) for name, text in {"k.cu": source, **(files or {})}.items()}
    kernel = Kernel("cuda", "k.cu", blobs, entries, **fields)
    target = device(backend).info.target
    return compile_kernel(kernel, target, 0)


def launch(built, entry, grid, block, *arguments, backend="cpu", reorder=False, **fields):
    """Arrays go as pointers and NumPy scalars by value. Returns what the arrays hold afterwards."""
    arrays = {str(i): np.ascontiguousarray(a) for i, a in enumerate(arguments) if isinstance(a, np.ndarray)}
    parameters = tuple(
        Packed(Blob(bytes(8)), (Pointer(at=0, target=str(i)),))
        if str(i) in arrays
        else Packed(Blob(a.tobytes()))
        for i, a in enumerate(arguments)
    )
    dispatch = Dispatch(built.entries[entry].symbol, _dim3(grid), _dim3(block), parameters, **fields)
    plan = Plan(tuple(Allocation(name, array.nbytes) for name, array in arrays.items()), (dispatch,))
    with closing(device(backend).load(built, plan)) as program:
        for name, array in arrays.items():
            program.memory[name].write(array.reshape(-1).view(np.uint8))
        program.launch(reorder)
        return [program.memory[name].read().view(a.dtype).reshape(a.shape) for name, a in arrays.items()]


@cache
def build_file(name, backend):
    """One build holds every plain kernel of the file, and the instances that `// entry:` lines name."""
    source = (KERNELS / name).read_text()
    entries = re.findall(r"^__global__ void ([a-z]\w*)\(", source, re.M) + re.findall(
        r"// entry: (.+)", source
    )
    return build(source, *entries, backend=backend)


def runner(name, backend):
    """Launches in both orders, which must agree, and returns the last array."""

    def run(entry, *arguments, **fields):
        built = build_file(name, backend)
        first, second = (
            launch(built, entry, *arguments, backend=backend, reorder=reorder, **fields)[-1]
            for reorder in (False, True)
        )
        assert first.tobytes() == second.tobytes()
        return first

    return run


def ints(*shape):
    return np.zeros(shape, np.int32)


def _dim3(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]
