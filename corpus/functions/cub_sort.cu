// Sorts values by their keys, with CUB's usual two calls: one for the size of the workspace, and one for the work.
#include <cub/device/device_radix_sort.cuh>

cudaError_t sort_pairs(const unsigned* keys, const int* values, unsigned* sorted_keys, int* sorted_values, int n) {
  void* workspace = nullptr;
  size_t bytes = 0;
  auto sort = [&] {
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, sorted_keys, values, sorted_values, n, 0, 32);
  };
  if (cudaError_t error = sort()) return error;
  if (cudaError_t error = cudaMalloc(&workspace, bytes)) return error;
  const cudaError_t status = sort();
  cudaFree(workspace);
  return status;
}
