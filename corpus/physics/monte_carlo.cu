// Estimates pi. A whole program: nvcc monte_carlo.cu && ./a.out
#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>

#include "../common/reduce.cuh"

__device__ unsigned long long hits;

// SplitMix64 can jump to any index, so the samples do not depend on the launch's shape.
__device__ inline uint64_t splitmix64(uint64_t seed, uint64_t index) {
  uint64_t z = seed + (index + 1) * 0x9e3779b97f4a7c15ull;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebull;
  return z ^ (z >> 31);
}

// Counts the random points of a square of side 2^31 that fall in its quarter circle.
__global__ void throw_darts(int samples, uint64_t seed) {
  int inside = 0;
  for (int i = global_thread(); i < samples; i += grid_threads()) {
    const uint64_t bits = splitmix64(seed, i);
    const uint64_t x = bits >> 33, y = bits & 0x7fffffff;
    inside += x * x + y * y < (1ull << 62);
  }
  inside = block_reduce(inside, Sum{});
  if (threadIdx.x == 0) atomicAdd(&hits, static_cast<unsigned long long>(inside));
}

int main() {
  constexpr int samples = 1 << 28;
  throw_darts<<<1024, 256>>>(samples, 1);
  unsigned long long count = 0;
  cudaMemcpyFromSymbol(&count, hits, sizeof count);
  if (const cudaError_t error = cudaGetLastError()) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return 1;
  }
  std::printf("pi is about %.4f\n", 4.0 * count / samples);
}
