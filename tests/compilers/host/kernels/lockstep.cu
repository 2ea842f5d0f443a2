// Code that counts on the lanes of a warp moving together.
#include <cooperative_groups.h>

__device__ void last_warp(volatile int* sums, int t) {
  sums[t] += sums[t + 32];
  sums[t] += sums[t + 16];
  sums[t] += sums[t + 8];
  sums[t] += sums[t + 4];
  sums[t] += sums[t + 2];
  sums[t] += sums[t + 1];
}

__global__ void classic_reduction(const int* in, int* out) {
  __shared__ int sums[128];
  int t = threadIdx.x;
  sums[t] = in[blockIdx.x * 128 + t];
  __syncthreads();
  if (t < 64) sums[t] += sums[t + 64];
  __syncthreads();
  if (t < 32) last_warp(sums, t);
  if (t == 0) out[blockIdx.x] = sums[0];
}

__global__ void divergent_scan(int* values) {
  __shared__ volatile int sums[64];
  int t = threadIdx.x, lane = t % 32;
  sums[t] = values[t];
  for (int by = 1; by < 32; by *= 2)
    if (lane >= by) sums[t] += sums[t - by];
  values[t] = lane ? sums[t - 1] : 0;
}

// Lanes join in later rounds of the loop, and must not run ahead to them.
__global__ void broadcast_tree(int* out) {
  __shared__ volatile int values[32];
  int t = threadIdx.x, by = 32;
  values[t] = 1;
  while (by /= 2)
    if (t % (2 * by) == 0) values[t + by] = values[t] + by;
  out[t] = values[t];
}

__global__ void active(unsigned* out) {
  int t = threadIdx.x;
  out[3 * t] = __activemask();
  if (t % 4 == 1) {
    out[3 * t + 1] = __activemask();
    out[3 * t + 2] = cooperative_groups::coalesced_threads().shfl(t, 1);
  }
}

__global__ void flag(volatile int* out) {
  if (threadIdx.x == 32) {
    out[1] = 7;
    __threadfence();
    out[0] = 1;
  } else if (threadIdx.x % 64 == 0) {
    while (!out[0]) {}
    out[2 + threadIdx.x / 64] = out[1];
  }
}

// Since Volta, lanes of one warp may contend for a lock.
__global__ void locked(int* lock, volatile int* out) {
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *out = *out + 1;
  __threadfence();
  atomicExch(lock, 0);
}
