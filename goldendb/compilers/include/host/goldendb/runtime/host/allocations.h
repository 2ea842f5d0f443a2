// Memory that host code allocates. Each allocation lies between guard bands, and those between fences.
#pragma once

#include <algorithm>
#include <map>

#include "device.h"
#include "streams.h"

namespace goldendb {
namespace {

enum class Space { kDevice, kManaged, kPinned, kFreed };

struct Allocation {
  static constexpr size_t kFence = 16 << 20;

  Span pages, data;
  Space space;
  char poison;

  Span mapping() const { return {pages.start - kFence, pages.size + 2 * kFence}; }

  // Device memory is open only to kernels and copies, so that host code that touches it faults.
  void open(bool is_open) const {
    if (space == Space::kDevice) mprotect(pages.start, pages.size, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

  void check_bands() const {
    if (space == Space::kFreed) return;
    auto is_written = [&](char byte) { return byte != poison; };
    char* end = pages.start + pages.size;
    open(true);
    char* at = std::find_if(pages.start, data.start, is_written);
    if (at == data.start) at = std::find_if(data.start + data.size, end, is_written);
    open(false);
    if (at != end)
      end_launch(GOLDENDB_FAULT, "a write at byte %td of %zu bytes that the function allocated", at - data.start, data.size);
  }
};

std::map<const void*, Allocation> allocations;  // by the start of the mapping
size_t bytes_allocated;

Allocation* allocation_near(const void* address) {
  auto next = allocations.upper_bound(address);
  return next != allocations.begin() && (--next)->second.mapping().holds(address) ? &next->second : nullptr;
}

void open_allocations(bool is_open) {
  for (auto& [start, allocation] : allocations) allocation.open(is_open);
}

// What is not freed may be a static workspace, so it stays until the library is unloaded.
void unmap_allocations(bool only_freed) {
  for (auto next = allocations.begin(); next != allocations.end();) {
    auto entry = next++;
    if (only_freed && entry->second.space != Space::kFreed) continue;
    munmap(entry->second.mapping().start, entry->second.mapping().size);
    allocations.erase(entry);
  }
}

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

cudaError_t allocate(void** address, size_t size, Space space) {
  refuse_in_kernel();
  if (!address) return fail(cudaErrorInvalidValue, "an allocation has nowhere to put its address");
  *address = nullptr;
  if (!size) return cudaSuccess;
  if (size > device.totalGlobalMem - bytes_allocated)
    return fail(cudaErrorMemoryAllocation, "%zu bytes were asked for, which is more than the device has", size);
  size_t page = sysconf(_SC_PAGESIZE), aligned = round_up(size, 256), length = round_up(aligned, page);
  void* mapping = MAP_FAILED;
  if (bytes_allocated + size < sysconf(_SC_PHYS_PAGES) / 2 * page)  // poison touches every page
    mapping = mmap(nullptr, length + 2 * Allocation::kFence, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* first = static_cast<char*>(mapping) + Allocation::kFence;
  if (mapping == MAP_FAILED || mprotect(first, length, PROT_READ | PROT_WRITE))
    end_launch(GOLDENDB_UNSUPPORTED, "the host has no memory for %zu bytes more than the %zu that the function holds",
               size, bytes_allocated);
  memset(first, launch->poison, length);
  Allocation fresh{{first, length}, {first + length - aligned, size}, space, char(launch->poison)};
  fresh.open(false);
  allocations[mapping] = fresh;
  bytes_allocated += size;
  GOLDENDB_TELL(allocated(fresh.data.start, size, Allocation::kFence, space == Space::kDevice));  // host code is not watched
  *address = fresh.data.start;
  return cudaSuccess;
}

cudaError_t release(void* address, bool is_pinned) {
  refuse_in_kernel();
  if (!address) return cudaSuccess;
  Allocation* found = allocation_near(address);
  if (!found || found->data.start != address || found->space == Space::kFreed || (found->space == Space::kPinned) != is_pinned)
    return fail(cudaErrorInvalidValue, "%s got an address that is freed already, or is not for it to free",
                is_pinned ? "cudaFreeHost" : "cudaFree");
  found->check_bands();
  // The addresses stay taken until the call ends, so that a later use faults.
  mmap(found->pages.start, found->pages.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  found->space = Space::kFreed;
  GOLDENDB_TELL(freed(found->data.start));
  bytes_allocated -= found->data.size;
  return cudaSuccess;
}

void explain_address(const char* address) {
  const Allocation* found = allocation_near(address);
  if (!found) return;
  add_to_message(". That is byte %td of %zu bytes that the function allocated%s", address - found->data.start, found->data.size,
                 found->space == Space::kFreed ? " and freed" : found->space == Space::kDevice ? " on the device" : "");
}

}  // namespace
}  // namespace goldendb

cudaError_t cudaMalloc(void** to, size_t size) { return allocate(to, size, Space::kDevice); }
cudaError_t cudaMallocAsync(void** to, size_t size, cudaStream_t stream) { return cudaError_t(issue(stream) ?: cudaMalloc(to, size)); }
cudaError_t cudaMallocManaged(void** to, size_t size, unsigned) { return allocate(to, size, Space::kManaged); }
cudaError_t cudaMallocHost(void** to, size_t size) { return allocate(to, size, Space::kPinned); }
cudaError_t cudaHostAlloc(void** to, size_t size, unsigned) { return cudaMallocHost(to, size); }

cudaError_t cudaMallocPitch(void** to, size_t* pitch, size_t width, size_t height) {
  *pitch = round_up(width, device.textureAlignment);
  size_t size;
  return cudaMalloc(to, __builtin_mul_overflow(*pitch, height, &size) ? ~size_t(0) : size);
}

cudaError_t cudaHostGetDevicePointer(void** to, void* host, unsigned) {
  const Allocation* found = allocation_near(host);
  if (!found || found->space != Space::kPinned)
    return fail(cudaErrorInvalidValue, "cudaHostGetDevicePointer got memory that is not pinned");
  return *to = host, cudaSuccess;
}

cudaError_t cudaFree(void* address) { return release(address, false); }
cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) { return cudaError_t(issue(stream) ?: cudaFree(address)); }
cudaError_t cudaFreeHost(void* address) { return release(address, true); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = device.totalGlobalMem;
  *free = *total - bytes_allocated;
  return cudaSuccess;
}
