// Kernels with mistakes that only show when they run.
#include <assert.h>
#include <cooperative_groups.h>

__global__ void asserts(int* out) { assert(threadIdx.x != 3 || blockIdx.x != 1); }
__global__ void traps(int* out) { __trap(); }
__global__ void wild(int* out) { *reinterpret_cast<int*>(64 + (size_t)out[0]) = 1; }
__global__ void divides(int* out) { out[1] = out[2] / out[0]; }
__global__ void wrong_mask(int* out) { __syncwarp(1); }
__global__ void not_cooperative(int* out) { cooperative_groups::this_grid().sync(); }

__global__ void deadlocks(int* out) {
  if (threadIdx.x < 16) out[0] = __shfl_sync(0xFFFFFFFF, 1, 0);
  __syncthreads();
}

__device__ int recurse(int* parent) {
  int frame[30000];
  frame[0] = __isLocal(frame) + __isLocal(parent);  // so that the frame cannot be optimised away
  return frame[0] == 9 ? 0 : recurse(frame) + frame[0];
}

__global__ void overflows(int* out) {
  __syncthreads();
  out[1] = recurse(out);
}

__global__ void writes_shared(int* out) {
  extern __shared__ int values[];
  values[out[0]] = 1;
}

// entry: bounded
__global__ void __launch_bounds__(64, 2) bounded(int* out) { *out = 1; }

__global__ void reads_unset_shared(int* out) {
  __shared__ int fixed[4];
  extern __shared__ int dynamic[];
  out[2 * blockIdx.x] = fixed[1];
  out[2 * blockIdx.x + 1] = dynamic[1];
  fixed[1] = dynamic[1] = 0;
}

__global__ void lacks_barrier(int* out) {
  __shared__ int value;
  if (threadIdx.x == 0) value = 5;
  out[threadIdx.x] = value;
}

__global__ void races_across_blocks(int* out) { *out = blockIdx.x; }
__global__ void shuffles_from_nobody(int* out) { out[threadIdx.x] = __shfl_down_sync(0xFF, 1, 4); }
__global__ void prints(int* out) { printf("thread %d\n", threadIdx.x); }
