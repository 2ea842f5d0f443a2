// What a function's case has beyond the precompiled prelude. It too comes before any of the user's macros.
#pragma once

#include <stdint.h>  // which the toolkit's libraries bring along

#include "launcher.h"
// It needs the API.
#include <goldendb/call.h>

#undef __host__
#define __host__ __attribute__((goldendb_host))

namespace goldendb {

template <class T> struct SkipsWhenRun<T, void> { static constexpr bool value = true; };

constexpr unsigned first_bound(unsigned most_threads = 0, unsigned = 0, unsigned = 0) { return most_threads; }

template <class... P> bool is_asked(Kernel& kernel, void (*)(P...)) {
  return answer_question(kernel, [](const void* address, void** arguments) {
    call((void (*)(P...))address, arguments, std::index_sequence_for<P...>());
  });
}

// `body` has captured the parameters. As on a GPU, each thread gets their bytes, and no constructor runs.
template <class Body> void launch_body(Kernel& kernel, Body body) {
  auto thread = [](void** shared) {
    alignas(Body) char own[sizeof(Body)];
    __builtin_memcpy(own, shared, sizeof own);
    (*reinterpret_cast<Body*>(own))();
  };
  launch_kernel(kernel, thread, &body);
}

// Stands for the function in call.h, so that the runtime surrounds the call.
template <auto Function> struct Hosted {};

template <auto Function> constexpr auto function_codes(Hosted<Function>) { return function_codes(Function); }

template <auto Function> int call_function(goldendb_launch* request, Hosted<Function>) {
  return run_host_code(request, [](goldendb_launch* launch) {
    int status = call_function(launch, run_initialisers);
    return status ? status : call_function(launch, Function);
  });
}

}  // namespace goldendb
