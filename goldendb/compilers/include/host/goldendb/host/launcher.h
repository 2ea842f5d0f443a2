// What the rewritten source of a function's case asks of the runtime (compilers/host/launcher.py).
#pragma once

#include "api.h"

#pragma GCC visibility push(hidden)
namespace goldendb {

extern const int architecture;  // the generated wrapper defines it

struct Kernel {
  const char* name;
  unsigned most_threads;  // zero without __launch_bounds__
  unsigned most_shared_bytes = 48 << 10;
};

// What stands between `<<<` and `>>>`. The next kernel that is called takes it.
struct Configuration {
  Configuration(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t stream = 0);
  Configuration(const Configuration&) = delete;
  ~Configuration();

  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
  Configuration* outer;
  bool cooperative = false;
  cudaError_t outcome = cudaSuccess;
};

using Caller = void (*)(const void* kernel, void** arguments);

// The API knows a kernel by its address alone, and calls it with no arguments to ask for the rest.
bool answer_question(Kernel&, Caller);
void launch_kernel(Kernel&, void (*thread)(void** body), void* body);

bool in_kernel();
void require_host(const char* function, int site);
[[noreturn]] void unsupported(const char* what, int site);

void run_initialisers();
int run_host_code(goldendb_launch*, int (*code)(goldendb_launch*));

}  // namespace goldendb
#pragma GCC visibility pop
