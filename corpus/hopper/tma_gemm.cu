// C = A * B', with every tile moved by the tensor memory accelerator, which also minds the matrices' edges.
#include <cuda.h>
#include <cuda_fp16.h>

constexpr int kDepth = 64;  // halves in a row of a tile: 128 bytes

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void load(void* tile, const CUtensorMap& map, int row, int col, unsigned barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               ::"r"(shared_address(tile)), "l"(&map), "r"(col), "r"(row), "r"(barrier) : "memory");
}

// The 128-byte swizzle exchanges a row's 16-byte chunks by the row's number.
__device__ float element(const __half (*tile)[kDepth], int row, int col) {
  return __half2float(tile[row][col ^ (row % 8 * 8)]);
}

template <int Tile>
__global__ void tma_gemm(const __grid_constant__ CUtensorMap a_map, const __grid_constant__ CUtensorMap b_map,
                         const __grid_constant__ CUtensorMap c_map, int k) {
  __shared__ alignas(1024) __half a[Tile][kDepth];
  __shared__ alignas(1024) __half b[Tile][kDepth];
  __shared__ alignas(128) float c[Tile][Tile];
  __shared__ alignas(8) unsigned long long arrived;
  const unsigned barrier = shared_address(&arrived);
  const int top = blockIdx.y * Tile, left = blockIdx.x * Tile;
  const bool leads = threadIdx.x == 0 && threadIdx.y == 0;
  if (leads) asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");

  float sum = 0;
  for (int step = 0; step * kDepth < k; ++step) {
    __syncthreads();
    if (leads) {
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "n"(2 * sizeof a) : "memory");
      load(a, a_map, top, step * kDepth, barrier);
      load(b, b_map, left, step * kDepth, barrier);
    }
    for (unsigned done = 0; !done;)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done) : "r"(barrier), "r"(step % 2) : "memory");
    for (int i = 0; i < kDepth; ++i) sum += element(a, threadIdx.y, i) * element(b, threadIdx.x, i);
  }

  c[threadIdx.y][threadIdx.x] = sum;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (leads) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(&c_map), "r"(left), "r"(top), "r"(shared_address(c)) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  }
}
