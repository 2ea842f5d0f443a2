// One explicit step of the 3D heat equation, by a seven-point stencil. The faces keep their temperature.
// `rate` is diffusivity * dt / dx^2, and is stable up to 1/6.
__global__ void heat_step(int3 size, double rate, const double* __restrict__ src, double* __restrict__ dst) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  const int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x >= size.x || y >= size.y || z >= size.z) return;

  const int row = size.x, plane = size.x * size.y;
  const int i = z * plane + y * row + x;
  if (x == 0 || y == 0 || z == 0 || x == size.x - 1 || y == size.y - 1 || z == size.z - 1) {
    dst[i] = src[i];
    return;
  }
  const double around =
      src[i - 1] + src[i + 1] + src[i - row] + src[i + row] + src[i - plane] + src[i + plane];
  dst[i] = src[i] + rate * (around - 6.0 * src[i]);
}
