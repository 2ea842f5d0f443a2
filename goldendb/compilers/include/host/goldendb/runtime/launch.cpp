// The runtime of a kernel's build: checks a launch, runs it, and turns faults into messages.
#include <signal.h>

#include "grid.h"
#include "lockstep.h"

namespace goldendb {
namespace {

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
constexpr int kSignalCount = sizeof kSignals / sizeof *kSignals;

void on_signal(int signal, siginfo_t* info, void*) {
  was_signalled = true;
  char* address = fault_address = static_cast<char*>(info->si_addr);
  if (signal == SIGFPE) fault("integer division by zero, or of the least integer by -1");
  if (signal == SIGILL || signal == SIGTRAP) fault("an illegal instruction, as after a null pointer or a missing return");
  if (in_grid && stacks.guards(address)) fault("stack overflow");
  if (shared_fence.holds(address)) shared_overrun(address);
  if (info->si_code == SI_KERNEL) fault("a misaligned or illegal address");
  fault("an illegal memory access at address 0x%zx", std::size_t(address));
}

// The handlers have their own stack, since a thread's may be what overflowed.
class SignalHandlers {
 public:
  SignalHandlers() {
    static char memory[128 << 10];
    stack_t stack{};
    stack.ss_sp = memory;
    stack.ss_size = sizeof memory;
    sigaltstack(&stack, &previous_stack_);
    struct sigaction action {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int i = 0; i < kSignalCount; ++i) sigaction(kSignals[i], &action, &previous_[i]);
  }

  ~SignalHandlers() {
    for (int i = 0; i < kSignalCount; ++i) sigaction(kSignals[i], &previous_[i], nullptr);
    sigaltstack(&previous_stack_, nullptr);
  }

 private:
  stack_t previous_stack_;
  struct sigaction previous_[kSignalCount];
};

void check_size(const char* what, Index size, Index most) {
  if (!size.x || !size.y || !size.z || size.x > most.x || size.y > most.y || size.z > most.z)
    end_launch(GOLDENDB_BAD_LAUNCH, "the %s is (%u, %u, %u), and must be from (1, 1, 1) to (%u, %u, %u)", what, size.x,
               size.y, size.z, most.x, most.y, most.z);
}

int configure() {
  if (int status = sigsetjmp(way_out, 0)) return status;
  grid_size = {launch->grid[0], launch->grid[1], launch->grid[2]};
  block_size = {launch->block[0], launch->block[1], launch->block[2]};
  check_size("grid", grid_size, {0x7FFFFFFF, 65535, 65535});
  check_size("block", block_size, {1024, 1024, 64});
  thread_count = block_size.x * block_size.y * block_size.z;
  warp_count = (thread_count + 31) / 32;
  if (thread_count > kMostThreads)
    end_launch(GOLDENDB_BAD_LAUNCH, "the block has %u threads, and the limit is %u", thread_count, kMostThreads);
  if (launch->shared_bytes > kMostSharedBytes)
    end_launch(GOLDENDB_BAD_LAUNCH, "shared_bytes is %u, and the limit is %u", launch->shared_bytes, kMostSharedBytes);
  if (launch->cooperative && block_count() > most_resident_blocks())
    end_launch(GOLDENDB_BAD_LAUNCH, "a cooperative launch has %llu blocks, and only %llu of this size can run at once",
               block_count(), most_resident_blocks());
  if (!stacks.reserve(thread_count)) end_launch(GOLDENDB_UNSUPPORTED, "the host has no memory for the threads' stacks");
  for (unsigned rank = 0; rank < thread_count; ++rank) thread_indices[rank] = index_in(block_size, rank);
  reversed = launch->reorder;
  clock_ticks = 0;
  return GOLDENDB_OK;
}

__attribute__((noinline)) int run_guarded(Grid& grid) {
  if (int status = sigsetjmp(way_out, 1)) return status;
  grid.run();
  check_shared_slack();
  return GOLDENDB_OK;
}

}  // namespace

int run_grid(goldendb_launch* request, void (*thread)(void**)) {
  launch = request;
  kernel = thread;
  if (int status = configure()) return status;
  SignalHandlers handlers;
  Grid grid;
  open_shared_memory();
  GOLDENDB_TELL(grid_begun());
  indivisible = 0;
  in_grid = true;
  int status = run_guarded(grid);
  in_grid = false;
  indivisible = 1;
  GOLDENDB_TELL(grid_ended());
  close_shared_memory();
  stacks.release();
  fflush(stdout);
  return status;
}

bool is_cooperative() { return launch->cooperative; }
bool is_local(const void* address) { return stacks.holds(address); }

// Counts calls and not time, so that a delay loop ends and a run can be repeated.
long long ticks() { return clock_ticks += 100; }

void check_launch_bounds(unsigned most_threads, unsigned, unsigned) {
  if (thread_count > most_threads)
    end_launch(GOLDENDB_BAD_LAUNCH, "the block has %u threads, and the kernel's __launch_bounds__ allow %u", thread_count,
               most_threads);
}

void trap(const char* why) { fault("%s", why); }

void assertion_failed(const char* condition, int index) {
  indivisible = 1;
  if (index < 0) fault("assertion `%s` failed", condition);
  Site site = assertion_site(index);
  fault("%s:%u: assertion `%s` failed", site.file, site.line, condition);
}

}  // namespace goldendb
