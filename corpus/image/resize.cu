// A rectangle of pixels, which may be part of a larger image.
struct ImageView {
  const float* pixels;
  int width, height;
  int pitch;  // pixels from one row to the next

  __device__ float clamped(int x, int y) const {
    return pixels[min(max(y, 0), height - 1) * pitch + min(max(x, 0), width - 1)];
  }
};

__device__ inline float blend(float a, float b, float t) { return a + t * (b - a); }

// Bilinear scaling, with pixel centres at half-integers.
__global__ void resize(ImageView src, int width, int height, float* __restrict__ dst) {
  const int col = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (col >= width || row >= height) return;

  const float u = (col + 0.5f) * src.width / width - 0.5f;
  const float v = (row + 0.5f) * src.height / height - 0.5f;
  const int x = __float2int_rd(u), y = __float2int_rd(v);
  const float upper = blend(src.clamped(x, y), src.clamped(x + 1, y), u - x);
  const float lower = blend(src.clamped(x, y + 1), src.clamped(x + 1, y + 1), u - x);
  dst[row * width + col] = blend(upper, lower, v - y);
}
