#include "../common/reduce.cuh"

// Adds x . y to *result, with one atomic a block.
__global__ void dot_product(int n, const float* __restrict__ x, const float* __restrict__ y, float* result) {
  float sum = 0.0f;
  for (int i = global_thread(); i < n; i += grid_threads()) sum += x[i] * y[i];
  sum = block_reduce(sum, Sum{});
  if (threadIdx.x == 0) atomicAdd(result, sum);
}
