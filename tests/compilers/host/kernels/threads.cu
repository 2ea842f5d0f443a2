// Indices, shared memory, barriers, warp operations, atomics and cooperative groups.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
namespace cg = cooperative_groups;

constexpr unsigned kAll = 0xFFFFFFFF;

__global__ void indices(int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int* row = out + 7 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
  row[0] = blockIdx.z, row[1] = blockIdx.y, row[2] = blockIdx.x;
  row[3] = threadIdx.z, row[4] = threadIdx.y, row[5] = threadIdx.x;
  row[6] = __shfl_sync(kAll, thread, 0);
}

__shared__ int at_file_scope[64];
extern __shared__ int dynamic_at_file_scope[];

template <class T> struct SharedMemory {
  __device__ operator T*() {
    extern __shared__ __align__(16) unsigned char bytes[];
    return reinterpret_cast<T*>(bytes);
  }
};

// entry: rotate<int, 64>
template <class T, int N> __global__ void rotate(T* __restrict__ out) {
  static __shared__ T first[N], second[N];
  __shared__ alignas(16) T third[N];
  extern __shared__ T rows[][8];
  T* dynamic = SharedMemory<T>();
  int t = threadIdx.x, next = (t + 1) % N;
  first[t] = t + 100 * blockIdx.x;
  __syncthreads();
  second[t] = first[next];
  __syncthreads();
  third[t] = second[next];
  __syncthreads();
  at_file_scope[t] = third[next];
  __syncthreads();
  dynamic[t] = at_file_scope[next];
  __syncthreads();
  rows[8 + t / 8][t % 8] = dynamic_at_file_scope[next];
  __syncthreads();
  out[blockIdx.x * N + t] = dynamic[N + next];
}

__global__ void through_restrict(int* __restrict__ out) {
  out[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x ^ 32] = 2;
  __syncthreads();
  out[threadIdx.x] += 10;
}

__global__ void barrier_votes(int* out) {
  int t = threadIdx.x;
  if (t >= 64) return;
  int* row = out + 5 * t;
  row[0] = __syncthreads_count(t % 3 == 0);
  row[1] = !!__syncthreads_and(t < 64);
  row[2] = !!__syncthreads_and(t != 40);
  row[3] = !!__syncthreads_or(t == 40);
  row[4] = !!__syncthreads_or(t > 64);
}

__global__ void shuffles(int* out) {
  int t = threadIdx.x;
  int* row = out + 10 * t;
  row[0] = __shfl_sync(kAll, t, 35);
  row[1] = __shfl_sync(kAll, t, 9, 8);
  row[2] = __shfl_up_sync(kAll, t, 3);
  row[3] = __shfl_up_sync(kAll, t, 3, 8);
  row[4] = __shfl_down_sync(kAll, t, 5, 16);
  row[5] = __shfl_xor_sync(kAll, t, 8, 8);
  row[6] = __shfl_xor_sync(kAll, t * 0x100000001ll, 1) >> 32;
  row[7] = __shfl_xor_sync(kAll, t + 0.5, 2) * 2;
  row[8] = __high2float(__shfl_xor_sync(kAll, __floats2half2_rn(0, t), 4));
  if (t % 2) row[9] = __shfl_sync(0xAAAAAAAA, t, 31);
  else row[9] = __shfl_sync(0x55555555, t, 2);
}

// In a block of 40, the second warp has 8 lanes.
__global__ void votes(unsigned* out) {
  int t = threadIdx.x, equal;
  unsigned mask = t < 32 ? kAll : 0xFF;
  unsigned* row = out + 10 * t;
  row[0] = __ballot_sync(kAll, t % 3 == 0);
  row[1] = !!__any_sync(mask, t == 33);
  row[2] = !!__all_sync(mask, t > 5);
  row[3] = __match_any_sync(mask, t / 4);
  row[4] = __match_all_sync(mask, t > 20, &equal);
  row[5] = !!equal;
  row[6] = __reduce_add_sync(mask, t);
  row[7] = __reduce_min_sync(mask, t - 3);
  row[8] = __reduce_max_sync(mask, unsigned(t - 3));
  row[9] = __reduce_or_sync(mask, 1u << t / 4);
}

__global__ void atomics(int* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(out, i);
  atomicSub_system(out + 1, 2);
  atomicMin(out + 2, 7 - i);
  atomicMax(out + 3, i);
  atomicOr(out + 4, 1 << i % 20);
  atomicXor(out + 5, i * i);
  atomicInc((unsigned*)out + 6, 16);
  atomicDec((unsigned*)out + 7, 16);
  for (int seen = 0, old; (old = atomicCAS(out + 8, seen, seen + 3)) != seen;) seen = old;
}

__global__ void real_atomics(double* out) {
  __shared__ float single;
  __shared__ __half narrow;
  __shared__ __nv_bfloat162 pair;
  if (threadIdx.x == 0) single = 0, narrow = 0, pair = __float2bfloat162_rn(0);
  __syncthreads();
  atomicAdd(out, 0.25);
  atomicAdd_block(&single, 0.5f);
  atomicAdd(&narrow, __float2half(1));
  atomicAdd(&pair, __floats2bfloat162_rn(1, 2));
  __syncthreads();
  if (threadIdx.x == 0) out[1] = single, out[2] = __half2float(narrow), out[3] = __high2float(pair);
}

// Warps take turns against the order in which they start, and each waits for the one after it.
__global__ void relay(int* out) {
  int warp = threadIdx.x / 32;
  if (threadIdx.x % 32) return;
  while (atomicAdd(out, 0) != 3 - warp) {}
  atomicExch(out + 1, atomicAdd(out + 1, 0) * 10 + warp + 1);
  __threadfence();
  atomicAdd(out, 1);
}

// A barrier across blocks, made by hand.
__global__ void meet(int* arrived, int* out) {
  __shared__ int kept;
  if (threadIdx.x == 0) {
    kept = blockIdx.x;
    atomicAdd(arrived, 1);
    while (atomicCAS(arrived, -1, -1) < gridDim.x) __nanosleep(20);
  }
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = kept;
}

__device__ int first_of(cg::thread_group group, int* scratch, int value) {
  if (group.thread_rank() == 0) *scratch = value;
  group.sync();
  return *scratch;
}

__global__ void tiles(int* out) {
  __shared__ int scratch[16];
  cg::thread_block block = cg::this_thread_block();
  cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
  auto tile = cg::tiled_partition<8>(warp);
  int t = block.thread_rank();
  int* row = out + 9 * t;
  row[0] = tile.thread_rank() + 10 * tile.meta_group_rank() + 100 * warp.meta_group_size();
  row[1] = cg::reduce(tile, t, cg::plus<int>());
  row[2] = cg::reduce(warp, t, cg::greater<int>());
  row[3] = cg::inclusive_scan(tile, t);
  row[4] = cg::exclusive_scan(warp, 1);
  row[5] = tile.shfl_down(t, 2);
  row[6] = tile.ballot(t % 2);
  row[7] = first_of(cg::tiled_partition(block, 4), scratch + t / 4, t);
  row[8] = cg::reduce(cg::labeled_partition(warp, t % 32 % 3), 1, cg::plus<int>());
}

__global__ void grid_rotate(int* values) {
  __shared__ int kept[32];
  cg::grid_group grid = cg::this_grid();
  int i = grid.thread_rank();
  for (int round = 0; round < 3; ++round) {
    kept[threadIdx.x] = values[(i + 32) % grid.size()];
    grid.sync();
    values[i] = kept[threadIdx.x];
    cg::sync(grid);
  }
}
