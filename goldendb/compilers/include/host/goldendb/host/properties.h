// The device that host code sees: an H100's limits, with the compute capability that the kernels are built for.
#pragma once

// The attribute, its number, the member of cudaDeviceProp with its type, and the value.
#define GOLDENDB_PROPERTIES(X)                                                                     \
  X(cudaDevAttrMaxThreadsPerBlock, 1, int, maxThreadsPerBlock, 1024)                               \
  X(cudaDevAttrMaxSharedMemoryPerBlock, 8, size_t, sharedMemPerBlock, 48 << 10)                    \
  X(cudaDevAttrTotalConstantMemory, 9, size_t, totalConstMem, 64 << 10)                            \
  X(cudaDevAttrWarpSize, 10, int, warpSize, 32)                                                    \
  X(cudaDevAttrMaxPitch, 11, size_t, memPitch, 0x7FFFFFFF)                                         \
  X(cudaDevAttrMaxRegistersPerBlock, 12, int, regsPerBlock, 65536)                                 \
  X(cudaDevAttrTextureAlignment, 14, size_t, textureAlignment, 512)                                \
  X(cudaDevAttrMultiProcessorCount, 16, int, multiProcessorCount, 132)                             \
  X(cudaDevAttrIntegrated, 18, int, integrated, 0)                                                 \
  X(cudaDevAttrCanMapHostMemory, 19, int, canMapHostMemory, 1)                                     \
  X(cudaDevAttrConcurrentKernels, 31, int, concurrentKernels, 1)                                   \
  X(cudaDevAttrEccEnabled, 32, int, ECCEnabled, 1)                                                 \
  X(cudaDevAttrGlobalMemoryBusWidth, 37, int, memoryBusWidth, 5120)                                \
  X(cudaDevAttrL2CacheSize, 38, int, l2CacheSize, 50 << 20)                                        \
  X(cudaDevAttrMaxThreadsPerMultiProcessor, 39, int, maxThreadsPerMultiProcessor, 2048)            \
  X(cudaDevAttrAsyncEngineCount, 40, int, asyncEngineCount, 3)                                     \
  X(cudaDevAttrUnifiedAddressing, 41, int, unifiedAddressing, 1)                                   \
  X(cudaDevAttrComputeCapabilityMajor, 75, int, major, goldendb::architecture / 100)               \
  X(cudaDevAttrComputeCapabilityMinor, 76, int, minor, goldendb::architecture / 10 % 10)           \
  X(cudaDevAttrStreamPrioritiesSupported, 78, int, streamPrioritiesSupported, 1)                   \
  X(cudaDevAttrMaxSharedMemoryPerMultiprocessor, 81, size_t, sharedMemPerMultiprocessor, 228 << 10) \
  X(cudaDevAttrMaxRegistersPerMultiprocessor, 82, int, regsPerMultiprocessor, 65536)               \
  X(cudaDevAttrManagedMemory, 83, int, managedMemory, 1)                                           \
  X(cudaDevAttrPageableMemoryAccess, 88, int, pageableMemoryAccess, 0)                             \
  X(cudaDevAttrConcurrentManagedAccess, 89, int, concurrentManagedAccess, 1)                       \
  X(cudaDevAttrCooperativeLaunch, 95, int, cooperativeLaunch, 1)                                   \
  X(cudaDevAttrMaxSharedMemoryPerBlockOptin, 97, size_t, sharedMemPerBlockOptin, 227 << 10)        \
  X(cudaDevAttrMaxBlocksPerMultiprocessor, 106, int, maxBlocksPerMultiProcessor, 32)               \
  X(cudaDevAttrReservedSharedMemoryPerBlock, 111, size_t, reservedSharedMemPerBlock, 1024)         \
  X(cudaDevAttrMemoryPoolsSupported, 115, int, memoryPoolsSupported, 1)

enum cudaDeviceAttr {
  GOLDENDB_PROPERTIES(GOLDENDB_ENUMERATOR)
  cudaDevAttrMaxBlockDimX = 2, cudaDevAttrMaxBlockDimY, cudaDevAttrMaxBlockDimZ,
  cudaDevAttrMaxGridDimX, cudaDevAttrMaxGridDimY, cudaDevAttrMaxGridDimZ,
  cudaDevAttrClockRate = 13, cudaDevAttrComputeMode = 20, cudaDevAttrMemoryClockRate = 36
};
enum cudaComputeMode {
  cudaComputeModeDefault, cudaComputeModeExclusive, cudaComputeModeProhibited, cudaComputeModeExclusiveProcess
};

#define GOLDENDB_MEMBER(attribute, number, type, member, value) type member;
struct cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem;
  int maxThreadsDim[3], maxGridSize[3];
  GOLDENDB_PROPERTIES(GOLDENDB_MEMBER)
};
