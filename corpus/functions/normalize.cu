// y = x / |x|, by a launcher that allocates and clears a workspace for the sum of squares.

__global__ void sum_squares(const float* x, int n, double* partial) {
  __shared__ double sums[256];
  double sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += double(x[i]) * x[i];
  sums[threadIdx.x] = sum;
  __syncthreads();
  for (int half = 128; half > 0; half /= 2) {
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    __syncthreads();
  }
  if (threadIdx.x == 0) partial[blockIdx.x] = sums[0];
}

constexpr int kParts = 16;

__global__ void divide(const float* x, int n, const double* partial, float* y) {
  double total = 0;
  for (int part = 0; part < kParts; ++part) total += partial[part];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = float(x[i] / sqrt(total));
}

namespace vec {

cudaError_t normalize(const float* x, float* y, int n, cudaStream_t stream) {
  if (n == 0) return cudaSuccess;
  const int blocks = (n + 255) / 256;
  double* partial;
  if (cudaError_t error = cudaMallocAsync(&partial, kParts * sizeof(double), stream)) return error;
  cudaMemsetAsync(partial, 0, kParts * sizeof(double), stream);  // a short vector leaves some parts unused
  sum_squares<<<blocks < kParts ? blocks : kParts, 256, 0, stream>>>(x, n, partial);
  divide<<<blocks, 256, 0, stream>>>(x, n, partial, y);
  return cudaFreeAsync(partial, stream);
}

}  // namespace vec
