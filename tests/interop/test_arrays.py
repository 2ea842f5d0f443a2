"""Arrays and callables of other libraries."""

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

from goldendb.interop import stopwatch
from goldendb.interop.arrays import Strided, to_host, unrounded
from goldendb.model.errors import CaseError

VALUES = np.arange(24, dtype=np.float32).reshape(4, 6)
VIEWS = [lambda a: a, lambda a: a.T, lambda a: a[1:, ::2], lambda a: a[:0], lambda a: a[2:3, 3:4]]


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("view", [*VIEWS, lambda a: a[::-1, 4:0:-2]])
def test_strides_are_followed(view):
    array = view(VALUES)
    strided = Strided(array.ctypes.data, array.dtype, array.shape, array.strides)
    start, size = strided.span
    offset = start - VALUES.ctypes.data
    assert 0 <= offset <= offset + size <= VALUES.nbytes
    assert np.array_equal(
        strided.over(VALUES.reshape(-1).view(np.uint8)[offset : offset + size].copy()), array
    )


def test_dlpack_alone_will_do():
    array, gpu = to_host(OnlyDLPack(VALUES.T))
    assert np.array_equal(array, VALUES.T) and gpu is None


@pytest.mark.parametrize("library", ["torch", "cupy", "dlpack", "jax.numpy", "numba.cuda"])
def test_arrays_on_the_gpu(gpu, library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip("torch" if library == "dlpack" else library)
    if library == "numba.cuda":
        on_gpu = module.to_device(VALUES)
    else:
        on_gpu = module.asarray(VALUES, **({"device": "cuda"} if module.__name__ == "torch" else {}))
    for view in VIEWS[::2] if library == "numba.cuda" else VIEWS:
        array, device = to_host(OnlyDLPack(view(on_gpu)) if library == "dlpack" else view(on_gpu))
        assert np.array_equal(array, view(VALUES)) and device.target.startswith("cuda/sm_")


def test_tensors_that_pytorch_will_not_export(gpu):
    torch = pytest.importorskip("torch")
    brain = to_host(torch.tensor([1.5, -3.0], dtype=torch.bfloat16, device="cuda", requires_grad=True))[0]
    assert brain.dtype == ml_dtypes.bfloat16 and brain.tolist() == [1.5, -3.0]
    assert to_host(torch.tensor([1 + 2j], device="cuda").conj())[0].tolist() == [1 - 2j]


def test_work_on_any_stream_is_awaited_and_timed(gpu):
    cupy = pytest.importorskip("cupy")
    source = """extern "C" __global__ void wait(long long nanoseconds, int* done) {
      long long start, now;
      asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
      do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
      *done = 1;
    }"""
    wait, done = cupy.RawKernel(source, "wait"), cupy.zeros(1, cupy.int32)
    stream = cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.runtime.deviceSynchronize()
    wait((1,), (1,), (20_000_000, done), stream=stream)
    assert to_host(done)[0].tolist() == [1]
    timing, _ = stopwatch.time_on_gpu(
        lambda: wait((1,), (1,), (2_000_000, done), stream=stream), lambda: None
    )
    assert min(timing.seconds) > 1.9e-3


def test_tensors_are_read_by_their_values_or_refused():
    torch = pytest.importorskip("torch")
    values = torch.tensor([0.0, 2.0])
    assert to_host(torch.tensor([1 + 2j]).conj().imag)[0].tolist() == [-2]
    assert to_host(torch._neg_view(values.bfloat16()))[0].tolist() == [0, -2]
    for tensor in (values.to_sparse(), torch.masked.masked_tensor(values, values > 0)):
        with pytest.raises(CaseError, match="cannot be read"):
            to_host(tensor)


@pytest.mark.parametrize("library", ["pandas", "pyarrow"])
def test_a_table_keeps_its_integers(library):
    module = pytest.importorskip(library)
    table = module.DataFrame if library == "pandas" else module.table
    large, small = (table({"hash": [n], "score": [0.5]}) for n in (2**60 + 1, 3))
    assert unrounded(large, to_host(large)[0]).tolist() == [(2**60 + 1, 0.5)]
    assert unrounded(small, to_host(small)[0]).tolist() == [[3.0, 0.5]]


@pytest.mark.parametrize(
    "given",
    [
        [2**63 + 1, 5],
        [[0.5], [2**53 + 1]],
        (np.array([-(2**60) - 1]), np.ones(1)),
        pd.DataFrame([[2**60 + 1, 0.5]], columns=["a", "a"]),
        pd.DataFrame({"a": pd.array([2**60 + 1, None]), "b": [0.5, 1]}),
    ],
)
def test_integers_that_cannot_be_kept_are_refused(given):
    with pytest.raises(CaseError, match="integers rounded"):
        unrounded(given, to_host(given)[0])
