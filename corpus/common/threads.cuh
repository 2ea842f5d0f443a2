// Where a thread stands in a one-dimensional launch.
#pragma once

constexpr int kWarpSize = 32;
constexpr int kMaxWarpsPerBlock = 32;
constexpr unsigned kFullWarp = 0xffffffffu;

__device__ inline int global_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int grid_threads() { return gridDim.x * blockDim.x; }
__device__ inline int lane_id() { return threadIdx.x % kWarpSize; }
__device__ inline int warp_id() { return threadIdx.x / kWarpSize; }
__device__ inline int warps_per_block() { return blockDim.x / kWarpSize; }

// How many lanes of `mask` come before this one.
__device__ inline int rank_in(unsigned mask) { return __popc(mask & ((1u << lane_id()) - 1)); }
