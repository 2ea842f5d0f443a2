#include "../common/reduce.cuh"

// Symmetric int8 quantisation, such that x is about q * scales[row]. One block a row.
__global__ void quantize_rows(int cols, const float* __restrict__ x, signed char* __restrict__ q,
                              float* __restrict__ scales) {
  x += blockIdx.x * cols;
  q += blockIdx.x * cols;

  float peak = 0.0f;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) peak = fmaxf(peak, fabsf(x[i]));
  const float scale = block_reduce(peak, Max{}) / 127.0f;

  if (threadIdx.x == 0) scales[blockIdx.x] = scale;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) q[i] = scale > 0.0f ? __float2int_rn(x[i] / scale) : 0;
}
