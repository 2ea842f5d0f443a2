namespace blas {

// c = alpha * a * b + beta * c, for row-major a[m][k], b[k][n] and c[m][n]. A block is Tile x Tile.
template <typename T, int Tile>
__global__ void gemm(int m, int n, int k, T alpha, const T* __restrict__ a, const T* __restrict__ b, T beta,
                     T* __restrict__ c) {
  __shared__ T a_tile[Tile][Tile];
  __shared__ T b_tile[Tile][Tile];
  const int tx = threadIdx.x, ty = threadIdx.y;
  const int row = blockIdx.y * Tile + ty;
  const int col = blockIdx.x * Tile + tx;

  T sum = 0;
  for (int start = 0; start < k; start += Tile) {
    a_tile[ty][tx] = row < m && start + tx < k ? a[row * k + start + tx] : T(0);
    b_tile[ty][tx] = start + ty < k && col < n ? b[(start + ty) * n + col] : T(0);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Tile; ++i) sum += a_tile[ty][i] * b_tile[i][tx];
    __syncthreads();
  }
  if (row < m && col < n) c[row * n + col] = alpha * sum + beta * c[row * n + col];
}

}  // namespace blas
