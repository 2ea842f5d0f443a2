// The state of a launch. One block runs at a time, on the caller's thread.
#pragma once

#include <goldendb/launch.h>
#include <goldendb/runtime.h>
#include <setjmp.h>

#include <cstdarg>
#include <cstdio>

#include "fiber.h"
#include "sanitizer/events.h"

extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];  // of this library

namespace goldendb {

struct Index {
  unsigned x, y, z;
};

Index thread_index __asm__("goldendb_thread_index"), block_index __asm__("goldendb_block_index");
Index block_size __asm__("goldendb_block_size"), grid_size __asm__("goldendb_grid_size");
int indivisible = 1;  // outside a launch there is no thread to switch from

namespace {

constexpr unsigned kMostThreads = 1024;

struct Thread {
  char* fiber;
  unsigned stack;
  // The collective that it waits in. `value` comes back as the result.
  WarpOp op;
  unsigned mask, source_lane;
  u64 value;
  // Where it waits in lockstep.
  std::size_t depth, address;
  const volatile void* polled;
  unsigned polls, misses;
  const void* root_frame;
};

// Sets of lanes. A live lane is running, or in exactly one of the sets from `ready` on.
struct Warp {
  unsigned live, started, converged;
  unsigned ready, in_collective, stepping, paused, at_barrier, at_grid_barrier;
};

struct Block {
  Index index;
  unsigned warp;  // the one whose turn it is
  unsigned votes;
  BarrierVotes last_votes;
  unsigned idle_rounds;
  unsigned free_count, stacks_used;
  unsigned short free_stacks[kMostThreads];
  Warp warps[kMostThreads / 32];
  sanitizer::WatchedBlock* watched;
};

enum class Stop { kFinished, kSpinning, kAtGridBarrier };

goldendb_launch* launch;
void (*kernel)(void**);
bool reversed, in_grid;
unsigned thread_count, warp_count;
Index thread_indices[kMostThreads];

Block block;
Thread threads[kMostThreads];
unsigned current;  // the rank of the running thread
Stacks stacks;
char* grid_fiber;
Stop stop;

sigjmp_buf way_out;
long long clock_ticks;
char* fault_address;
bool was_signalled;

Warp& own_warp() { return block.warps[current / 32]; }
unsigned own_bit() { return 1u << current % 32; }

template <class Visit> void for_lanes(unsigned lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(unsigned(__builtin_ctz(lanes)));
}

__attribute__((noreturn, format(printf, 2, 3))) void end_launch(goldendb_status status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(launch->message, sizeof launch->message, format, arguments);
  va_end(arguments);
  siglongjmp(way_out, status);
}

__attribute__((noreturn, format(printf, 1, 2))) void fault(const char* format, ...) {
  char what[400];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  if (!in_grid) end_launch(GOLDENDB_FAULT, "%s, in host code", what);
  end_launch(GOLDENDB_FAULT, "%s, in thread (%u, %u, %u) of block (%u, %u, %u)", what, thread_index.x,
             thread_index.y, thread_index.z, block_index.x, block_index.y, block_index.z);
}

}  // namespace
}  // namespace goldendb
