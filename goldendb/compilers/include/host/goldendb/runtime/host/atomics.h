// In lockstep the sanitizer's hooks also stand for the standard library's atomics, as in std::shared_ptr.
// Host code has one thread.
#pragma once

#include <cstdint>

#define GOLDENDB_UPDATE(bits, name, result)                                                    \
  uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value, int) { \
    return std::exchange(*at, result);                                                         \
  }
#define GOLDENDB_COMPARE(bits, name)                                                                              \
  int __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t* expected, uint##bits##_t value, int, int) { \
    return *at == *expected ? (*at = value, true) : (*expected = *at, false);                                     \
  }
#define GOLDENDB_ATOMIC_HOOKS(bits)                                                                      \
  uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t* at, int) { return *at; }               \
  uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(uint##bits##_t* at, uint##bits##_t expected, \
                                                            uint##bits##_t value, int, int) {            \
    return std::exchange(*at, *at == expected ? value : *at);                                            \
  }                                                                                                      \
  GOLDENDB_COMPARE(bits, compare_exchange_strong) GOLDENDB_COMPARE(bits, compare_exchange_weak)          \
  GOLDENDB_UPDATE(bits, store, value) GOLDENDB_UPDATE(bits, exchange, value)                             \
  GOLDENDB_UPDATE(bits, fetch_add, *at + value) GOLDENDB_UPDATE(bits, fetch_sub, *at - value)            \
  GOLDENDB_UPDATE(bits, fetch_and, *at & value) GOLDENDB_UPDATE(bits, fetch_or, *at | value)             \
  GOLDENDB_UPDATE(bits, fetch_xor, *at ^ value)

extern "C" {
GOLDENDB_ATOMIC_HOOKS(8) GOLDENDB_ATOMIC_HOOKS(16) GOLDENDB_ATOMIC_HOOKS(32) GOLDENDB_ATOMIC_HOOKS(64)
void __tsan_atomic_thread_fence(int) {}
void __tsan_atomic_signal_fence(int) {}
}
