"""A PyCUDA program that knows nothing of goldendb. It prints a digest of each result."""

import hashlib
from pathlib import Path

import numpy as np
import pycuda.autoinit  # noqa: F401
import pycuda.driver as cuda
from pycuda import gpuarray
from pycuda.compiler import SourceModule, compile
from pycuda.tools import DeviceMemoryPool

SOURCE = """
#include "offset.cuh"
__constant__ float taps[3];
struct Span { int count; float* data; };

__global__ void multiply(float* product, const float* a, const float* b, float* total) {
  int i = threadIdx.x;
  product[i] = a[i] * b[i] + OFFSET * GAIN;
  total[i] += product[i];
}
__global__ void smooth(int n, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = taps[0] * x[i - 1] + taps[1] * x[i] + taps[2] * x[i + 1];
}
__global__ void block_sum(const double* x, double* sums, double scale) {
  extern __shared__ double part[];
  part[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
  for (int step = blockDim.x / 2; step; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) part[threadIdx.x] += part[threadIdx.x + step];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = scale * part[0];
}
__global__ void add(const int* a, const int* b, int* sum) { sum[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x]; }
__global__ void decay(float* x, float rate) { x[threadIdx.x] *= expf(-rate); }
__global__ void negate(Span* spans) {
  if (threadIdx.x < spans[blockIdx.x].count) spans[blockIdx.x].data[threadIdx.x] *= -1;
}
__global__ void shift(short* x, float2 by) { x[threadIdx.x] += by.x - by.y; }
"""


def show(name, array):
    print(name, hashlib.sha256(array.tobytes()).hexdigest()[:16])


random = np.random.default_rng(1)
module = SourceModule(SOURCE, options=["-DGAIN=2"], include_dirs=[str(Path(__file__).parent / "headers")])

a, b, total = random.random((3, 64), np.float32)
product = np.empty_like(a)
module.get_function("multiply")(
    cuda.Out(product), cuda.In(a), cuda.In(b), cuda.InOut(total), block=(64, 1, 1)
)
show("multiply", product + total)

# A view, beyond whose ends the kernel reads.
cuda.memcpy_htod(module.get_global("taps")[0], np.float32([0.25, 0.5, 0.25]))
signal, smoothed = gpuarray.to_gpu(random.random(1002, np.float32)), gpuarray.empty(1000, np.float32)
module.get_function("smooth")(np.int32(1000), signal[1:-1], smoothed, block=(128, 1, 1), grid=(8, 1))
show("smooth", (smoothed * 2).get())

# Raw memory, of which the results take the middle, filled and used on a stream.
stream, staged = cuda.Stream(1), cuda.pagelocked_empty(512, np.float64)
staged[:] = random.random(512)
raw, sums = cuda.mem_alloc(staged.nbytes), cuda.to_device(np.zeros(8))
cuda.Context.synchronize()
cuda.memcpy_htod_async(raw, staged, stream)
block_sum = module.get_function("block_sum").prepare("2Pd")
block_sum.prepared_async_call((4, 1), (128, 1, 1), stream, raw, int(sums) + 16, 0.5, shared_size=1024)
stream.synchronize()
show("block_sum", cuda.from_device(sums, 8, np.float64))

# Arguments that alias, in pooled memory.
pool = DeviceMemoryPool()
counts = gpuarray.to_gpu(np.arange(32, dtype=np.int32), allocator=pool.allocate)
cuda.Context.synchronize()
module.get_function("add")(counts, counts, counts, block=(32, 1, 1), stream=stream)
stream.synchronize()
show("add", counts.get())
del counts  # PyCUDA aborts if a pool gets a block back after the context has gone

heat = gpuarray.to_gpu(random.random(32, np.float32))
decay = module.get_function("decay").prepare([np.intp, np.float32])
for _ in range(30):
    decay.prepared_call((1, 1), (32, 1, 1), heat.gpudata, 0.01)
assert decay.prepared_timed_call((1, 1), (16, 1, 1), heat.gpudata, 0.5)() > 0
show("decay", heat.get())

parts = [gpuarray.to_gpu(random.random(count, np.float32)) for count in (3, 7)]
layout = np.dtype([("count", "i4"), ("data", "u8")], align=True)
spans = np.zeros(2, layout)
spans["count"], spans["data"] = [part.size for part in parts], [part.ptr for part in parts]
module.get_function("negate")(cuda.to_device(spans.view(np.uint8)), block=(8, 1, 1), grid=(2, 1))
show("negate", np.concatenate([part.get() for part in parts]))

managed = cuda.managed_zeros(16, np.int16, mem_flags=cuda.mem_attach_flags.GLOBAL)
module.get_function("shift")(managed, gpuarray.vec.make_float2(5, 2), block=(16, 1, 1))
cuda.Context.synchronize()
show("shift", managed)

binary = cuda.module_from_buffer(compile("__global__ void precompiled(float* x) { *x = 1; }"))
binary.get_function("precompiled")(heat, block=(1, 1, 1))
show("precompiled", heat.get())
