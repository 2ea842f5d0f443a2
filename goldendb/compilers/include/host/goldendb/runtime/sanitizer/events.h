// What the runtime tells the sanitizer. In any other build these calls are compiled away.
#pragma once

#include <functional>

#ifdef GOLDENDB_SANITIZE
constexpr bool kSanitizes = true;
#else
constexpr bool kSanitizes = false;
#endif

#define GOLDENDB_TELL(call) \
  if constexpr (kSanitizes) goldendb::sanitizer::call

namespace goldendb::sanitizer {

struct WatchedBlock;

void grid_begun();
void grid_ended();
void grid_barrier_passed();
void grid_barrier_left();
void block_begun();
void block_ended();
void barrier_reached(const void* frame);
void barrier_passed();
void lanes_met(unsigned warp, unsigned lanes);
void thread_stops();
void thread_spins();
void thread_ended();

bool is_half_spent();
void for_static_shared(const std::function<void(void* start, std::size_t size)>&);

// What a host function does between its launches.
void allocated(char* start, u64 size, u64 margin, bool is_unset);
void freed(const char* start);
void copied(const char* address, u64 size, bool is_written);

}  // namespace goldendb::sanitizer
