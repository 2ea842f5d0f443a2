"""A CuPy program that knows nothing of goldendb. It prints a digest of each result."""

import hashlib

import cupy as cp
import numpy as np
from cupy import RawKernel

MODULE = """
#include <cuda_fp16.h>
__constant__ int bins;
__device__ int visits;

namespace ops {
template <class T> __global__ void transpose(const T* x, T* y, int rows, int columns) {
  int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < rows && column < columns) y[column * rows + row] = x[row * columns + column];
}
}
extern "C" __global__ void histogram(const float* x, unsigned* counts, size_t n) {
  for (size_t i = threadIdx.x; i < n; i += blockDim.x) atomicAdd(&counts[int(x[i] * bins)], 1);
  atomicAdd(&visits, 1);
}
extern "C" __global__ void reverse(__half* x) {
  extern __shared__ float staged[];
  staged[threadIdx.x] = __half2float(x[threadIdx.x]);
  __syncthreads();
  x[threadIdx.x] = __float2half(staged[blockDim.x - 1 - threadIdx.x]);
}
"""
AXPY = """
float twice(float x) { return 2 * x; }
extern "C" __global__ void axpy(int n, double a, const float* x, const float* bias, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * twice(x[i]) + (bias ? bias[i] : BIAS);
}
"""


def show(name, array):
    print(name, hashlib.sha256(array.get().tobytes()).hexdigest()[:16])


random = np.random.default_rng(2)
module = cp.RawModule(code=MODULE, name_expressions=["ops::transpose<float>", "ops::transpose<short>"])
for name, dtype in (("float", np.float32), ("short", np.int16)):
    matrix, flipped = cp.asarray((100 * random.random((20, 30))).astype(dtype)), cp.empty((30, 20), dtype)
    module.get_function(f"ops::transpose<{name}>")((2, 2), (16, 16), (matrix, flipped, 20, 30))
    show(name, flipped)

samples, counts = cp.asarray(random.random(1000, np.float32)), cp.zeros(16, cp.uint32)
cp.ndarray((), cp.int32, module.get_global("bins"))[...] = 16
module.get_function("histogram")((1,), (64,), (samples.data, counts, samples.size))
show("histogram", counts)

halves = cp.arange(32, dtype=cp.float16)
cp.cuda.runtime.deviceSynchronize()
with cp.cuda.Stream(non_blocking=True) as stream:
    module.get_function("reverse")((1,), (32,), (halves,), shared_mem=128)
    show("reverse", halves)

# Two halves of one array, with Python's own numbers.
axpy = RawKernel(AXPY, "axpy", ("-DBIAS=0.5f",))
assert axpy.num_regs > 0
for _ in range(5):
    axpy((4,), (128,), (500, 0.1, samples[:500], None, samples[500:]))
show("axpy", samples)

graphed = RawKernel('extern "C" __global__ void graphed(float* x) { *x += 1; }', "graphed")
graphed.compile()
with stream:
    stream.begin_capture()
    graphed((1,), (1,), (samples,))
    stream.end_capture().launch()
    show("graphed", samples)
