#include "../common/reduce.cuh"

// y = A * x for A in compressed sparse rows. One warp a row.
__global__ void spmv(int rows, const int* __restrict__ row_offsets, const int* __restrict__ columns,
                     const float* __restrict__ values, const float* __restrict__ x, float* __restrict__ y) {
  const int row = global_thread() / kWarpSize;
  if (row >= rows) return;  // whole warps leave together

  float sum = 0.0f;
  for (int i = row_offsets[row] + lane_id(); i < row_offsets[row + 1]; i += kWarpSize)
    sum += values[i] * x[columns[i]];
  sum = warp_reduce(sum, Sum{});
  if (lane_id() == 0) y[row] = sum;
}
