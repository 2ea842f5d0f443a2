#include "../common/reduce.cuh"

// Writes one sum a block. A second launch, of one block, sums those.
template <typename In, typename Out>
__global__ void reduce_sum(const In* __restrict__ values, int length, Out* __restrict__ sums) {
  Out sum = 0;
  for (int i = global_thread(); i < length; i += grid_threads()) sum += values[i];
  sum = block_reduce(sum, Sum{});
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
