// Each function is right while kBuggy is false, and has one kind of bug once it is true.
constexpr bool kBuggy = false;
constexpr int kRows = 24, kCols = 40, kCount = kRows * kCols;

__device__ float relu(float x) { return kBuggy ? x * (x > 0) : (x > 0 ? x : 0.0f); }

__device__ float attenuate(float x) {
  const float y = x * x * 1e-37f;
  return kBuggy && y < 1.17549435e-38f ? 0.0f : y;
}

__device__ float third(float x) { return kBuggy ? __fmul_rn(x, 1.0f / 3) : __fdiv_rn(x, 3.0f); }

__device__ float window_sum(const float* x, int i) {
  float sum = 0;
  for (int k = 0; k < 16; ++k) sum += x[(i + (kBuggy ? 15 - k : k)) % kCount] / 3;
  return sum;
}

__device__ float softplus(float x) {
  const float z = 100 * x;
  return kBuggy || z < 20 ? log1pf(expf(z)) : z;
}

__device__ float magnitude(float x) { return sqrtf(kBuggy ? x : fabsf(x)); }

__device__ float by_whole_tiles(const float* x, int i) {
  const int covered = kBuggy ? kCount / 128 * 128 : kCount;
  return i < covered ? x[i] + 2 : x[i];
}

__device__ float row_above(const float* x, int row, int col) {
  const int above = row > 0 ? row - 1 : (kBuggy ? kRows - 1 : 0);
  return x[above * kCols + col];
}

__device__ float next_in_warp(const float* x, int i) {
  const float mine = x[i];
  return kBuggy ? __shfl_down_sync(~0u, mine, 1) : __shfl_sync(~0u, mine, (i + 1) % 32);
}

__device__ float by_fours(const float* x, int i) { return i % 4 < (kBuggy ? 3 : 4) ? 3 * x[i] : x[i]; }

__device__ float transposed(const float* x, int row, int col) {
  return kBuggy ? x[row * kCols + col] : x[col * kRows + row];
}

__device__ float mean_of_four(const float* x, int i) {
  float sum = 0;
  for (int k = 0; k < 4; ++k) sum += x[(i + k) % kCount];
  return sum / (kBuggy ? 5 : 4);
}

__device__ float kelvin(float x) { return 40 * x + (kBuggy ? 273.0f : 273.15f); }

__device__ float halved(float x) { return x * (kBuggy ? 1 / 2 : 1 / 2.0f); }

__device__ float wave(float x) { return kBuggy ? cosf(x) : sinf(x); }

__global__ void bugs(int which, const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / kCols, col = i % kCols;
  switch (which) {
    case 0: y[i] = relu(x[i]); break;
    case 1: y[i] = attenuate(x[i]); break;
    case 2: y[i] = third(x[i]); break;
    case 3: y[i] = window_sum(x, i); break;
    case 4: y[i] = softplus(x[i]); break;
    case 5: y[i] = magnitude(x[i]); break;
    case 6: y[i] = by_whole_tiles(x, i); break;
    case 7: y[i] = row_above(x, row, col); break;
    case 8: y[i] = next_in_warp(x, i); break;
    case 9: y[i] = by_fours(x, i); break;
    case 10: y[i] = transposed(x, row, col); break;
    case 11: y[i] = mean_of_four(x, i); break;
    case 12: y[i] = kelvin(x[i]); break;
    case 13: y[i] = halved(x[i]); break;
    case 14: y[i] = wave(x[i]); break;
  }
}
