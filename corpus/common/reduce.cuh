// Reductions in a fixed order. Every thread must take part, and every thread gets the result.
#pragma once

#include "threads.cuh"

// The start of a running maximum. Unlike -inf, it can be subtracted from itself.
constexpr float kLowestFloat = -3.402823466e38f;

struct Sum {
  template <typename T>
  __device__ T operator()(T a, T b) const { return a + b; }
};

struct Max {
  template <typename T>
  __device__ T operator()(T a, T b) const { return a < b ? b : a; }
};

template <typename T, typename Op>
__device__ T warp_reduce(T value, Op op) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
    value = op(value, __shfl_xor_sync(kFullWarp, value, distance));
  return value;
}

// The block must be made of whole warps.
template <typename T, typename Op>
__device__ T block_reduce(T value, Op op) {
  __shared__ T of_warp[kMaxWarpsPerBlock];
  value = warp_reduce(value, op);
  if (lane_id() == 0) of_warp[warp_id()] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < warps_per_block(); ++warp) value = op(value, of_warp[warp]);
  __syncthreads();  // the next call reuses of_warp
  return value;
}
