// Prefix sums. Every thread must take part, and the block must be made of whole warps.
#pragma once

#include "threads.cuh"

__device__ inline int warp_inclusive_scan(int value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int earlier = __shfl_up_sync(kFullWarp, value, distance);
    if (lane_id() >= distance) value += earlier;
  }
  return value;
}

struct Prefix {
  int before;  // the sum over earlier threads
  int total;   // the sum over the block
};

__device__ inline Prefix block_scan(int value) {
  __shared__ int of_warp[kMaxWarpsPerBlock];
  const int inclusive = warp_inclusive_scan(value);
  if (lane_id() == kWarpSize - 1) of_warp[warp_id()] = inclusive;
  __syncthreads();
  Prefix prefix{inclusive - value, 0};
  for (int warp = 0; warp < warps_per_block(); ++warp) {
    if (warp < warp_id()) prefix.before += of_warp[warp];
    prefix.total += of_warp[warp];
  }
  __syncthreads();  // the next call reuses of_warp
  return prefix;
}

// Turns counts into offsets, in place. Launch one block.
__global__ void counts_to_offsets(int* counts, int length) {
  int carry = 0;
  for (int start = 0; start < length; start += blockDim.x) {
    const int i = start + threadIdx.x;
    const Prefix prefix = block_scan(i < length ? counts[i] : 0);
    if (i < length) counts[i] = carry + prefix.before;
    carry += prefix.total;
  }
}
