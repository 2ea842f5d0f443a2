// Quantises to MXFP8: each 32 numbers share a power of two, and keep 8 bits apiece. A warp takes one such group.
#include <cuda_fp8.h>

constexpr int kBias = 127, kLargestExponent = 8;  // of e8m0, and of e4m3

__global__ void quantize_mxfp8(const float* x, __nv_fp8_e4m3* q, __nv_fp8_e8m0* scales, int groups) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, group = i / 32;
  if (group >= groups) return;
  float largest = fabsf(x[i]);
  for (int lanes = 16; lanes; lanes /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, lanes));
  const int biased = max((__float_as_int(largest) >> 23) - kLargestExponent, 0);
  q[i] = __nv_fp8_e4m3(ldexpf(x[i], kBias - biased));
  if (i % 32 == 0) scales[group].__x = biased;
}
