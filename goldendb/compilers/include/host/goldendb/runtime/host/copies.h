// Copies and memsets. The case's own buffers are unknown here: their guard bands and the sanitizer catch an overrun.
#pragma once

#include "allocations.h"

namespace goldendb {
namespace {

// One side of a copy.
struct Rows {
  Rows(const void* first, size_t pitch) : start((char*)first), pitch(pitch), owner(allocation_near(first)) {}

  cudaError_t check(size_t width, size_t height, bool is_on_host) const {
    if (!start) return fail(cudaErrorInvalidValue, "a copy or memset got a null pointer");
    if (width > pitch) return fail(cudaErrorInvalidPitchValue, "a row of %zu bytes has a pitch of %zu", width, pitch);
    if (!owner) return cudaSuccess;
    size_t size = (height - 1) * pitch + width, offset = start - owner->data.start;
    if (owner->space == Space::kFreed) return fail(cudaErrorInvalidValue, "a copy or memset got memory that is freed");
    if (offset > owner->data.size || size > owner->data.size - offset)
      return fail(cudaErrorInvalidValue, "a copy or memset of %zu bytes starts at byte %td of an allocation of %zu", size,
                  offset, owner->data.size);
    if (is_on_host && owner->space == Space::kDevice)
      return fail(cudaErrorInvalidValue, "a copy's direction says that device memory is the host's");
    return cudaSuccess;
  }

  void open(bool is_open) const {
    if (owner) owner->open(is_open);
  }

  void announce(size_t width, size_t height, bool is_written) const {
    for (size_t row = 0; row < height; ++row) GOLDENDB_TELL(copied(start + row * pitch, width, is_written));
  }

  char* start;
  size_t pitch;
  const Allocation* owner;
};

}  // namespace

cudaError_t locate(void** address, Variable variable, size_t offset, size_t count) {
  if (variable.address < __ehdr_start || variable.address >= _end)
    return fail(cudaErrorInvalidSymbol, "a symbol must be the variable itself, and not its address");
  if (offset > variable.size || count > variable.size - offset)
    return fail(cudaErrorInvalidValue, "a copy of %zu bytes starts at byte %zu of a symbol of %zu", count, offset, variable.size);
  *address = variable.address + offset;
  return cudaSuccess;
}

}  // namespace goldendb

cudaError_t cudaMemcpy2DAsync(void* destination, size_t to_pitch, const void* source, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  if (cudaError_t error = issue(stream)) return error;
  if (unsigned(kind) > cudaMemcpyDefault) return fail(cudaErrorInvalidMemcpyDirection, "a copy has the direction %d", kind);
  if (!width || !height) return cudaSuccess;
  Rows to(destination, to_pitch), from(source, from_pitch);
  bool on_host = kind == cudaMemcpyHostToHost;
  if (cudaError_t error = to.check(width, height, on_host || kind == cudaMemcpyDeviceToHost)) return error;
  if (cudaError_t error = from.check(width, height, on_host || kind == cudaMemcpyHostToDevice)) return error;
  from.announce(width, height, false), to.announce(width, height, true);
  to.open(true), from.open(true);
  for (size_t row = 0; row < height; ++row) memmove(to.start + row * to_pitch, from.start + row * from_pitch, width);
  to.open(false), from.open(false);
  return cudaSuccess;
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, size, from, size, size, 1, kind, stream);
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, size, kind);
}

cudaError_t cudaMemset2DAsync(void* destination, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
  if (cudaError_t error = issue(stream)) return error;
  if (!width || !height) return cudaSuccess;
  Rows to(destination, pitch);
  if (cudaError_t error = to.check(width, height, false)) return error;
  to.announce(width, height, true);
  to.open(true);
  for (size_t row = 0; row < height; ++row) memset(to.start + row * pitch, value, width);
  to.open(false);
  return cudaSuccess;
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return cudaMemset2DAsync(to, pitch, value, width, height);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return cudaMemset2DAsync(to, size, value, size, 1, stream);
}
cudaError_t cudaMemset(void* to, int value, size_t size) { return cudaMemsetAsync(to, value, size); }
