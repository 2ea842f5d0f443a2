constexpr int kRadius = 2;
constexpr int kTaps = 2 * kRadius + 1;
constexpr int kTile = 16;

__constant__ float weights[kTaps][kTaps];

// A 2D filter, unflipped as in neural networks, that repeats the edge pixels. A block is kTile x kTile.
__global__ void convolve(int width, int height, const float* __restrict__ src, float* __restrict__ dst) {
  constexpr int kSide = kTile + 2 * kRadius;
  __shared__ float tile[kSide][kSide];
  const int left = blockIdx.x * kTile, top = blockIdx.y * kTile;

  for (int y = threadIdx.y; y < kSide; y += kTile) {
    for (int x = threadIdx.x; x < kSide; x += kTile) {
      const int row = min(max(top + y - kRadius, 0), height - 1);
      const int col = min(max(left + x - kRadius, 0), width - 1);
      tile[y][x] = src[row * width + col];
    }
  }
  __syncthreads();

  const int row = top + threadIdx.y, col = left + threadIdx.x;
  if (row >= height || col >= width) return;
  float sum = 0.0f;
  for (int y = 0; y < kTaps; ++y)
    for (int x = 0; x < kTaps; ++x) sum += weights[y][x] * tile[threadIdx.y + y][threadIdx.x + x];
  dst[row * width + col] = sum;
}
