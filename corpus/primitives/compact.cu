#include "../common/threads.cuh"

// Appends the values above `threshold` to `kept`, in any order, with one atomic a warp.
__global__ void compact(int n, const float* __restrict__ x, float threshold, float* __restrict__ kept,
                        int* count) {
  const int i = global_thread();
  const bool keep = i < n && x[i] > threshold;
  const unsigned keepers = __ballot_sync(kFullWarp, keep);

  int start = 0;
  if (lane_id() == 0 && keepers != 0) start = atomicAdd(count, __popc(keepers));
  start = __shfl_sync(kFullWarp, start, 0);
  if (keep) kept[start + rank_in(keepers)] = x[i];
}
