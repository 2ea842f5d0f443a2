#include "../common/threads.cuh"

constexpr int kBins = 256;

// Each block counts in shared memory first, which keeps most atomics off global memory.
__global__ void histogram(int n, const unsigned char* __restrict__ bytes, unsigned* __restrict__ bins) {
  __shared__ unsigned counts[kBins];
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) counts[bin] = 0;
  __syncthreads();
  for (int i = global_thread(); i < n; i += grid_threads()) atomicAdd(&counts[bytes[i]], 1u);
  __syncthreads();
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x)
    if (counts[bin] != 0) atomicAdd(&bins[bin], counts[bin]);
}
