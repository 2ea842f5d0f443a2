#include <cuda_bf16.h>

#include "../common/reduce.cuh"

// Normalises x + residual, or x alone where `residual` is null. One block a row.
__global__ void rms_norm(int cols, float epsilon, const __nv_bfloat16* __restrict__ x,
                         const __nv_bfloat16* __restrict__ residual,
                         const __nv_bfloat16* __restrict__ weight, __nv_bfloat16* __restrict__ y) {
  const int start = blockIdx.x * cols;
  const auto input = [&](int i) {
    return __bfloat162float(x[start + i]) + (residual ? __bfloat162float(residual[start + i]) : 0.0f);
  };

  float squares = 0.0f;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) squares += input(i) * input(i);
  const float scale = rsqrtf(block_reduce(squares, Sum{}) / cols + epsilon);

  for (int i = threadIdx.x; i < cols; i += blockDim.x)
    y[start + i] = __float2bfloat16(input(i) * scale * __bfloat162float(weight[i]));
}
