// Which accesses happen before which, by CUDA's memory model and whatever the order in which we run them.
//
// Time advances at each barrier, warp operation and fence. Within a block, a few such times say what is ordered.
// What a fence and a flag carry further is a `View`, and a kernel without fences makes none.
#pragma once

#include <deque>
#include <unordered_map>

#include "sites.h"

namespace goldendb::sanitizer {
namespace {

struct Access {
  u32 time;  // zero for none. It also tells the block
  u16 thread, place;
};

std::vector<u32> block_at(1);  // by time: the block's number among all that have begun
u32 grid_time;                 // what is earlier has a launch or a grid barrier after it

u32 tick(u32 block) {
  if (block_at.size() >> 30) give_up();
  block_at.push_back(block);
  return block_at.size() - 1;
}

// One thread, one warp or all of a block.
u64 party(u32 block, unsigned thread, unsigned count) { return u64(block) << 32 | count << 16 | thread / count * count; }

// A set of accesses: those of `party` before `until`, and those of two other views. It never changes.
struct View {
  const View *first, *second;
  u64 party;
  u32 until;
  mutable u32 marks[2];
};

std::deque<View> views;

const View* make_view(const View& view) { return spend(10), &views.emplace_back(view); }

const View* join(const View* a, const View* b) {
  if (!a || !b || a == b || a->first == b || a->second == b) return a ? a : b;
  return b->first == a || b->second == a ? b : make_view({a, b});
}

// The latest view that was asked about, as a table. The next one mostly contains it, and only adds to that.
class Flattened {
 public:
  explicit Flattened(unsigned slot) : slot_(slot) {}

  bool holds(const View* view, Access access) {
    if (!view) return false;
    if (view != root_ && !add(view)) {
      until_ = {};
      ++mark_;
      add(view);
    }
    root_ = view;
    for (unsigned count : {kMostThreads, 32u, 1u})
      if (auto found = until_.find(party(block_at[access.time], access.thread, count)); found != until_.end())
        if (access.time < found->second) return true;
    return false;
  }

 private:
  // Says whether the table had nothing that this view lacks.
  bool add(const View* start) {
    bool has_root = !root_;
    for (std::vector<const View*> pending{start}; !pending.empty();) {
      const View* view = pending.back();
      pending.pop_back();
      has_root |= view == root_;
      if (!view || std::exchange(view->marks[slot_], mark_) == mark_) continue;
      spend(2);
      if (view->until) until_[view->party] = std::max(until_[view->party], view->until);
      pending.insert(pending.end(), {view->first, view->second});
    }
    return has_root;
  }

  unsigned slot_, mark_ = 1;
  const View* root_ = nullptr;
  std::unordered_map<u64, u32> until_;
} for_thread(0), for_block(1);

enum Scope { kBlock, kDevice, kScopes };

struct Knowledge {
  const View* seen;
  const View* fenced[kScopes];  // what a flag that is written now would pass on
  const View* locked[kScopes];  // what a compare-and-swap has got, which counts from the next fence or barrier

  void merge(const Knowledge& other) {
    seen = join(seen, other.seen);
    for (Scope scope : {kBlock, kDevice}) {
      seen = join(seen, other.locked[scope]);
      fenced[scope] = join(fenced[scope], other.fenced[scope]);
    }
  }
};

using Flags = std::unordered_map<const void*, const View*>;
Flags device_flags;

class BlockOrder {
 public:
  void begin(u32 number) {
    number_ = number;
    barrier_time_ = now_ = tick(number);
    if (std::exchange(has_views_, false)) shared_ = {}, flags_ = {};
    own_.clear();
  }

  Access access(u16 place) const { return {now_, u16(current), place}; }
  bool made(Access access) const { return block_at[access.time] == number_; }
  bool is_own(Access access) const { return access.thread == current && made(access); }
  bool is_in_own_warp(Access access) const { return access.thread / 32 == current / 32 && made(access); }

  // Whether it happens before what the running thread does now, by barriers and warp operations alone.
  bool precedes_plainly(Access access) const {
    if (access.time < grid_time) return true;
    if (!made(access)) return false;
    if (access.thread == current || access.time < barrier_time_) return true;
    return access.thread / 32 == current / 32 && access.time < std::max(warp_times_[current / 32], lane_time(access.thread % 32));
  }

  bool precedes_by_fences(Access access) const {
    return has_views_ && (for_block.holds(shared_.seen, access) || for_thread.holds(own_[current].seen, access));
  }

  void after_grid_barrier() { now_ = tick(number_); }

  void pass_barrier() {
    barrier_time_ = now_ = tick(number_);
    for (Knowledge& own : own_) shared_.merge(std::exchange(own, {}));
  }

  void meet(unsigned warp, unsigned lanes) {
    now_ = tick(number_);
    if (lanes == block.warps[warp].live) warp_times_[warp] = now_;
    else meet_in_part(warp, lanes);
    if (!has_views_) return;
    Knowledge all{};
    for_lanes(lanes, [&](unsigned lane) { all.merge(own_[warp * 32 + lane]); });
    for_lanes(lanes, [&](unsigned lane) { own_[warp * 32 + lane] = all; });
  }

  void fence(Scope widest) {
    Knowledge& own = own_knowledge();
    for (int scope = kBlock; scope <= widest; ++scope) own.seen = join(own.seen, std::exchange(own.locked[scope], nullptr));
    now_ = tick(number_);
    const View* view = make_view({own.seen, shared_.seen, party(number_, current, kMostThreads), barrier_time_});
    u32 known = std::max(barrier_time_, warp_times_[current / 32]);
    if (known > barrier_time_) view = make_view({view, nullptr, party(number_, current, 32), known});
    for (unsigned lane = 0; lane < 32; ++lane)
      if (u32 time = lane == current % 32 ? now_ : lane_time(lane); time > known)
        view = make_view({view, nullptr, party(number_, current / 32 * 32 + lane, 1), time});
    for (int scope = kBlock; scope <= widest; ++scope) own.fenced[scope] = view;
  }

  void release(const void* flag, Scope widest) {
    for (int scope = kBlock; has_views_ && scope <= widest; ++scope)
      for (const View* view : {shared_.fenced[scope], own_[current].fenced[scope]})
        if (view) {
          const View*& carried = (scope == kBlock ? flags_ : device_flags)[flag];
          carried = join(carried, view);
        }
  }

  void acquire(const void* flag, Scope widest, bool needs_fence) {
    for (int scope = kBlock; scope <= widest; ++scope) {
      const Flags& flags = scope == kBlock ? flags_ : device_flags;
      if (auto found = flags.empty() ? flags.end() : flags.find(flag); found != flags.end()) {
        const View*& into = needs_fence ? own_knowledge().locked[scope] : own_knowledge().seen;
        into = join(into, found->second);
      }
    }
  }

 private:
  Knowledge& own_knowledge() {
    if (!std::exchange(has_views_, true)) own_.resize(thread_count);
    return own_[current];
  }

  u32 lane_time(unsigned lane) const { return lane_times_.empty() ? 0 : lane_times_[current * 32 + lane]; }

  void meet_in_part(unsigned warp, unsigned lanes) {
    lane_times_.resize(std::max<std::size_t>(lane_times_.size(), warp_count * 32 * 32));
    u32 all[32] = {}, *rows = &lane_times_[warp * 32 * 32];
    for_lanes(lanes, [&](unsigned lane) {
      for (unsigned other = 0; other < 32; ++other) all[other] = std::max(all[other], rows[lane * 32 + other]);
      all[lane] = now_;
    });
    for_lanes(lanes, [&](unsigned lane) { std::copy(all, all + 32, rows + lane * 32); });
  }

  // Times only grow, so what an earlier block has left in these orders nothing.
  u32 number_, now_, barrier_time_, warp_times_[kMostThreads / 32] = {};
  std::vector<u32> lane_times_;  // for each thread: until when it knows what each lane of its warp did
  bool has_views_ = false;
  Knowledge shared_{};
  std::vector<Knowledge> own_;
  Flags flags_;
};

}  // namespace
}  // namespace goldendb::sanitizer
