// A stable sort of key-value pairs, a byte at a time from the lowest. Each pass is three launches:
// count_digits, counts_to_offsets, scatter. A block has one thread for each possible digit.
#include "../common/scan.cuh"

using Key = unsigned short;
constexpr int kRadix = 256;

__device__ inline int digit_of(Key key, int shift) { return (key >> shift) % kRadix; }

// Counts are laid out [digit][block], so that their prefix sum gives each group's place in the output.
__global__ void count_digits(int n, int shift, const Key* __restrict__ keys, int* __restrict__ counts) {
  __shared__ int in_block[kRadix];
  in_block[threadIdx.x] = 0;
  __syncthreads();
  const int i = global_thread();
  if (i < n) atomicAdd(&in_block[digit_of(keys[i], shift)], 1);
  __syncthreads();
  counts[threadIdx.x * gridDim.x + blockIdx.x] = in_block[threadIdx.x];
}

__global__ void scatter(int n, int shift, const int* __restrict__ offsets, const Key* __restrict__ keys_in,
                        const int* __restrict__ values_in, Key* __restrict__ keys_out,
                        int* __restrict__ values_out) {
  constexpr int kWarps = kRadix / kWarpSize;
  __shared__ int in_warp[kWarps][kRadix];
  for (int warp = 0; warp < kWarps; ++warp) in_warp[warp][threadIdx.x] = 0;
  __syncthreads();

  const int i = global_thread();
  const int digit = i < n ? digit_of(keys_in[i], shift) : -1;
  const unsigned peers = __match_any_sync(kFullWarp, digit);
  if (i < n && rank_in(peers) == 0) in_warp[warp_id()][digit] = __popc(peers);
  __syncthreads();
  if (i >= n) return;

  int place = offsets[digit * gridDim.x + blockIdx.x] + rank_in(peers);
  for (int warp = 0; warp < warp_id(); ++warp) place += in_warp[warp][digit];
  keys_out[place] = keys_in[i];
  values_out[place] = values_in[i];
}
