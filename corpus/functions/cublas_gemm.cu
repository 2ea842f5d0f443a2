// c = a b for row-major matrices, which cuBLAS sees as the product of their transposes in the other order.
#include <cublas_v2.h>

cublasStatus_t gemm(const float* a, const float* b, float* c, int m, int n, int k, cudaStream_t stream) {
  cublasHandle_t handle;
  if (cublasStatus_t status = cublasCreate(&handle)) return status;
  cublasSetStream(handle, stream);
  const float alpha = 1, beta = 0;
  const cublasStatus_t status = cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &alpha, b, n, a, k, &beta, c, n);
  cublasDestroy(handle);
  return status;
}
