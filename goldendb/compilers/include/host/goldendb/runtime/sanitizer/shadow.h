// The memory that a kernel may use, and who has used each piece of it.
#pragma once

#include <link.h>

#include <algorithm>
#include <memory>

#include "../shared_memory.h"
#include "order.h"

namespace goldendb::sanitizer {
namespace {

// Of many reads or atomics it keeps the latest, and the one that is least likely to be ordered.
struct Cell {
  Access write, reads[2], atomics[2];
};

constexpr u16 kAgreed = kMostPlaces;  // in a write's place: another thread has stored the same value

// A cell stands for as many bytes as the narrowest access so far.
class Shadow {
 public:
  Shadow() = default;
  Shadow(const Shadow&) = delete;
  ~Shadow() { unmap(cells_, count_); }

  // Calls `visit(cell, offset, size)`.
  template <class Visit> inline void for_cells(u64 extent, u64 offset, u64 size, Visit visit) {
    if (unsigned shift = __builtin_ctzll(offset | size | 16); shift < shift_ || extent > count_ << shift_) refine(extent, shift);
    for (u64 at = offset, step = u64(1) << shift_; at < offset + size; at += step) visit(cells_[at >> shift_], at, step);
  }

 private:
  static void unmap(Cell* cells, u64 count) {
    if (cells) munmap(cells, count * sizeof(Cell));
  }

  static bool is_used(const Cell& cell) { return cell.write.time | cell.reads[0].time | cell.atomics[0].time; }

  __attribute__((noinline)) void refine(u64 extent, unsigned shift) {
    shift = std::min(shift, shift_);
    u64 parts = u64(1) << (shift_ - shift), count = std::max((extent >> shift) + 1, count_ * parts);
    spend(count_);
    void* memory = mmap(nullptr, count * sizeof(Cell), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) give_up();
    Cell* old = std::exchange(cells_, static_cast<Cell*>(memory));
    for (u64 i = 0; i < count_; ++i)
      if (is_used(old[i])) std::fill_n(cells_ + i * parts, parts, old[i]), work += parts;
    unmap(old, std::exchange(count_, count));
    shift_ = shift;
  }

  Cell* cells_ = nullptr;
  u64 count_ = 0;
  unsigned shift_ = 5;
};

struct Region {
  char* start;
  u64 size, margin;  // an access within the margin, on either side, is meant for this region
  int number;
  unsigned traits;
  unsigned shared_slot;  // shared memory has a shadow in each block
  bool is_used;
  std::shared_ptr<Shadow> shadow;

  bool is(unsigned any) const { return traits & any; }

  u64 distance_to(const char* address) const {
    return address < start ? start - address : address < start + size ? 0 : address - (start + size) + 1;
  }
};

std::vector<Region> regions;  // by address

void add_region(Region region) {
  if (region.is(GOLDENDB_SHARED)) {
    region.shared_slot = std::count_if(regions.begin(), regions.end(), [](const Region& r) { return r.is(GOLDENDB_SHARED); });
    region.traits |= GOLDENDB_UNSET;
  } else {
    region.shadow = std::make_shared<Shadow>();
  }
  regions.insert(std::upper_bound(regions.begin(), regions.end(), region, [](auto& a, auto& b) { return a.start < b.start; }), region);
}

void remove_region(const char* start) {
  regions.erase(std::remove_if(regions.begin(), regions.end(), [&](const Region& r) { return r.start == start; }), regions.end());
}

char* shared_segment() {
  char* found = margin_before;
  dl_iterate_phdr([](dl_phdr_info* library, std::size_t, void* found) {
    Span segment{static_cast<char*>(library->dlpi_tls_data)};
    for (int i = 0; i < library->dlpi_phnum; ++i)
      if (library->dlpi_phdr[i].p_type == PT_TLS) segment.size = library->dlpi_phdr[i].p_memsz;
    if (!segment.start || !segment.holds(margin_before)) return 0;
    return *static_cast<char**>(found) = segment.start, 1;
  }, &found);
  return found;
}

// A host function's destructors come with no watch, and keep the call's.
void begin_watching() {
  if (watch) return;
  watch = launch->watch;
  for (unsigned i = 0; i < watch->region_count; ++i) {
    auto [start, size, margin, traits] = watch->regions[i];
    char* base = traits & GOLDENDB_SHARED ? shared_segment() : traits & GOLDENDB_VARIABLE ? __ehdr_start : nullptr;
    add_region({base + start, size, margin, int(i), unsigned(traits)});
  }
}

inline Region* region_near(const char* address) {
  auto next = std::upper_bound(regions.begin(), regions.end(), address, [](const char* at, const Region& r) { return at < r.start; });
  Region* found = nullptr;
  if (next != regions.begin() && next[-1].distance_to(address) <= next[-1].margin) found = &next[-1];
  if (next != regions.end() && next->distance_to(address) <= (found ? found->distance_to(address) : next->margin)) found = &*next;
  return found;
}

}  // namespace
}  // namespace goldendb::sanitizer
