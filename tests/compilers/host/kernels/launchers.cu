// Host code as people write it. `run` takes the number of a scenario, which test_launchers.py finds by its name.
#include <cooperative_groups.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cassert>
#include <cub/cub.cuh>
#include <stdexcept>
#include <thread>
#include <vector>
#ifndef __CUDA_ARCH__
#include <list>
#endif

#define LAUNCH(kernel, ...) kernel<<<1, 1>>>(__VA_ARGS__)
#define CHECK(call) if (cudaError_t error = (call)) exit(error)

__global__ void put(int* out, int value = 7) { *out = value; }
__global__ void nothing() {}
__global__ void __launch_bounds__(64) bounded() {}
__global__ void add(int* out, int add) { out[threadIdx.x] += add++; }
__global__ void last(int* out) { *out = blockIdx.x; }
__global__ void with_ptx(int* out) { asm("mov.u32 %0, %%laneid;" : "=r"(*out)); }
__global__ void parent() { nothing<<<1, 1>>>(); }
template <class F> __global__ void apply(int* out, F f) { *out = f(); }
template <int N> __global__ void staged(int* out) {
  extern __shared__ int words[];
  __shared__ int scale;
  words[threadIdx.x] = threadIdx.x, scale = N;
  __syncthreads();
  out[threadIdx.x] = scale * words[1 - threadIdx.x];
}
__global__ void exchange(int* out) {
  out[blockIdx.x] = blockIdx.x + 1;
  cooperative_groups::this_grid().sync();
  out[2 + blockIdx.x] = out[1 - blockIdx.x];
}
__global__ void wide() { cooperative_groups::tiled_partition<64>(cooperative_groups::this_thread_block()).sync(); }
namespace ops {
template <class T, class... More> __global__ void sum(T* out, More... more) { *out = (more + ...); }
}

__constant__ int taps[2];
__device__ int total;
__global__ void weigh() { total = 10 * taps[0] + taps[1]; }

int on_host_only() { return 1; }
__global__ void calls_host(int* out) { *out = on_host_only(); }

__host__ __device__ int side() {
#ifdef __CUDA_ARCH__
  return __CUDA_ARCH__;
#else
  return -1;
#endif
}
#if __CUDA_ARCH__ >= 800
constexpr int kTile = 128;
#else
constexpr int kTile = 64;
#endif
constexpr int kThreads = 2 * kTile;

struct Workspace {
  Workspace() { cudaMalloc(&counter, 4), cudaMemset(counter, 0, 4); }
  ~Workspace() { printf("released with %d\n", cudaFree(counter)); }
  int* counter;
} workspace;
static std::vector<int> primes{2, 3, 5};
thread_local int calls;

struct Pair { int values[2]; };
int* begin(Pair& pair) { return pair.values; }  // called without being named
int* end(Pair& pair) { return pair.values + 2; }

static cublasHandle_t handle, spare;
void elsewhere();
void unreached() { elsewhere(), cublasDestroy(spare); }

enum Scenario {
  kSyntax, kApi, kMemory, kStreams, kQueries, kLimits, kMisuse, kPasses, kFresh, kOrder, kState, kUntakenPaths,
  kLeftBehind, kExit, kThrow, kAssert, kBand, kLeakedBand, kFence, kFreed, kTouch, kCallsHost, kNoConfiguration,
  kCublas, kCub, kTensorMap, kGraph, kPtx, kNested, kThread, kTwoMeanings, kHostHeader, kRegisters,
  kWideTile, kCluster,
};

void run(int* out, int scenario, cudaStream_t stream) {
  int* memory = nullptr;
  switch (scenario) {
    case kSyntax: {
      void (*table[])(int*, int) = {put, add};
      int step = 0;
      put<<<1, 1, 0, stream>>>(out);
      ops::sum<<<dim3(1), 1>>>(out + 1, 1, 2.5, 'a');
      LAUNCH(::put, out + 2, 3.9);
      if (out) (*table[0])<<<1, 1>>>(out + 3, {++step});
      else table[1]<<<1, 1>>>(NULL, 0);
      out ? table[1]<<<1, (8 >> 2)>>>(out + 4, ++step) : nothing<<<0, 0>>>();
      staged<(3 > 2) + 4><<<1, 2, 2 * sizeof(int)>>>(out + 6);
      return apply<<<1, 1>>>(out + 8, [=] __device__() { return step; });
    }
    case kApi: {
      int value = 9, *target = out + 4;
      void *two[] = {&target, &value}, *one[] = {&out};
      CHECK(cudaLaunchCooperativeKernel((void*)exchange, 2, 1, one));
      CHECK(cudaLaunchKernel(put, 1, 1, two));
      cudaLaunchConfig_t config = {1, 1};
      CHECK(cudaLaunchKernelEx(&config, put, out + 5, 6.5));
      break;
    }
    case kMemory: {
      size_t pitch;
      int *pinned, *managed, rows[2][2] = {{1, 2}, {3, 4}};
      CHECK(cudaMallocPitch(&memory, &pitch, 8, 2));
      CHECK(cudaMemcpy2D(memory, pitch, rows, 8, 8, 2, cudaMemcpyHostToDevice));
      CHECK(cudaMemcpy2D(out, 4, memory + 1, pitch, 4, 2, cudaMemcpyDeviceToDevice));
      CHECK(cudaMemcpyToSymbol(taps, rows[1], 8));
      CHECK(cudaMemcpyToSymbol(taps, rows, 4, 4));
      weigh<<<1, 1>>>();
      CHECK(cudaMallocHost(&pinned, 4));
      CHECK(cudaMemcpyFromSymbol(pinned, total, 4));
      CHECK(cudaMallocManaged(&managed, 4));
      *managed = *pinned + 1;
      CHECK(cudaMemcpy(out + 2, managed, 4, cudaMemcpyDefault));
      void* address;
      CHECK(cudaGetSymbolAddress(&address, total));
      CHECK(cudaMemcpy(out + 3, address, 4, cudaMemcpyDeviceToDevice));
      CHECK(cudaMemsetAsync(out + 4, 1, 2, stream));
      cudaFree(memory), cudaFree(managed), cudaFreeHost(pinned);
      break;
    }
    case kStreams: {
      cudaStream_t own;
      cudaEvent_t start, done;
      float time = 0;
      cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), cudaEventCreate(&start), cudaEventCreate(&done);
      cudaEventRecord(start, own);
      put<<<1, 1, 0, own>>>(out);
      cudaEventRecord(done, own), cudaStreamWaitEvent(stream, done), cudaEventElapsedTime(&time, start, done);
      add<<<1, 1, 0, stream>>>(out, time > 0);
      CHECK(cudaStreamDestroy(own));
      put<<<1, 1, 0, own>>>(out);
      out[1] = cudaGetLastError();
      break;
    }
    case kQueries: {
      cudaDeviceProp device;
      cudaGetDeviceProperties(&device, 0);
      out[0] = device.major, out[1] = device.multiProcessorCount;
      cudaDeviceGetAttribute(out + 2, cudaDevAttrMaxGridDimY, 0);
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(out + 3, put, 256, 0);
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(out + 4, put, 32, 48 << 10);
      cudaOccupancyMaxPotentialBlockSize(out + 5, out + 6, bounded);
      break;
    }
    case kLimits: {
      int* errors = out + 2;
      auto note = [&] { *errors++ = cudaGetLastError(); };
      nothing<<<dim3(1, 65535), 1>>>(), note();
      put<<<dim3(1, 1, 65536), 1>>>(errors + 20), note();
      nothing<<<0, 1>>>(), note();
      nothing<<<1, dim3(32, 33)>>>(), note();
      bounded<<<1, 65>>>(), note();
      cudaFuncSetAttribute(staged<1>, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10), note();
      staged<2><<<1, 2, (48 << 10) + 1>>>(out), note();
      staged<1><<<1, 2, 64 << 10>>>(out), note();
      cudaFuncSetAttribute(staged<1>, cudaFuncAttributeMaxDynamicSharedMemorySize, 228 << 10), note();
      cudaLaunchCooperativeKernel(nothing, 265, 1024, nullptr), note();
      break;
    }
    case kMisuse:
      out[0] = cudaMalloc(&memory, size_t(1) << 40);
      cudaMalloc(&memory, 8);
      out[1] = cudaMemset(memory + 1, 0, 8);
      out[2] = cudaMemcpy(primes.data(), memory, 8, cudaMemcpyHostToDevice);
      out[3] = cudaMemcpyToSymbol(taps, primes.data(), 12);
      out[4] = cudaMemcpyToSymbol(&total, primes.data(), 4);
      out[5] = cudaFree(memory), out[6] = cudaFree(memory), out[7] = cudaSetDevice(1);
      cudaGetLastError();
      break;
    case kPasses:
#ifndef __CUDA_ARCH__
      out[0] = side();
#endif
      apply<<<1, 1>>>(out + 1, [] __device__() { return side(); });
      break;
    case kFresh:
      cudaMallocAsync(&memory, 4, stream), cudaMemcpy(out, memory, 4, cudaMemcpyDeviceToDevice), cudaFreeAsync(memory, stream);
      break;
    case kOrder: last<<<4, 1>>>(out), last<<<3, 1>>>(out + 1); break;
    case kState: {
      Pair pair{{primes[1]}};
      end(pair)[-1] = primes[2];
      for (int value : pair) add<<<1, 1>>>(workspace.counter, value);
      cudaMemcpy(out, workspace.counter, 4, cudaMemcpyDeviceToDevice);
      out[1] = ++calls;
      break;
    }
    case kUntakenPaths:
      nvtxRangePush("paths");
      if (!out) cublasDestroy(handle);
      else put<<<1, 1>>>(out);
      for (int i = 0; i < out[1]; ++i) {
        cublasStatus_t status = cublasCreate(&spare);
#pragma unroll
        for (int j = 0; j < 2; ++j) out[j] = status;
      }
      break;

    case kLeftBehind: nothing<<<dim3(1, 70000), 1>>>(); break;
    case kExit: nothing<<<1, 2048>>>(); CHECK(cudaGetLastError()); break;
    case kThrow: throw std::runtime_error("no such layout");
    case kAssert: assert(scenario < 0); break;
    case kBand: cudaMalloc(&memory, 40), put<<<1, 1>>>(memory + 10), cudaFree(memory); break;
    case kLeakedBand: cudaMalloc(&memory, 40), put<<<1, 1>>>(memory - 1); break;
    case kFence: cudaMalloc(&memory, 256), put<<<1, 1>>>(memory + 64); break;
    case kFreed: cudaMalloc(&memory, 4), cudaFree(memory), put<<<1, 1>>>(memory); break;
    case kTouch: cudaMalloc(&memory, 4), *out = *memory; break;
    case kCallsHost: calls_host<<<1, 1>>>(out); break;
    case kNoConfiguration: nothing(); break;

    case kCublas: cublasSscal(handle, 1, nullptr, nullptr, 1); break;
    case kCub: { size_t size; cub::DeviceReduce::Sum(nullptr, size, out, out, 1); break; }
    case kTensorMap: { CUtensorMap map; break; }
    case kGraph: cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal); break;
    case kPtx: with_ptx<<<1, 1>>>(out); break;
    case kNested: parent<<<1, 1>>>(); break;
    case kThread: std::thread([] {}).join(); break;
    case kTwoMeanings: nothing<<<1, kThreads>>>(); break;
#ifndef __CUDA_ARCH__
    case kHostHeader: *out = std::list<int>(3).size(); break;
#endif
    case kRegisters: { cudaFuncAttributes found; cudaFuncGetAttributes(&found, put); *out = found.numRegs; break; }
    case kWideTile: wide<<<1, 64>>>(); break;
    case kCluster: {
      cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
      cluster.val.clusterDim = {2, 1, 1};
      cudaLaunchConfig_t config = {2, 1, 0, stream, &cluster, 1};
      cudaLaunchKernelEx(&config, nothing);
    }
  }
}

int main() { unreached(); }
