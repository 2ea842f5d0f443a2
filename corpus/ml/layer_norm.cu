#include "../common/reduce.cuh"

// One block a row. The variance is summed about the mean, since E[x^2] - E[x]^2 cancels badly.
__global__ void layer_norm(int cols, float epsilon, const float* __restrict__ x,
                           const float* __restrict__ gamma, const float* __restrict__ beta,
                           float* __restrict__ y) {
  x += blockIdx.x * cols;
  y += blockIdx.x * cols;

  float sum = 0.0f;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) sum += x[i];
  const float mean = block_reduce(sum, Sum{}) / cols;

  float squares = 0.0f;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) squares += (x[i] - mean) * (x[i] - mean);
  const float scale = rsqrtf(block_reduce(squares, Sum{}) / cols + epsilon);

  for (int i = threadIdx.x; i < cols; i += blockDim.x) y[i] = (x[i] - mean) * scale * gamma[i] + beta[i];
}
