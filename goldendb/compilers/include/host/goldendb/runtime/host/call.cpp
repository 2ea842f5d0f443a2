// The runtime of a function's build: a kernel's runtime, the CUDA runtime API, and the life of the host's code.
#include <ios>
#include <utility>

#include "../launch.cpp"
// In the order in which they need each other.
#include <goldendb/device/vector_types.h>
#include <goldendb/device/runtime_api.h>
#include <goldendb/host/launcher.h>

using namespace goldendb;  // the API's functions are global

#include "atomics.h"
#include "copies.h"
#include "kernels.h"

// The host's initialisers and destructors may do all that a call does, so they run as calls too.
// compilers/host/stages.py moves the initialisers here, and has the linker wrap the functions below.
extern "C" __attribute__((visibility("hidden"))) void (*__start_goldendb_init[])(), (*__stop_goldendb_init[])();

namespace goldendb {
namespace {

// Without it, a file that has no initialiser would have no such section.
__attribute__((section("goldendb_init"), used)) void (*no_initialiser)() = nullptr;
void (**next_initialiser)() = __start_goldendb_init;

// Newer headers leave std::cout to the library to set up, and the process may have loaded an older one.
std::ios_base::Init standard_streams;

std::vector<std::pair<void (*)(void*), void*>> destructors;
bool was_abandoned;  // a call ended midway, so the host's objects may be in any state

__attribute__((noinline)) int run_to_the_end(int (*code)(goldendb_launch*)) {
  if (int status = sigsetjmp(way_out, 1)) return was_abandoned = true, status;
  int status = code(launch);
  for (auto& [start, allocation] : allocations) allocation.check_bands();
  return status;
}

int run_destructors(goldendb_launch*) {
  while (!destructors.empty()) {
    auto [destroy, object] = destructors.back();
    destructors.pop_back();
    destroy(object);
  }
  return GOLDENDB_OK;
}

// It is defined last, so that the runtime's other objects outlive it.
struct Unloading {
  ~Unloading() {
    goldendb_launch unheard{};
    if (!was_abandoned) run_host_code(&unheard, run_destructors);
    unmap_allocations(false);
  }
} unloading;

}  // namespace

void run_initialisers() {
  for (; next_initialiser != __stop_goldendb_init; ++next_initialiser)
    if (*next_initialiser) (*next_initialiser)();
}

int run_host_code(goldendb_launch* request, int (*code)(goldendb_launch*)) {
  launch = request;
  configured = nullptr, question = nullptr, fault_address = nullptr;
  called_host_function = false;
  *last_reason = 0;
  SignalHandlers handlers;
  int status = run_to_the_end(code);
  if (status == GOLDENDB_FAULT) explain_address(fault_address);
  if (status && status != GOLDENDB_UNSUPPORTED && *last_reason) add_to_message(". The last CUDA error: %s", last_reason);
  unmap_allocations(true);
  launch = nullptr;
  fflush(stdout);
  return status;
}

}  // namespace goldendb

extern "C" {

int __real___cxa_atexit(void (*)(void*), void*, void*);

int __wrap___cxa_atexit(void (*destroy)(void*), void* object, void* library) {
  if (!launch) return __real___cxa_atexit(destroy, object, library);  // one of the runtime's own
  destructors.emplace_back(destroy, object);
  return 0;
}

void __wrap_exit(int status) { end_launch(GOLDENDB_CALL_FAILED, "called exit(%d)", status); }

void __wrap_pthread_create() { lacks("host threads"); }
void __wrap__ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE() { lacks("host threads"); }
}
