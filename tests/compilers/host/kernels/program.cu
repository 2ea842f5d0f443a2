// A whole program, as people write them: host code, libraries, and kernels that the host cannot run.
#include <cuda_runtime.h>
#include <curand_kernel.h>
#include <device_launch_parameters.h>
#include <mma.h>
#include <thrust/device_vector.h>

#include <cassert>
#include <cub/block/block_reduce.cuh>
#include <iostream>
#include <vector>

using namespace nvcuda;
using namespace std;

#define CHECK(call)                                                         \
  if (cudaError_t error = (call)) {                                         \
    cerr << __FILE__ << ":" << __LINE__ << " " << cudaGetErrorString(error); \
    exit(1);                                                                \
  }

int defined_elsewhere();
static int starts_early = defined_elsewhere();
static vector<int> sizes{1, 2, 3};
static cudaDeviceProp properties;
const char* usage = R"x(k<<<1, 1>>>() { extern __shared__ " })x";

class Timer {
 public:
  Timer() : stream_{nullptr}, count_(0) { CHECK(cudaEventCreate(&start_)); }
  ~Timer() { cudaEventDestroy(start_); }
  bool operator<(const Timer& other) const { return cudaEventQuery(other.start_) == cudaSuccess; }

 private:
  cudaEvent_t start_;
  cudaStream_t stream_;
  int count_;
} timer;

struct Affine {
  float scale, shift;
  __host__ __device__ Affine(float scale, float shift = 0) : scale{scale}, shift{shift} {}
  __device__ float operator()(float x) const;
  void upload() const { cudaDeviceSynchronize(); }
};
__device__ float Affine::operator()(float x) const { return scale * x + shift; }

namespace blas {
__constant__ float weights[3] = {1, 2, 3};
static __device__ int calls;
__managed__ double total;

namespace {
template <class T, int Unroll = (1 < 2), class = enable_if_t<(Unroll > 0)>>
static __global__ void __launch_bounds__(128) apply(Affine f, const T* __restrict__ in, T* out) {
  auto weigh = [=] __device__(T x) { return x * weights[2]; };
  assert(in != nullptr);
#pragma unroll
  for (int i = 0; i < Unroll; ++i) out[threadIdx.x * Unroll + i] = weigh(f(in[threadIdx.x * Unroll + i]));
  asm volatile("" ::: "memory");
  atomicAdd(&calls, 1);
}
}  // namespace
}  // namespace blas

__device__ __forceinline__ unsigned lane_id() {
  unsigned id;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(id));
  return id;
}
extern "C" __global__ void with_ptx(unsigned* out) { *out = lane_id(); }

using Reduce = cub::BlockReduce<int, 64>;
__global__ void with_cub(int* out) {
  __shared__ Reduce::TempStorage storage;
  *out = Reduce(storage).Sum(1);
}

__global__ void with_curand(curandState* states, float* out) { *out = curand_uniform(states); }
__global__ void with_texture(cudaTextureObject_t image, float* out) { *out = tex2D<float>(image, 0, 0); }

template <class T> void apply(thrust::device_vector<T>& values) {
  T* data = thrust::raw_pointer_cast(values.data());
  blas::apply<T, 2><<<1, dim3(values.size() / 2), 0, 0>>>(Affine(2), data, data);
}

int main(int argc, char** argv) {
  thrust::device_vector<float> values(64);
  apply(values);
  CHECK(cudaDeviceSynchronize());
  cout << usage << endl;
}
