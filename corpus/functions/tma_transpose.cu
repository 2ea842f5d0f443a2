// Transposes a matrix. The launcher builds a tensor map, through which each block loads its tile.
#include <cuda.h>

constexpr int kTile = 32;

__global__ void transpose_tiles(const __grid_constant__ CUtensorMap map, float* out, int rows, int cols) {
  __shared__ alignas(128) float tile[kTile][kTile];
  __shared__ alignas(8) unsigned long long arrived;
  const unsigned barrier = __cvta_generic_to_shared(&arrived), destination = __cvta_generic_to_shared(tile);
  const int left = blockIdx.x * kTile, top = blockIdx.y * kTile;
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "n"(sizeof tile) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(destination), "l"(&map), "r"(left), "r"(top), "r"(barrier) : "memory");
  }
  __syncthreads();
  for (unsigned done = 0; !done;)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(barrier) : "memory");
  const int row = top + threadIdx.x, col = left + threadIdx.y;
  if (row < rows && col < cols) out[col * rows + row] = tile[threadIdx.x][threadIdx.y];
}

CUresult transpose(const float* in, float* out, int rows, int cols) {
  CUtensorMap map;
  const cuuint64_t extents[] = {cuuint64_t(cols), cuuint64_t(rows)}, pitch[] = {cols * sizeof(float)};
  const cuuint32_t box[] = {kTile, kTile}, steps[] = {1, 1};
  const CUresult status = cuTensorMapEncodeTiled(
      &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, const_cast<float*>(in), extents, pitch, box, steps,
      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status) return status;
  const dim3 tiles((cols + kTile - 1) / kTile, (rows + kTile - 1) / kTile);
  transpose_tiles<<<tiles, dim3(kTile, kTile)>>>(map, out, rows, cols);
  return CUDA_SUCCESS;
}
