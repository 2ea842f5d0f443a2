// What the sanitizer keeps for each block that has begun, and its check of barriers.
#pragma once

#include "shadow.h"

namespace goldendb::sanitizer {

struct WatchedThread {
  u16 latest;    // the place of its latest access since the last barrier
  u16 waiting;   // that of its barrier
  u16 overflow;  // that of its latest signed overflow
  u16 signal;    // that of its first store after a fence
  bool has_just_fenced;
  unsigned char read_count;
  struct { const char* address; u16 place; } reads[4];  // the latest ones
};

struct AsyncCopy {
  const char* address;
  u64 size, commits;  // since it began
  u16 place;
};

struct WatchedBlock {
  BlockOrder order;
  std::deque<Shadow> shared;  // by a region's slot
  std::vector<WatchedThread> threads;
  std::vector<Event> gone;  // the last accesses of the threads that have exited since the last barrier
  Event apart[2];           // whole warps that have met at different barriers
  u16 last_barrier;
  std::vector<std::vector<AsyncCopy>> copies;  // by thread, once there are any
};

namespace {

std::deque<WatchedBlock> watched_blocks;
std::vector<WatchedBlock*> spare_blocks;
std::vector<Index> block_indices(1);  // by number

inline BlockOrder& order() { return block.watched->order; }
inline WatchedThread& watched_thread() { return block.watched->threads[current]; }

Event event_of(unsigned thread, u16 place) { return {place, thread_indices[thread], block.index}; }
Event event_of(Access access) { return {access.place, thread_indices[access.thread], block_indices[block_at[access.time]]}; }

void report_barrier(Event waiting, Event other, bool has_looped = false) {
  report({kBarrier, kNowhere, 0, has_looped, 0, waiting, other});
}

// A GPU lets a thread exit early, and lets whole warps meet at different barriers, so neither is enough.
void check_barrier(WatchedBlock& watched) {
  Event first{};
  bool were_apart = watched.apart[0].place;
  for (unsigned w = 0; w < warp_count; ++w) {
    Event leader{};
    for_lanes(block.warps[w].live, [&](unsigned lane) {
      u16 place = watched.threads[w * 32 + lane].waiting;
      if (!leader.place) leader = event_of(w * 32 + lane, place);
      if (place != leader.place) report_barrier(leader, event_of(w * 32 + lane, place));
    });
    if (!first.place) first = leader;
    if (leader.place && leader.place != first.place && !watched.apart[0].place) watched.apart[0] = first, watched.apart[1] = leader;
  }
  u16 previous = std::exchange(watched.last_barrier, first.place);
  bool has_looped = previous && !places[first.place].follows(places[previous]);
  for (const Event& last : watched.gone)
    if (were_apart) report_barrier(watched.apart[0], watched.apart[1]);
    else if (last.place && !watched.apart[0].place && places[last.place].follows(places[first.place])) report_barrier(first, last, has_looped);
  watched.gone.clear();
}

}  // namespace

void block_begun() {
  if (spare_blocks.empty()) spare_blocks.push_back(&watched_blocks.emplace_back());
  WatchedBlock& watched = *(block.watched = spare_blocks.back());
  spare_blocks.pop_back();
  watched.order.begin(block_indices.size());
  block_indices.push_back(block.index);
  watched.threads.assign(thread_count, {});
  watched.gone.clear();
  watched.apart[0] = {};
  watched.last_barrier = 0;
  watched.copies.clear();
}

void block_ended() {
  spare_blocks.push_back(block.watched);
  ++watch->blocks_checked;
}

bool is_half_spent() { return work > watch->most_work / 2; }

void thread_ended() {
  std::vector<Event>& gone = block.watched->gone;
  if (u16 place = watched_thread().latest; gone.empty() || gone.back().place != place) gone.push_back(event_of(current, place));
}

void barrier_reached(const void* frame) { watched_thread().waiting = place_of(frame, kWaits); }

void barrier_passed() {
  check_barrier(*block.watched);
  order().pass_barrier();
  for (WatchedThread& thread : block.watched->threads) thread.latest = 0;
}

void grid_barrier_passed() { grid_time = tick(0); }
void grid_barrier_left() { order().after_grid_barrier(); }
void lanes_met(unsigned warp, unsigned lanes) { order().meet(warp, lanes); }

void thread_spins() {
  if (u16 place = watched_thread().latest) places[place].traits |= kSpins;
}

}  // namespace goldendb::sanitizer
