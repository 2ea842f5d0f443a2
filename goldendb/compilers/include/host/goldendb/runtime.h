// What a kernel's code asks of the runtime, which is compiled once and linked into every build.
#pragma once

struct goldendb_launch;

#pragma GCC visibility push(hidden)
namespace goldendb {

using u64 = unsigned long long;

enum class WarpOp { kSync, kShuffle, kBallot, kMatch, kAdd, kMin, kMax, kAnd, kOr, kXor, kProduct };

struct BarrierVotes {
  unsigned yes, all;
};

struct Site {
  char file[252];
  unsigned line;
};

int run_grid(goldendb_launch* launch, void (*thread)(void** parameters));

// Each of these waits for other threads.
BarrierVotes block_barrier(bool vote);
void grid_barrier();
u64 warp_collective(WarpOp op, unsigned mask, u64 value, unsigned source_lane = 0);
void pause();

// An access that changed nothing. A thread that repeats one is taken to spin, and lets the others run.
void polled(const volatile void* address);

unsigned thread_rank();
unsigned converged_lanes();
bool is_cooperative();
bool is_shared(const void* address);
bool is_local(const void* address);
long long ticks();
void check_launch_bounds(unsigned most_threads, unsigned = 0, unsigned = 0);
[[noreturn]] void trap(const char* why);
[[noreturn]] void assertion_failed(const char* condition, int site);

// Only a function's build has this, and says so by specialising the template.
[[noreturn]] void lacks(const char* what);
template <class, class = void> struct SkipsWhenRun { static constexpr bool value = false; };

namespace sanitizer {

// Of a place in the code, as in backends/cpu/sanitizer.py. It gains signals, spins and peeks by what it is seen to do.
enum Trait {
  kWrites = 1, kVolatile = 2, kAtomic = 4, kInBlock = 8, kConditional = 16, kLocks = 32, kWaits = 64, kOverflows = 128,
  kSignals = 256, kSpins = 512, kPeeks = 1024, kInFlight = 2048,
};

#ifdef GOLDENDB_SANITIZE
void announce(const volatile void* address, u64 size, unsigned traits);  // the access of an `Indivisible` scope
void fence(bool is_device_wide);
void copy_begun(const void* to, u64 size);  // an asynchronous one
void copies_committed();
void copies_awaited(u64 but_latest);
#else
inline void announce(const volatile void*, u64, unsigned) {}
inline void fence(bool) {}
inline void copy_begun(const void*, u64) {}
inline void copies_committed() {}
inline void copies_awaited(u64) {}
#endif

}  // namespace sanitizer

// While this is not zero, lockstep does not switch threads.
extern int indivisible;
extern char dynamic_shared[] __asm__("goldendb_dynamic_shared");

// The generated wrapper defines this. An index stands in the code so that moving a line does not change it.
Site assertion_site(int index);

}  // namespace goldendb
#pragma GCC visibility pop
