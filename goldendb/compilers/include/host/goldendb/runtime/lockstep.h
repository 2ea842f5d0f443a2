// Code that relies on a warp's lanes moving together is compiled with the sanitizers' hooks, and we supply
// them: lanes take turns at every basic block and before every volatile access. Our own sanitizer uses the same hooks.
#pragma once

#include "block.h"

#ifdef GOLDENDB_SANITIZE
#include "sanitizer/accesses.h"
#define GOLDENDB_CHECK(address, size, traits) access(__builtin_frame_address(0), address, size, traits)
#else
#define GOLDENDB_CHECK(address, size, traits)
#endif

namespace goldendb {
namespace {

void step(void* frame, void* return_address) {
  if (indivisible) return;
  Thread& self = threads[current];
  self.depth = stacks.top(self.stack) - static_cast<char*>(frame);
  self.address = std::size_t(return_address);
  wait_in(&Warp::stepping);
}

}  // namespace
}  // namespace goldendb

#define GOLDENDB_STEP() goldendb::step(__builtin_dwarf_cfa(), __builtin_return_address(0))
#define GOLDENDB_ACCESS_HOOKS(kind, size)                                                                      \
  void __tsan_##kind##read##size(void* address) { GOLDENDB_CHECK(address, size, 0); }                          \
  void __tsan_##kind##write##size(void* address) { GOLDENDB_CHECK(address, size, kWrites); }                   \
  void __tsan_##kind##volatile_read##size(void* address) {                                                     \
    if (!goldendb::indivisible) goldendb::polled(address);                                                     \
    GOLDENDB_STEP();                                                                                           \
    GOLDENDB_CHECK(address, size, kVolatile);                                                                  \
  }                                                                                                            \
  void __tsan_##kind##volatile_write##size(void* address) {                                                    \
    GOLDENDB_STEP();                                                                                           \
    GOLDENDB_CHECK(address, size, kVolatile | kWrites);                                                        \
  }
#define GOLDENDB_HOOKS(size) GOLDENDB_ACCESS_HOOKS(, size) GOLDENDB_ACCESS_HOOKS(unaligned_, size)

extern "C" {
void __sanitizer_cov_trace_pc() { GOLDENDB_STEP(); }
GOLDENDB_HOOKS(1) GOLDENDB_HOOKS(2) GOLDENDB_HOOKS(4) GOLDENDB_HOOKS(8) GOLDENDB_HOOKS(16)
void __tsan_init() {}
void __tsan_read_range(void* address, std::size_t size) { GOLDENDB_CHECK(address, size, 0); }
void __tsan_write_range(void* address, std::size_t size) { GOLDENDB_CHECK(address, size, kWrites); }
void __tsan_vptr_update(void*, void*) {}
void __tsan_vptr_read(void*) {}
}
