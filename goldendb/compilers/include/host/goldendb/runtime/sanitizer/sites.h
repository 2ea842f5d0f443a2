// The places in the code that touch memory, and the hazards found between them.
#pragma once

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "../state.h"

namespace goldendb::sanitizer {
namespace {

using u32 = unsigned;
using u16 = unsigned short;

goldendb_watch* watch;
u64 work;  // in hooks, or what takes about as long as one

[[noreturn]] void give_up() {
  watch->is_cut_short = true;
  end_launch(GOLDENDB_UNSUPPORTED, "it is too large to check in full");
}

inline void spend(u64 amount) {
  if ((work += amount) > watch->most_work) give_up();
}

inline u64 mixed(u64 hash, u64 more) { return (hash ^ hash >> 29 ^ more << 8 ^ more >> 56) * 0x9E3779B97F4A7C15; }

// A whole call stack, so that a helper's access can be named by the user's line.
struct Place {
  static constexpr unsigned kDeepest = 24;

  u64 hash;
  unsigned traits, depth;
  u32 frames[kDeepest];  // return addresses within the library, innermost first

  bool is(unsigned any) const { return traits & any; }
  bool may_poll() const { return is(kAtomic) || (is(kVolatile) && !is(kWrites)); }

  // Code that is not optimised lies in the order of its source.
  bool follows(const Place& other) const {
    unsigned ours = depth, theirs = other.depth;
    while (ours && theirs && frames[ours - 1] == other.frames[theirs - 1]) --ours, --theirs;
    return ours && theirs && depth < kDeepest && other.depth < kDeepest && frames[ours - 1] > other.frames[theirs - 1];
  }
};

constexpr unsigned kMostPlaces = 1 << 15;
std::vector<Place> places(1);  // zero stands for none
u16 place_by_hash[2 * kMostPlaces];

struct Frame {
  const Frame* caller;
  const char* return_address;
};

// Without the runtime's own call of the kernel, of which its compiler may have made several copies.
template <class Visit> inline void for_frames(const void* innermost, Visit visit) {
  const void* root = threads[current].root_frame;
  auto frame = static_cast<const Frame*>(innermost);
  for (unsigned depth = 0; depth < Place::kDeepest && frame >= innermost && frame < root && frame->caller < root; ++depth, frame = frame->caller)
    visit(u32(frame->return_address - __ehdr_start));
}

inline u16 place_of(const void* frame, unsigned traits) {
  u64 hash = traits;
  for_frames(frame, [&](u32 address) { hash = mixed(hash, address); });
  u16 slot = hash >> 48;
  for (; place_by_hash[slot]; ++slot)
    if (places[place_by_hash[slot]].hash == hash) return place_by_hash[slot];
  if (places.size() == kMostPlaces) give_up();
  Place& fresh = places.emplace_back(Place{hash, traits});
  for_frames(frame, [&](u32 address) { fresh.frames[fresh.depth++] = address; });
  return place_by_hash[slot] = places.size() - 1;
}

struct Event {
  u16 place;
  Index thread, block;
};

// As in backends/cpu/sanitizer.py.
enum Kind { kRace, kBounds, kAlignment, kUnset, kBarrier, kOverflow, kSharedLimit };
enum { kDynamicShared = -1, kAllocation = -2, kNowhere = -3 };  // in place of a region's number

struct Hazard {
  Kind kind;
  int region;
  long long offset;
  u64 size, extent;  // of the access, and of the region
  Event first, second;
};

std::vector<Hazard> hazards;
std::unordered_map<u64, u64> reported;  // by key: the hazard's number

u64 key_of(Kind kind, int region, u16 first, u16 second) {
  return u64(kind) << 56 | u64(region & 0xFFFFFF) << 32 | u32(std::min(first, second)) << 16 | std::max(first, second);
}

// Gives the number of the first hazard of its kind between these places.
u64 report(const Hazard& hazard) {
  auto [entry, is_new] = reported.try_emplace(key_of(hazard.kind, hazard.region, hazard.first.place, hazard.second.place), hazards.size());
  if (is_new) hazards.push_back(hazard), spend(1000);
  return entry->second;
}

template <class... T> std::string json_array(const T&... items) {
  std::string text;
  auto add = [&](const auto& item) {
    if constexpr (std::is_class_v<std::decay_t<decltype(item)>>) text += "," + item;
    else text += "," + std::to_string(item);
  };
  (add(items), ...);
  return "[" + text.substr(1) + "]";
}

std::string to_json(const Event& event) {
  if (!event.place) return "null";
  const Place& place = places[event.place];
  std::string frames;
  for (unsigned i = 0; i < place.depth; ++i) frames += (i ? "," : "") + std::to_string(place.frames[i]);
  auto [thread, block] = std::pair(event.thread, event.block);
  return json_array(place.hash, place.traits, "[" + frames + "]", json_array(thread.x, thread.y, thread.z),
                    json_array(block.x, block.y, block.z));
}

// A place may have gained a trait that excuses it, so this is written anew after each grid.
void write_report() {
  static std::string text;
  text = "[";
  for (const Hazard& h : hazards)
    text += (text.size() > 1 ? "," : "") + json_array(int(h.kind), h.region, h.offset, h.size, h.extent, to_json(h.first), to_json(h.second));
  watch->report = (text += "]").c_str();
}

}  // namespace
}  // namespace goldendb::sanitizer
