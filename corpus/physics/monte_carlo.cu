// Estimates pi. A whole program: nvcc monte_carlo.cu && ./a.out
#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>

#include "../common/reduce.cuh"

constexpr uint64_t kRadius = 1 << 26;  // its square is exact in a double

__device__ unsigned long long total_height;

// SplitMix64 can jump to any index, so the samples do not depend on the launch's shape.
__device__ inline uint64_t splitmix64(uint64_t seed, uint64_t index) {
  uint64_t z = seed + (index + 1) * 0x9e3779b97f4a7c15ull;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebull;
  return z ^ (z >> 31);
}

// Sums the quarter circle's height at random places, whose mean is kRadius * pi / 4.
// In fixed point, the order of the atomics cannot change the sum.
__global__ void sample_circle(int samples, uint64_t seed) {
  unsigned long long sum = 0;
  for (int i = global_thread(); i < samples; i += grid_threads()) {
    const uint64_t x = splitmix64(seed, i) % kRadius;
    sum += static_cast<uint64_t>(sqrt(static_cast<double>(kRadius * kRadius - x * x)));
  }
  sum = block_reduce(sum, Sum{});
  if (threadIdx.x == 0) atomicAdd(&total_height, sum);
}

int main() {
  constexpr int samples = 1 << 28;
  sample_circle<<<1024, 256>>>(samples, 1);
  unsigned long long total = 0;
  cudaMemcpyFromSymbol(&total, total_height, sizeof total);
  if (const cudaError_t error = cudaGetLastError()) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return 1;
  }
  std::printf("pi is about %.4f\n", 4.0 * total / kRadius / samples);
}
