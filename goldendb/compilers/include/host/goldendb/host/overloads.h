// The C++ forms of the functions in api.h, and the hints that mean nothing on the host.
#pragma once

template <class T> cudaError_t cudaMalloc(T** to, size_t size) { return cudaMalloc((void**)to, size); }
template <class T> cudaError_t cudaMallocAsync(T** to, size_t size, cudaStream_t stream) {
  return cudaMallocAsync((void**)to, size, stream);
}
template <class T> cudaError_t cudaMallocManaged(T** to, size_t size, unsigned flags = cudaMemAttachGlobal) {
  return cudaMallocManaged((void**)to, size, flags);
}
template <class T> cudaError_t cudaMallocPitch(T** to, size_t* pitch, size_t width, size_t height) {
  return cudaMallocPitch((void**)to, pitch, width, height);
}
template <class T> cudaError_t cudaHostAlloc(T** to, size_t size, unsigned flags) {
  return cudaHostAlloc((void**)to, size, flags);
}
template <class T> cudaError_t cudaMallocHost(T** to, size_t size, unsigned flags = 0) {
  return cudaHostAlloc((void**)to, size, flags);
}
template <class T> cudaError_t cudaHostGetDevicePointer(T** to, void* host, unsigned flags) {
  return cudaHostGetDevicePointer((void**)to, host, flags);
}

inline cudaError_t cudaGetSymbolAddress(void** to, goldendb::Variable symbol) { return goldendb::locate(to, symbol, 0, 0); }
template <class T> cudaError_t cudaGetSymbolSize(size_t* size, const T& symbol) {
  void* address;
  return *size = sizeof symbol, cudaGetSymbolAddress(&address, symbol);
}
inline cudaError_t cudaMemcpyToSymbolAsync(goldendb::Variable symbol, const void* from, size_t count, size_t offset = 0,
                                           cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t stream = 0) {
  void* to;
  cudaError_t error = goldendb::locate(&to, symbol, offset, count);
  return error ? error : cudaMemcpyAsync(to, from, count, kind, stream);
}
inline cudaError_t cudaMemcpyFromSymbolAsync(void* to, goldendb::Variable symbol, size_t count, size_t offset = 0,
                                             cudaMemcpyKind kind = cudaMemcpyDeviceToHost, cudaStream_t stream = 0) {
  void* from;
  cudaError_t error = goldendb::locate(&from, symbol, offset, count);
  return error ? error : cudaMemcpyAsync(to, from, count, kind, stream);
}
inline cudaError_t cudaMemcpyToSymbol(goldendb::Variable symbol, const void* from, size_t count, size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpyToSymbolAsync(symbol, from, count, offset, kind);
}
inline cudaError_t cudaMemcpyFromSymbol(void* to, goldendb::Variable symbol, size_t count, size_t offset = 0,
                                        cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return cudaMemcpyFromSymbolAsync(to, symbol, count, offset, kind);
}

inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned flags) { return cudaEventCreateWithFlags(event, flags); }

template <class T>
cudaError_t cudaLaunchKernel(T* kernel, dim3 grid, dim3 block, void** arguments, size_t shared = 0, cudaStream_t stream = 0) {
  return cudaLaunchKernel((const void*)kernel, grid, block, arguments, shared, stream);
}
template <class T>
cudaError_t cudaLaunchCooperativeKernel(T* kernel, dim3 grid, dim3 block, void** arguments, size_t shared = 0,
                                        cudaStream_t stream = 0) {
  return cudaLaunchCooperativeKernel((const void*)kernel, grid, block, arguments, shared, stream);
}
template <class... P, class... A>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(P...), A&&... arguments) {
  return [&](P... converted) {
    void* addresses[] = {(void*)&converted..., nullptr};
    return cudaLaunchKernelExC(config, (const void*)kernel, addresses);
  }(static_cast<A&&>(arguments)...);
}

template <class T> cudaError_t cudaFuncSetAttribute(T* kernel, cudaFuncAttribute attribute, int value) {
  return cudaFuncSetAttribute((const void*)kernel, attribute, value);
}
template <class T> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, T* kernel) {
  return cudaFuncGetAttributes(attributes, (const void*)kernel);
}
template <class T> cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* count, T kernel, int block, size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(count, (const void*)kernel, block, shared);
}
template <class T>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* count, T kernel, int block, size_t shared, unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(count, (const void*)kernel, block, shared);
}
template <class T>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* grid, int* block, T kernel, size_t shared = 0, int limit = 0) {
  return goldendb::best_block_size(grid, block, (const void*)kernel, shared, limit);
}

template <class T> cudaError_t cudaFuncSetCacheConfig(T*, cudaFuncCache) { return cudaSuccess; }
inline cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }
inline cudaError_t cudaProfilerStart() { return cudaSuccess; }
inline cudaError_t cudaProfilerStop() { return cudaSuccess; }
