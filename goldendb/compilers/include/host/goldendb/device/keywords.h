// CUDA's keywords. Those that expand to a `goldendb_` attribute are read by compilers/host/rewrite.py,
// and mean nothing to the compiler.
#pragma once

#define __global__ __attribute__((goldendb_global))
#define __device__ __attribute__((goldendb_device))
#define __shared__ __attribute__((goldendb_shared))
#define __launch_bounds__(...) __attribute__((goldendb_launch_bounds(__VA_ARGS__)))
#define __cluster_dims__(...) __attribute__((goldendb_cluster_dims))
#define __block_size__(...) __cluster_dims__()
#define __host__
#ifdef GOLDENDB_SANITIZE
#define __constant__ __attribute__((__retain__))  // a mark that shows in the assembly
#else
#define __constant__
#endif
#define __managed__
#define __grid_constant__
#define __maxnreg__(count)
#define __local_maxnreg__(count)
#define __nv_pure__
#define __cdecl
#define __forceinline__ inline
#define __inline_hint__
#define __noinline__
#define __align__(bytes) __attribute__((__aligned__(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#ifndef __clang__
#define __builtin_assume(condition) ((void)0)
#endif
#define __assume(condition) ((void)0)

// To the host compiler, `restrict` would promise that no other thread writes there during a barrier.
#define __restrict__
#define __restrict

#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __CUDACC_VER_BUILD__ 0
#define __CUDACC_EXTENDED_LAMBDA__ 1
#define __CUDA_ARCH_HAS_FEATURE__(feature) __CUDA_ARCH_FEAT_##feature
#define CUDA_VERSION 13000
#define CUDART_VERSION 13000
#define __CUDA_RUNTIME_H__
#define __DRIVER_TYPES_H__
