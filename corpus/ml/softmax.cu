#include "../common/reduce.cuh"

// One block a row. Subtracting the row's maximum keeps expf from overflowing.
__global__ void softmax(int cols, const float* __restrict__ x, float* __restrict__ y) {
  x += blockIdx.x * cols;
  y += blockIdx.x * cols;

  float peak = kLowestFloat;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) peak = fmaxf(peak, x[i]);
  peak = block_reduce(peak, Max{});

  float sum = 0.0f;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) sum += expf(x[i] - peak);
  sum = block_reduce(sum, Sum{});

  for (int i = threadIdx.x; i < cols; i += blockDim.x) y[i] = expf(x[i] - peak) / sum;
}
