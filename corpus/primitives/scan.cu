// An exclusive prefix sum in three launches: scan_blocks, counts_to_offsets, add_offsets.
#include "../common/scan.cuh"

__global__ void scan_blocks(int n, const int* __restrict__ x, int* __restrict__ y,
                            int* __restrict__ block_sums) {
  const int i = global_thread();
  const Prefix prefix = block_scan(i < n ? x[i] : 0);
  if (i < n) y[i] = prefix.before;
  if (threadIdx.x == 0) block_sums[blockIdx.x] = prefix.total;
}

__global__ void add_offsets(int n, const int* __restrict__ block_offsets, int* __restrict__ y) {
  const int i = global_thread();
  if (i < n) y[i] += block_offsets[blockIdx.x];
}
