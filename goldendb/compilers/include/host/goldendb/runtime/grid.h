// Runs the blocks of a grid one after another. A block that waits for others is parked: its stacks and
// shared memory are copied aside, and later put back where they were.
#pragma once

#include <list>
#include <vector>

#include "block.h"
#include "shared_memory.h"

namespace goldendb {
namespace {

using Parked = std::vector<char>;

// The order is that of restoring: each part says where the later ones lie.
template <class Visit> void for_block_state(Visit visit) {
  visit(&block, sizeof block);
  visit(threads, thread_count * sizeof(Thread));
  if constexpr (kSanitizes) sanitizer::for_static_shared(visit);
  else visit(static_shared.start, static_shared.size);
  visit(dynamic_shared, launch->shared_bytes);
  for (unsigned w = 0; w < warp_count; ++w)
    for_lanes(block.warps[w].live & block.warps[w].started, [&](unsigned lane) {
      const Thread& thread = threads[w * 32 + lane];
      visit(thread.fiber, stacks.top(thread.stack) - thread.fiber);
    });
}

Parked park() {
  Parked bytes;
  for_block_state([&](void* part, std::size_t size) {
    bytes.insert(bytes.end(), static_cast<char*>(part), static_cast<char*>(part) + size);
  });
  return bytes;
}

void resume(const Parked& bytes) {
  const char* next = bytes.data();
  for_block_state([&](void* part, std::size_t size) {
    std::memcpy(part, next, size);
    next += size;
  });
}

// As many as an H100 holds at once: 132 multiprocessors, each with 64 warps in at most 32 blocks.
u64 most_resident_blocks() { return 132 * (warp_count < 2 ? 32 : 64 / warp_count); }

u64 block_count() { return u64(grid_size.x) * grid_size.y * grid_size.z; }

Index index_in(Index size, u64 rank) {
  return {unsigned(rank % size.x), unsigned(rank / size.x % size.y), unsigned(rank / size.x / size.y)};
}

class Grid {
 public:
  void run() {
    for (Stop last = Stop::kFinished; choose_block(last);) {
      last = run_block();
      if (last == Stop::kFinished) GOLDENDB_TELL(block_ended());
      if (last == Stop::kSpinning) spinning_.push_back(park());
      if (last == Stop::kAtGridBarrier) at_barrier_.push_back(park());
    }
  }

 private:
  bool choose_block(Stop last) {
    bool may_start = low_ < high_ && spinning_.size() < most_resident_blocks();
    if (may_start && (last != Stop::kFinished || spinning_.empty())) {
      // A block that spins most likely waits for an earlier one, which a GPU would have started first.
      has_spun_ |= last == Stop::kSpinning;
      bool is_descending = reversed;
      // A grid that is too large is checked at both of its ends.
      if constexpr (kSanitizes) is_descending ^= sanitizer::is_half_spent();
      begin_block(index_in(grid_size, is_descending && !has_spun_ ? --high_ : low_++));
      if (!kSanitizes) scramble_shared_memory();
      return true;
    }
    if (spinning_.empty()) {
      spinning_.swap(at_barrier_);
      GOLDENDB_TELL(grid_barrier_passed());
    }
    if (spinning_.empty()) return false;
    resume(spinning_.front());
    spinning_.pop_front();
    return true;
  }

  u64 low_ = 0, high_ = block_count();  // the blocks not yet started
  bool has_spun_ = false;
  std::list<Parked> spinning_, at_barrier_;
};

}  // namespace
}  // namespace goldendb
