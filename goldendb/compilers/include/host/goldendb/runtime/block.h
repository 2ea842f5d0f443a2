// Runs the threads of one block. A thread runs until it must wait, and only then keeps a stack of its own:
// where none ever waits, they all run one after another on the same stack, with no switch.
#pragma once

#include "warp.h"

namespace goldendb {
namespace {

constexpr int kNobody = -1;
constexpr unsigned kPollsBeforePause = 32, kIdleRoundsBeforeParking = 16;

unsigned count_lanes(unsigned Warp::*set) {
  unsigned count = 0;
  for (unsigned w = 0; w < warp_count; ++w)
    if (unsigned lanes = block.warps[w].*set) count += lanes == ~0u ? 32 : __builtin_popcount(lanes);
  return count;
}

void wake(unsigned Warp::*set) {
  for (unsigned w = 0; w < warp_count; ++w) {
    block.warps[w].ready |= block.warps[w].*set;
    block.warps[w].*set = 0;
  }
}

[[noreturn]] void report_deadlock() {
  for (unsigned w = 0; w < warp_count; ++w) {
    const Warp& warp = block.warps[w];
    if (!warp.in_collective) continue;
    unsigned rank = w * 32 + __builtin_ctz(warp.in_collective);
    thread_index = thread_indices[rank];
    unsigned at_barrier = threads[rank].mask & (warp.at_barrier | warp.at_grid_barrier);
    if (at_barrier)
      fault("deadlock: a warp operation with mask 0x%08x waits for lanes 0x%08x, which wait at a barrier",
            threads[rank].mask, at_barrier);
    fault("deadlock: a warp operation with mask 0x%08x waits for lanes that are in another operation, or gave another mask",
          threads[rank].mask);
  }
  fault("deadlock: %u threads wait at __syncthreads() and %u at a grid barrier", count_lanes(&Warp::at_barrier),
        count_lanes(&Warp::at_grid_barrier));
}

// With every thread waiting, lets some go on, or says why the block stops.
bool unblock() {
  if (count_lanes(&Warp::paused)) {
    wake(&Warp::paused);
    stop = Stop::kSpinning;
    return ++block.idle_rounds % kIdleRoundsBeforeParking;
  }
  unsigned live = count_lanes(&Warp::live);
  if (live && count_lanes(&Warp::at_barrier) == live) {
    GOLDENDB_TELL(barrier_passed());
    block.last_votes = {block.votes, live};
    block.votes = 0;
    wake(&Warp::at_barrier);
    return true;
  }
  if (count_lanes(&Warp::at_grid_barrier) != live) report_deadlock();
  wake(&Warp::at_grid_barrier);
  stop = live ? Stop::kAtGridBarrier : Stop::kFinished;
  return false;
}

__attribute__((noinline)) bool find_ready_warp() {
  for (bool more = true; more; more = unblock()) {
    for (; block.warp < warp_count; block.warp += reversed ? -1 : 1)
      if (has_ready_lanes(block.warp)) return true;
    block.warp = reversed ? warp_count - 1 : 0;
  }
  return false;
}

inline int take_next_thread() {
  if (!block.warps[block.warp].ready && !find_ready_warp()) return kNobody;
  Warp& warp = block.warps[block.warp];
  unsigned lane = reversed ? 31 - __builtin_clz(warp.ready) : __builtin_ctz(warp.ready);
  warp.ready &= ~(1u << lane);
  current = block.warp * 32 + lane;
  thread_index = thread_indices[current];
  return current;
}

void start_on(unsigned stack) {
  own_warp().started |= own_bit();
  threads[current].stack = stack;
  threads[current].polled = nullptr;
}

void run_threads();

__attribute__((noinline)) char* start_fiber() {
  unsigned stack = block.free_count ? block.free_stacks[--block.free_count] : block.stacks_used++;
  if (!stacks.open(stack)) end_launch(GOLDENDB_UNSUPPORTED, "the host has no memory for the threads' stacks");
  start_on(stack);
  return new_fiber(stacks.bottom(stack), stacks.top(stack), run_threads);
}

inline char* fiber_of(int next) {
  if (next == kNobody) return grid_fiber;
  return own_warp().started & own_bit() ? threads[next].fiber : start_fiber();
}

void run_threads() {
  unsigned stack = threads[current].stack;
  for (;;) {
    if (kSanitizes) threads[current].root_frame = __builtin_frame_address(0);
    kernel(launch->parameters);
    GOLDENDB_TELL(thread_stops());
    GOLDENDB_TELL(thread_ended());
    own_warp().live &= ~own_bit();
    int next = take_next_thread();
    if (next == kNobody || own_warp().started & own_bit()) {
      block.free_stacks[block.free_count++] = stack;
      char* finished;
      switch_fiber(&finished, fiber_of(next));
    }
    start_on(stack);
  }
}

inline void wait_in(unsigned Warp::*set) {
  GOLDENDB_TELL(thread_stops());
  int self = current;
  own_warp().*set |= own_bit();
  int next = take_next_thread();
  if (next != self) switch_fiber(&threads[self].fiber, fiber_of(next));
}

void begin_block(Index index) {
  block.index = index;
  block.warp = reversed ? warp_count - 1 : 0;
  block.votes = block.idle_rounds = block.free_count = block.stacks_used = 0;
  for (unsigned w = 0; w < warp_count; ++w) {
    unsigned lanes = thread_count - w * 32;
    block.warps[w] = {};
    block.warps[w].live = block.warps[w].ready = lanes < 32 ? (1u << lanes) - 1 : ~0u;
  }
  GOLDENDB_TELL(block_begun());
}

Stop run_block() {
  block_index = block.index;
  switch_fiber(&grid_fiber, fiber_of(take_next_thread()));
  return stop;
}

}  // namespace

BarrierVotes block_barrier(bool vote) {
  GOLDENDB_TELL(barrier_reached(__builtin_frame_address(0)));
  block.votes += vote;
  wait_in(&Warp::at_barrier);
  return block.last_votes;
}

void grid_barrier() {
  if (!launch->cooperative) fault("a grid barrier needs `cooperative = true`");
  wait_in(&Warp::at_grid_barrier);
  GOLDENDB_TELL(grid_barrier_left());
}

u64 warp_collective(WarpOp op, unsigned mask, u64 value, unsigned source_lane) {
  if (!(mask & own_bit())) fault("a warp operation's mask 0x%08x leaves out the lane that calls it", mask);
  Thread& self = threads[current];
  self.op = op;
  self.mask = mask;
  self.value = value;
  self.source_lane = source_lane;
  wait_in(&Warp::in_collective);
  return self.value;
}

void pause() {
  GOLDENDB_TELL(thread_spins());
  wait_in(&Warp::paused);
}

void polled(const volatile void* address) {
  Thread& self = threads[current];
  // A loop may poll several addresses, so any return to the one that is remembered counts.
  if (!self.polled || (self.polled != address && ++self.misses > kPollsBeforePause)) {
    self.polled = address;
    self.polls = self.misses = 0;
  } else if (self.polled == address) {
    self.misses = 0;
    if (++self.polls % kPollsBeforePause == 0) pause();
  }
}

unsigned thread_rank() { return current; }
unsigned converged_lanes() { return own_warp().converged; }

}  // namespace goldendb
