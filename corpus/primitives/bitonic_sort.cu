// Sorts each row, which must hold no NaN, in shared memory. One block a row.
// `padded` is a power of two, at least `cols`; the block needs that many floats.
__global__ void bitonic_sort(float* keys, int cols, int padded) {
  extern __shared__ float tile[];
  const float infinity = __int_as_float(0x7f800000);
  float* row = keys + blockIdx.x * cols;

  for (int i = threadIdx.x; i < padded; i += blockDim.x) tile[i] = i < cols ? row[i] : infinity;
  __syncthreads();

  for (int run = 2; run <= padded; run *= 2) {
    for (int stride = run / 2; stride > 0; stride /= 2) {
      for (int pair = threadIdx.x; pair < padded / 2; pair += blockDim.x) {
        const int low = 2 * pair - (pair & (stride - 1)), high = low + stride;
        const bool ascending = (low & run) == 0;
        const float a = tile[low], b = tile[high];
        if ((a > b) == ascending) {
          tile[low] = b;
          tile[high] = a;
        }
      }
      __syncthreads();
    }
  }
  for (int i = threadIdx.x; i < cols; i += blockDim.x) row[i] = tile[i];
}
