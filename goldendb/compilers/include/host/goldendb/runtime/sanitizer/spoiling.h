// Tells whether a race can change a result. One launch notes the bytes of each race, and another gives garbage to their reads.
#pragma once

#include "blocks.h"

namespace goldendb::sanitizer {
namespace {

constexpr u64 kMostContested = 1 << 18;  // as in backends/cpu/sanitizer.py
constexpr u64 kNoWriter = 0;

std::vector<goldendb_contested> contested;

u64 mixed(u64 hash, Index index) { return mixed(mixed(mixed(hash, index.x), index.y), index.z); }
u64 thread_key(const Event& event) { return mixed(mixed(1, event.thread), event.block); }

u64 byte_key(const Region& region, u64 offset) {
  u64 key = mixed(mixed(1, u64(region.number)), offset);
  return region.is(GOLDENDB_SHARED) ? mixed(key, block.index) : key;
}

void note_contested(u64 hazard, const Region& region, u64 offset, u64 size, u64 writer) {
  for (u64 at = offset; at < offset + size && contested.size() < kMostContested; ++at) contested.push_back({hazard, byte_key(region, at), writer});
  watch->contested = contested.data();
  watch->contested_count = contested.size();
}

// What the latest read has had changed. The next hook puts it back.
std::vector<std::pair<char*, char>> spoiled_bytes;
std::unordered_map<u64, u64> spoiled_writers;  // by byte

inline void unspoil() {
  for (; !spoiled_bytes.empty(); spoiled_bytes.pop_back()) *spoiled_bytes.back().first = spoiled_bytes.back().second;
}

__attribute__((noinline)) void spoil(const Region& region, u64 offset, u64 size, u16 place) {
  if (spoiled_writers.empty())
    for (const goldendb_contested* one = watch->spoiled; one != watch->spoiled + watch->spoiled_count; ++one)
      if (u64& writer = spoiled_writers.try_emplace(one->bytes, one->writer).first->second; writer != one->writer) writer = kNoWriter;
  if (watch->garbage_place && watch->garbage_place != places[place].hash) return;
  u64 reader = thread_key(event_of(current, place));
  for (u64 at = offset; at < offset + size; ++at)
    if (auto found = spoiled_writers.find(byte_key(region, at)); found != spoiled_writers.end() && found->second != reader)
      spoiled_bytes.emplace_back(region.start + at, std::exchange(region.start[at], watch->garbage));
}

}  // namespace
}  // namespace goldendb::sanitizer
