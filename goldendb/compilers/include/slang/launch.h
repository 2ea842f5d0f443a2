// Runs the C++ that Slang generates, by the convention of goldendb/launch.h. It follows Slang's prelude.
#pragma once

#include <goldendb/launch.h>
#include <host/goldendb/runtime/fiber.h>
#include <stdio.h>

// Only our entries are exported, so Slang's own loops over threads are never compiled.
#undef SLANG_PRELUDE_EXPORT
#define SLANG_PRELUDE_EXPORT static

namespace goldendb {

constexpr unsigned kMaxThreads = 1024, kWarp = 32;

// Once threads interleave, each is a fiber. A finished one is null.
struct Group {
  goldendb_launch* launch;
  uint3 id;
  unsigned thread;
  char* scheduler;
  char* fibers[kMaxThreads];
  Stacks stacks;  // kept between launches, so that making them is not timed
  bool reserved;
  const char* refusal;  // why the results must not be used

  bool provide(unsigned count) {
    reserved = reserved || stacks.reserve(kMaxThreads);
    return reserved && count <= kMaxThreads && stacks.open(count - 1);
  }
  ~Group() {
    if (reserved) stacks.release();
  }
};
static Group group;

inline void barrier() { switch_fiber(&group.fibers[group.thread], group.scheduler); }

// A repeat takes the warps backwards, so that a race shows as a difference.
inline unsigned thread_at(unsigned turn, unsigned count, bool reorder) {
  if (!reorder) return turn;
  unsigned whole = count / kWarp * kWarp;
  return turn >= whole ? turn : whole - kWarp - turn / kWarp * kWarp + turn % kWarp;
}

template <ComputeThreadFunc Body, unsigned X, unsigned Y>
inline void run_thread(uint3 id, unsigned thread, void** parameters) {
  ComputeThreadVaryingInput input{id, uint3(thread % X, thread / X % Y, thread / X / Y)};
  Body(&input, parameters[0], parameters[1]);
}

template <ComputeThreadFunc Body, unsigned X, unsigned Y>
void run_fiber() {
  run_thread<Body, X, Y>(group.id, group.thread, group.launch->parameters);
  char* finished;
  group.fibers[group.thread] = nullptr;
  switch_fiber(&finished, group.scheduler);
}

// Each round takes every thread that is still alive to its next barrier.
inline void interleave(unsigned count, void (*entry)()) {
  const Stacks& stacks = group.stacks;
  for (unsigned i = 0; i < count; ++i) group.fibers[i] = new_fiber(stacks.bottom(i), stacks.top(i), entry);
  for (bool alive = true; alive;) {
    alive = false;
    for (unsigned turn = 0; turn < count; ++turn) {
      group.thread = thread_at(turn, count, group.launch->reorder);
      if (!group.fibers[group.thread]) continue;
      switch_fiber(&group.scheduler, group.fibers[group.thread]);
      alive = true;
    }
  }
}

template <ComputeThreadFunc Body, unsigned X, unsigned Y, unsigned Z, bool HasBarriers>
int run_grid(goldendb_launch* launch) {
  constexpr unsigned count = X * Y * Z;
  if (HasBarriers && !group.provide(count)) {
    snprintf(launch->message, sizeof launch->message, "cannot make stacks for a group of %u threads", count);
    return GOLDENDB_UNSUPPORTED;
  }
  const uint64_t width = launch->grid[0], height = launch->grid[1], groups = width * height * launch->grid[2];
  const bool reorder = launch->reorder;
  void* parameters[] = {launch->parameters[0], launch->parameters[1]};
  group.launch = launch;
  for (uint64_t step = 0; step < groups; ++step) {
    uint64_t index = reorder ? groups - 1 - step : step;
    uint3 id(index % width, index / width % height, index / width / height);
    if constexpr (HasBarriers) {
      group.id = id;
      interleave(count, run_fiber<Body, X, Y>);
    } else {
      for (unsigned turn = 0; turn < count; ++turn)
        run_thread<Body, X, Y>(id, thread_at(turn, count, reorder), parameters);
    }
  }
  if (!group.refusal) return GOLDENDB_OK;
  snprintf(launch->message, sizeof launch->message, "%s", group.refusal);
  return GOLDENDB_UNSUPPORTED;
}

}  // namespace goldendb
