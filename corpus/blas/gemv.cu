#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "../common/reduce.cuh"

// y = a * x for a 16-bit T, summed in float. One warp a row.
template <typename T>
__global__ void gemv(int rows, int cols, const T* __restrict__ a, const T* __restrict__ x,
                     T* __restrict__ y) {
  const int row = global_thread() / kWarpSize;
  if (row >= rows) return;  // whole warps leave together

  float sum = 0.0f;
  for (int col = lane_id(); col < cols; col += kWarpSize)
    sum += static_cast<float>(a[row * cols + col]) * static_cast<float>(x[col]);
  sum = warp_reduce(sum, Sum{});
  if (lane_id() == 0) y[row] = static_cast<T>(sum);
}
