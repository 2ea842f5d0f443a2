// Luma by BT.601, 0.299 R + 0.587 G + 0.114 B, in 16-bit fixed point and rounded to nearest.
extern "C" __global__ void grayscale(int n, const uchar4* __restrict__ rgba,
                                     unsigned char* __restrict__ gray) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const uchar4 pixel = rgba[i];
  gray[i] = (19595 * pixel.x + 38470 * pixel.y + 7471 * pixel.z + 32768) >> 16;
}
