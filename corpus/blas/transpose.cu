// A whole program: nvcc transpose.cu && ./a.out
#include <cuda_runtime.h>

#include <cstdio>

constexpr int kTile = 32;
constexpr int kRowsPerStep = 8;

// Goes through shared memory so that both reads and writes coalesce. A block is kTile x kRowsPerStep.
__global__ void transpose(int rows, int cols, const float* __restrict__ src, float* __restrict__ dst) {
  __shared__ float tile[kTile][kTile + 1];  // the extra column avoids bank conflicts
  const int top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  const int x = threadIdx.x;

  for (int y = threadIdx.y; y < kTile; y += kRowsPerStep)
    if (top + y < rows && left + x < cols) tile[y][x] = src[(top + y) * cols + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < kTile; y += kRowsPerStep)
    if (left + y < cols && top + x < rows) dst[(left + y) * rows + top + x] = tile[x][y];
}

int main() {
  constexpr int rows = 1000, cols = 700;
  float* src = nullptr;
  if (const cudaError_t error = cudaMallocManaged(&src, 2 * rows * cols * sizeof(float))) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return 1;
  }
  float* dst = src + rows * cols;
  for (int i = 0; i < rows * cols; ++i) src[i] = i;

  const dim3 grid((cols + kTile - 1) / kTile, (rows + kTile - 1) / kTile);
  transpose<<<grid, dim3(kTile, kRowsPerStep)>>>(rows, cols, src, dst);
  cudaDeviceSynchronize();
  std::printf("src[1][0] = %g, dst[0][1] = %g\n", src[cols], dst[1]);
  cudaFree(src);
  return cudaGetLastError() != cudaSuccess;
}
