__device__ inline float2 multiply(float2 a, float2 b) {
  return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// A radix-2 FFT of each row of 2^log_n >= 2 points. One block a row, which must fit in its shared memory.
__global__ void fft(int log_n, const float2* __restrict__ samples, float2* __restrict__ spectrum) {
  extern __shared__ float2 points[];
  const int n = 1 << log_n;
  samples += blockIdx.x * n;
  spectrum += blockIdx.x * n;

  for (int i = threadIdx.x; i < n; i += blockDim.x) points[__brev(i) >> (32 - log_n)] = samples[i];
  __syncthreads();

  for (int span = 1; span < n; span *= 2) {
    for (int pair = threadIdx.x; pair < n / 2; pair += blockDim.x) {
      const int k = pair & (span - 1), low = 2 * pair - k, high = low + span;
      float2 twiddle;
      sincospif(-static_cast<float>(k) / span, &twiddle.y, &twiddle.x);
      const float2 even = points[low], odd = multiply(twiddle, points[high]);
      points[low] = make_float2(even.x + odd.x, even.y + odd.y);
      points[high] = make_float2(even.x - odd.x, even.y - odd.y);
    }
    __syncthreads();
  }
  for (int i = threadIdx.x; i < n; i += blockDim.x) spectrum[i] = points[i];
}
