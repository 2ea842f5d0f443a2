// `__shared__` means `thread_local`, so the library's thread-local segment is the static shared memory.
#pragma once

#include <unistd.h>

#include <cstring>

#include "state.h"

namespace goldendb {

constexpr unsigned kMostSharedBytes = 227 << 10;  // as on compute capability 9.0

constexpr unsigned kMostStaticSharedBytes = 48 << 10, kDynamicSharedMargin = 256 << 10;

// With room on both sides, so that a wrong index reaches nothing else.
alignas(1024) char shared_room[3 * kDynamicSharedMargin] __asm__("goldendb_shared_room") __attribute__((used));
__asm__(".globl goldendb_dynamic_shared; .hidden goldendb_dynamic_shared; .set goldendb_dynamic_shared, goldendb_shared_room + (256 << 10)");

namespace {

struct Span {
  char* start;
  std::size_t size;

  bool holds(const void* address) const { return std::size_t(address) - std::size_t(start) < size; }
};

// The segment is on the heap, which a wrong index would ruin. The linker puts what has a value first, and ours last.
thread_local char margin_before[64 << 10] = {1}, margin_after[64 << 10];
Span static_shared, shared_slack, shared_fence;

// As a float, one is huge and the other a NaN; as an integer, one is positive and the other negative.
int garbage() { return reversed ? 0xFF : 0x7B; }
constexpr char kSlackByte = char(0xA5);

// Past `shared_bytes` comes slack, which is checked afterwards, and from the next page on a fence.
void open_shared_memory() {
  static_shared.start = margin_before + sizeof margin_before;
  static_shared.size = std::size_t(margin_after) - std::size_t(static_shared.start);
  std::size_t page = sysconf(_SC_PAGESIZE);
  char* end = dynamic_shared + launch->shared_bytes;
  shared_slack = {end, -std::size_t(end) % page};
  shared_fence.start = end + shared_slack.size;
  shared_fence.size = (shared_room + sizeof shared_room - shared_fence.start) / page * page;
  std::memset(shared_slack.start, kSlackByte, shared_slack.size);
  mprotect(shared_fence.start, shared_fence.size, PROT_NONE);
}

void close_shared_memory() { mprotect(shared_fence.start, shared_fence.size, PROT_READ | PROT_WRITE); }

void scramble_shared_memory() {
  std::memset(static_shared.start, garbage(), static_shared.size);
  std::memset(dynamic_shared, garbage(), launch->shared_bytes);
}

[[noreturn]] void shared_overrun(const char* address) {
  end_launch(GOLDENDB_FAULT,
             "an access at byte %td of dynamic shared memory, which has %u bytes. Raise shared_bytes, or mend the index",
             address - dynamic_shared, launch->shared_bytes);
}

void check_shared_slack() {
  for (std::size_t i = 0; i < shared_slack.size; ++i)
    if (shared_slack.start[i] != kSlackByte) shared_overrun(shared_slack.start + i);
}

}  // namespace

bool is_shared(const void* address) {
  return static_shared.holds(address) || Span{dynamic_shared, launch->shared_bytes}.holds(address);
}

}  // namespace goldendb
