// What the generated wrapper and the rewritten source are made of (compilers/host/wrapper.py, rewrite.py).
#pragma once

#include <goldendb/facts.h>

// Never defined: the linker names it if, and only if, an entry can reach a call.
template <int Obstacle> [[noreturn]] void goldendb_obstacle();

// Replaced by a number in the user's files, and left for `assert` in the system's.
constexpr int goldendb_site = -1;

// These stand where the user's macros are in force, so no part of their names is an ordinary word.
namespace goldendb_groups = goldendb::groups;
template <class T> constexpr bool goldendb_is_const(T*) { return std::is_const_v<T>; }
[[noreturn]] inline void goldendb_assertion_failed(const char* condition, int site) { goldendb::assertion_failed(condition, site); }

namespace goldendb {

struct DynamicShared {
  template <class T> operator T&() const { return *reinterpret_cast<T*>(dynamic_shared); }
};

template <class T> T& argument(void* bytes) { return *static_cast<T*>(bytes); }

// A GPU copies a parameter's bytes, and runs neither its constructor nor its destructor. The host's ABI passes a type
// that has either as the address of a copy, which the caller makes.
template <class T> constexpr bool kIsPassedByAddress = std::is_class_v<T> && !(__has_trivial_copy(T) && std::is_trivially_destructible_v<T>);

template <class T> struct BytesOf {
  alignas(T) char bytes[sizeof(T)];
  explicit BytesOf(const T& original) { __builtin_memcpy(bytes, (const void*)__builtin_addressof(original), sizeof(T)); }
};
template <class T> using Passed = std::conditional_t<kIsPassedByAddress<T>, const BytesOf<T>&, T>;

template <class... P, size_t... I> inline void call(void (*kernel)(P...), void** parameters, std::index_sequence<I...>) {
  if constexpr ((kIsPassedByAddress<P> || ...)) {
    auto retyped = reinterpret_cast<void (*)(Passed<P>...)>(kernel);
    __asm__("" : "+r"(retyped));  // or the optimiser would object to the type
    retyped(std::conditional_t<kIsPassedByAddress<P>, BytesOf<P>, P&>(argument<std::remove_reference_t<P>>(parameters[I]))...);
  } else {
    kernel(argument<std::remove_reference_t<P>>(parameters[I])...);
  }
}

template <class... P> constexpr auto indices(void (*)(P...)) { return std::index_sequence_for<P...>(); }

template <auto Kernel> void run_thread(void** parameters) { call(Kernel, parameters, indices(Kernel)); }

template <size_t Count> struct Sites {
  char mark[32];
  Site all[Count];
};

}  // namespace goldendb
