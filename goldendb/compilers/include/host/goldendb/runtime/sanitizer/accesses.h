// Checks each access of a sanitized build: its bounds, whether it reads what nothing wrote, and its races.
// docs/sanitizer.md has the rules.
#pragma once

#include <math.h>

#include "spoiling.h"

namespace goldendb::sanitizer {
namespace {

constexpr u64 kFirstTouch = 6;  // the work of a fresh cell, which bounds the shadow's memory too

// One access that is within its region.
struct Touch {
  Region* region;
  u64 offset, size;
  u16 place;
  mutable u64 cell_offset, cell_size;  // of the one that is being visited

  char* address() const { return region->start + offset; }
  Scope scope() const { return places[place].is(kInBlock) ? kBlock : kDevice; }

  template <class Visit> inline void for_cells(Visit visit) const {
    bool is_shared = region->is(GOLDENDB_SHARED);
    std::deque<Shadow>& shadows = block.watched->shared;
    while (is_shared && shadows.size() <= region->shared_slot) shadows.emplace_back();
    (is_shared ? shadows[region->shared_slot] : *region->shadow).for_cells(region->size, offset, size, [&](Cell& cell, u64 at, u64 step) {
      u32 time = cell.write.time ?: cell.reads[0].time ?: cell.atomics[0].time;
      if (!time) work += kFirstTouch;
      else if (is_shared && !order().made({time})) cell = {};  // an earlier block's
      visit(cell, cell_offset = at, cell_size = step);
    });
  }

  u64 report(Kind kind, Event other = {}) const {
    Event own = event_of(current, place);
    bool is_later = kind == kRace;
    return sanitizer::report({kind, region->number, (long long)offset, size, region->size, is_later ? other : own, is_later ? own : other});
  }

  inline void check_against(Access earlier) const {
    if (!order().precedes_plainly(earlier)) check_further(earlier);
  }

  // Of threads that store the same value, a warp's own are taken to include the reader.
  inline void check_read_against(Access write) const {
    if (!(write.place & kAgreed && order().is_in_own_warp(write))) check_against(write);
  }

  inline void check_arrived(Access write) const {
    write.place &= ~kAgreed;
    if (places[write.place].is(kInFlight)) report(kRace, event_of(write));
  }

  __attribute__((noinline)) void check_further(Access earlier) const {
    earlier.place &= ~kAgreed;
    const Place &theirs = places[earlier.place], &ours = places[place];
    unsigned either = theirs.traits | ours.traits;
    if (theirs.traits & ours.traits & kAtomic && (!(either & kInBlock) || order().made(earlier))) return;
    if (either & kVolatile && order().is_in_own_warp(earlier)) return;
    if (waits_for(ours, theirs) || waits_for(theirs, ours)) return;
    if (order().precedes_by_fences(earlier)) return void(watch->relies_on_fences = true);
    Event other = event_of(earlier);
    u64 writer = theirs.is(kWrites) && ours.is(kWrites) ? kNoWriter : thread_key(theirs.is(kWrites) ? other : event_of(current, place));
    note_contested(report(kRace, other), *region, cell_offset, cell_size, writer);
  }

  // The first store after a fence is a flag, which an atomic or a volatile read may look at.
  static bool waits_for(const Place& reader, const Place& flag) { return flag.is(kSignals) && reader.may_poll(); }

  bool is_unset(const Cell& cell) const { return region->is(GOLDENDB_UNSET) && !cell.write.time && !cell.atomics[0].time; }

  // Gives unwritten bytes the value that this launch is to try.
  inline void fill_if_unset(const Cell& cell, u64 at, u64 step) const {
    if (!is_unset(cell)) return;
    bool is_chosen = !watch->spoiled_count && (!watch->garbage_place || watch->garbage_place == places[place].hash);
    std::memset(region->start + at, is_chosen ? watch->garbage : 0, step);
    report(kUnset);
  }
};

inline void remember(Access (&slots)[2], Access access) {
  auto distance = [](Access other) {
    return order().precedes_plainly(other) ? 0 : order().is_in_own_warp(other) ? 1 : order().made(other) ? 2 : 3;
  };
  if (int latest = distance(slots[0]); latest && latest >= distance(slots[1])) slots[1] = slots[0];
  slots[0] = access;
}

inline void read(const Touch& touch) {
  bool may_be_flag = false;
  touch.for_cells([&](Cell& cell, u64 at, u64 step) {
    touch.fill_if_unset(cell, at, step);
    touch.check_arrived(cell.write);
    touch.check_read_against(cell.write);
    if (cell.atomics[0].time) touch.check_against(cell.atomics[0]), touch.check_against(cell.atomics[1]);
    may_be_flag |= cell.atomics[0].time || places[cell.write.place & ~kAgreed].is(kVolatile | kSignals);
    remember(cell.reads, order().access(touch.place));
  });
  WatchedThread& thread = watched_thread();
  thread.reads[thread.read_count++ % std::size(thread.reads)] = {touch.address(), touch.place};
  if (watch->spoiled_count) spoil(*touch.region, touch.offset, touch.size, touch.place);
  if (may_be_flag) order().acquire(touch.address(), kDevice, false);
}

// A hook comes before its store, so a write is checked later, when it shows what it has changed.
struct Pending {
  Touch touch;
  char before[64];

  bool has_changed(u64 at, u64 step) const {
    return touch.size > sizeof before || std::memcmp(before + (at - touch.offset), touch.region->start + at, step);
  }
} pending;

void begin_write(const Touch& touch) {
  pending.touch = touch;
  if (touch.size <= sizeof pending.before) std::memcpy(pending.before, touch.address(), touch.size);
}

// Whether the running thread knows of a volatile read or an atomic since the cell's write, which was checked against that.
bool has_polled(const Access (&since)[2]) {
  for (Access later : since)
    if (later.time && places[later.place].may_poll() && order().precedes_plainly(later)) return true;
  return false;
}

// A store of the value that is there already can only race as a read would, and a reader may rely on either store.
void finish_store(const Touch& touch) {
  WatchedThread& thread = watched_thread();
  thread.signal = std::exchange(thread.has_just_fenced, false) ? touch.place : 0;
  if (thread.signal) places[touch.place].traits |= kSignals;
  touch.for_cells([&](Cell& cell, u64 at, u64 step) {
    touch.check_arrived(cell.write);
    Access store = order().access(touch.place);
    if (!touch.is_unset(cell) && !pending.has_changed(at, step)) {
      if (!order().precedes_plainly(cell.write)) std::swap(store, cell.write), cell.write.place |= kAgreed, store.place &= ~kAgreed;
      return remember(cell.reads, store);
    }
    // A flag that is handed on needs no other order. Whoever has seen the latest atomic has seen them all.
    bool has_seen = has_polled(cell.reads), is_flag = places[cell.write.place & ~kAgreed].is(kVolatile | kSignals);
    if (!(is_flag && (has_seen || has_polled(cell.atomics)))) touch.check_against(cell.write);
    if (!has_seen) touch.check_against(cell.atomics[0]);
    touch.check_against(cell.reads[0]), touch.check_against(cell.reads[1]);
    cell = {store};
  });
  if (places[touch.place].is(kVolatile | kSignals)) order().release(touch.address(), kDevice);
}

void begin_atomic(const Touch& touch) {
  if (std::size_t(touch.address()) % touch.size) touch.report(kAlignment);
  touch.for_cells([&](Cell& cell, u64 at, u64 step) { touch.fill_if_unset(cell, at, step); });
  for (auto [address, place] : watched_thread().reads)
    if (address == touch.address() && places[touch.place].is(kConditional)) places[place].traits |= kPeeks;
  begin_write(touch);
}

void finish_atomic(const Touch& touch) {
  bool has_changed = pending.has_changed(touch.offset, touch.size);
  touch.for_cells([&](Cell& cell, u64, u64) {
    bool is_strong = places[cell.write.place & ~kAgreed].is(kVolatile) || cell.write.place & kAgreed;
    if (has_changed || !is_strong) touch.check_against(cell.write);
    if (!has_changed && !touch.is_unset(cell)) return;
    for (Access earlier : {cell.reads[0], cell.reads[1], cell.atomics[0], cell.atomics[1]}) touch.check_against(earlier);
    remember(cell.atomics, order().access(touch.place));
  });
  order().acquire(touch.address(), touch.scope(), places[touch.place].is(kLocks));
  if (!has_changed) return;
  // This is the flag, so a volatile store just before it was data that the fence came too early for.
  WatchedThread& thread = watched_thread();
  if (Place& store = places[std::exchange(thread.signal, 0)]; store.is(kVolatile)) store.traits &= ~kSignals;
  thread.has_just_fenced = false;
  order().release(touch.address(), touch.scope());
}

inline void settle() {
  unspoil();
  if (!pending.touch.region) return;
  if (const Touch& touch = pending.touch; !touch.region->is(GOLDENDB_SHARED))
    watch->stored = mixed(mixed(watch->stored, touch.offset), std::hash<std::string_view>()({touch.address(), touch.size}));
  places[pending.touch.place].is(kAtomic) ? finish_atomic(pending.touch) : finish_store(pending.touch);
  pending.touch.region = nullptr;
}

Event overflow_event() { return event_of(current, watched_thread().overflow); }

// The latest access that no region owns. It may be the thread's heap, and is a hazard if it faults.
Hazard stray;

__attribute__((noinline)) void out_of_bounds(const Touch& touch) {
  touch.report(kBounds, overflow_event());
  if (places[touch.place].is(kWrites)) fault("a write out of bounds");
}

inline void access(const void* frame, const volatile void* pointer, u64 size, unsigned traits) {
  if (indivisible) return;
  unspoil();
  spend(1 + size / 16);
  const char* address = (const char*)pointer;
  if (stacks.holds(address) || !size) return;
  Region* region = region_near(address);
  if (region ? region->is(GOLDENDB_IGNORED) : address >= __ehdr_start && address < _end) return;
  u16 place = place_of(frame, traits);
  if (!region) return void(stray = {kBounds, kNowhere, (long long)address, size, 0, event_of(current, place), overflow_event()});
  Touch touch{region, u64(address - region->start), size, watched_thread().latest = place};
  region->is_used = true;
  if (touch.offset >= region->size || size > region->size - touch.offset) return out_of_bounds(touch);
  if (region->is(GOLDENDB_READ_ONLY)) return;
  // The copy of a struct announces its write and then its read, and only then happens.
  const Touch& last = pending.touch;
  bool overlaps = last.region == region && last.offset < touch.offset + size && touch.offset < last.offset + last.size;
  if (traits || overlaps || places[last.place].is(kAtomic)) settle();
  traits & kAtomic ? begin_atomic(touch) : traits & kWrites ? begin_write(touch) : read(touch);
}

// Only the variables that the launch has used count, since the others may belong to other kernels.
void check_shared_limit() {
  u64 used = 0;
  for (Region& region : regions)
    if (std::exchange(region.is_used, false) && region.is(GOLDENDB_SHARED) && region.number >= 0) used += region.size;
  if (used > kMostStaticSharedBytes) report({kSharedLimit, kNowhere, 0, used, kMostStaticSharedBytes});
  else if (used + launch->shared_bytes > kMostSharedBytes) report({kSharedLimit, kDynamicShared, 0, used + launch->shared_bytes, kMostSharedBytes});
}

}  // namespace

void thread_stops() { settle(), spend(4); }

void grid_begun() {
  begin_watching();
  add_region({dynamic_shared, launch->shared_bytes, kDynamicSharedMargin, kDynamicShared, GOLDENDB_SHARED});
  grid_time = tick(0);
  stray = {};
  was_signalled = false;
  watch->blocks_checked = 0;
  watch->blocks = u64(grid_size.x) * grid_size.y * grid_size.z;
}

void grid_ended() {
  u64 most_work = std::exchange(watch->most_work, ~u64(0));  // nothing may end the launch again
  u64 address = u64(stray.offset) >> 47 ? 0 : stray.offset;  // the system names no address that is not canonical
  if (was_signalled && stray.first.place && u64(fault_address) - address < stray.size) report(stray);
  check_shared_limit();
  remove_region(dynamic_shared);
  write_report();
  watch->most_work = most_work;
}

void allocated(char* start, u64 size, u64 margin, bool is_unset) {
  begin_watching();
  add_region({start, size, margin, kAllocation, is_unset ? GOLDENDB_UNSET : 0u});
}

void freed(const char* start) { remove_region(start); }

void copied(const char* address, u64 size, bool is_written) {
  begin_watching();
  Region* region = region_near(address);
  if (!region || region->is(GOLDENDB_IGNORED | GOLDENDB_SHARED | GOLDENDB_VARIABLE)) return;
  u64 offset = address - region->start;
  if (offset >= region->size || size > region->size - offset) {
    report({kBounds, region->number, (long long)offset, size, region->size});
    write_report();
    end_launch(GOLDENDB_FAULT, "a copy or memset out of bounds");
  }
  if (!is_written || !region->is(GOLDENDB_UNSET)) return;
  if (size == region->size) return void(region->traits &= ~GOLDENDB_UNSET);
  spend(size / 4);
  Access host{tick(0)};
  region->shadow->for_cells(region->size, offset, size, [&](Cell& cell, u64, u64) { cell = {host}; });
}

// The margins between the variables are large, and hold nothing.
void for_static_shared(const std::function<void(void*, std::size_t)>& visit) {
  for (const Region& region : regions)
    if (region.is(GOLDENDB_SHARED) && region.number >= 0) visit(region.start, region.size);
}

__attribute__((noinline)) void announce(const volatile void* address, u64 size, unsigned traits) {
  --indivisible;
  access(__builtin_frame_address(0), address, size, traits);
  ++indivisible;
}

void fence(bool is_device_wide) {
  if (indivisible) return;
  settle();
  order().fence(is_device_wide ? kDevice : kBlock);
  watched_thread().has_just_fenced = true;
}

__attribute__((noinline)) void copy_begun(const void* to, u64 size) {
  const char* address = static_cast<const char*>(to);
  Region* region = region_near(address);
  if (indivisible || !region || !region->is(GOLDENDB_SHARED)) return;
  settle();
  Touch touch{region, u64(address - region->start), size, place_of(__builtin_frame_address(0), kWrites | kInFlight)};
  touch.for_cells([&](Cell& cell, u64, u64) { cell.write = order().access(touch.place); });
  block.watched->copies.resize(thread_count);
  block.watched->copies[current].push_back({address, size, 0, place_of(__builtin_frame_address(0), kWrites)});
}

void copies_committed() {
  if (!block.watched->copies.empty())
    for (AsyncCopy& copy : block.watched->copies[current]) ++copy.commits;
}

// A copy counts as written now, so that other threads need a barrier after the wait.
void copies_awaited(u64 but_latest) {
  if (block.watched->copies.empty()) return;
  std::vector<AsyncCopy>& copies = block.watched->copies[current];
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->commits > but_latest; ++copy) {
    Region* region = region_near(copy->address);
    Touch{region, u64(copy->address - region->start), copy->size}.for_cells([&](Cell& cell, u64, u64) {
      if (order().is_own(cell.write)) cell.write = order().access(copy->place);
    });
  }
  copies.erase(copies.begin(), copy);
}

}  // namespace goldendb::sanitizer

// What the compiler calls, besides the hooks of lockstep.h. compilers/host/sanitized.py renames the C library's functions.
extern "C" {
using namespace goldendb::sanitizer;

void* __tsan_memmove(void* to, const void* from, std::size_t size) {
  access(__builtin_frame_address(0), from, size, 0);
  access(__builtin_frame_address(0), to, size, kWrites);
  return std::memmove(to, from, size);
}

void* __tsan_memcpy(void*, const void*, std::size_t) __attribute__((alias("__tsan_memmove")));

void* __tsan_memset(void* to, int value, std::size_t size) {
  access(__builtin_frame_address(0), to, size, kWrites);
  return std::memset(to, value, size);
}

#define GOLDENDB_STORE(to, value) access(__builtin_frame_address(0), to, sizeof *to, kWrites), *to = value
#define GOLDENDB_MATH_HOOKS(T, f)                                            \
  void __tsan_sincos##f(T x, T* sine, T* cosine) {                           \
    T s, c;                                                                  \
    sincos##f(x, &s, &c);                                                    \
    GOLDENDB_STORE(sine, s), GOLDENDB_STORE(cosine, c);                      \
  }                                                                          \
  T __tsan_modf##f(T x, T* whole) {                                          \
    T part, rest = modf##f(x, &part);                                        \
    return GOLDENDB_STORE(whole, part), rest;                                \
  }                                                                          \
  T __tsan_frexp##f(T x, int* exponent) {                                    \
    int power;                                                               \
    T fraction = frexp##f(x, &power);                                        \
    return GOLDENDB_STORE(exponent, power), fraction;                        \
  }                                                                          \
  T __tsan_remquo##f(T x, T y, int* quotient) {                              \
    int low;                                                                 \
    T rest = remquo##f(x, y, &low);                                          \
    return GOLDENDB_STORE(quotient, low), rest;                              \
  }
GOLDENDB_MATH_HOOKS(float, f)
GOLDENDB_MATH_HOOKS(double, )

struct goldendb_type_check {
  const char* file;
  unsigned line, column;
  const void* type;
  unsigned char log_alignment;
};

// A local array may be misaligned here, and live in registers on a GPU.
void __ubsan_handle_type_mismatch_v1(const goldendb_type_check* check, const char* address) {
  Region* region = goldendb::indivisible || goldendb::stacks.holds(address) ? nullptr : region_near(address);
  if (!region || region->is(GOLDENDB_IGNORED)) return;
  Touch{region, goldendb::u64(address - region->start), 1ull << check->log_alignment, place_of(__builtin_frame_address(0), 0)}.report(kAlignment);
}

void __ubsan_handle_add_overflow() {
  if (goldendb::indivisible) return;
  watched_thread().overflow = place_of(__builtin_frame_address(0), kOverflows);
  report({kOverflow, kNowhere, 0, 0, 0, overflow_event()});
}

#define GOLDENDB_OVERFLOW_HOOK(name) void __ubsan_handle_##name##_overflow() __attribute__((alias("__ubsan_handle_add_overflow")));
GOLDENDB_OVERFLOW_HOOK(sub) GOLDENDB_OVERFLOW_HOOK(mul) GOLDENDB_OVERFLOW_HOOK(negate) GOLDENDB_OVERFLOW_HOOK(divrem)
}
