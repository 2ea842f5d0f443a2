// One thread runs at a time, so an atomic is a plain update. One that changes nothing may be part of a spin.
#pragma once

namespace goldendb {

// In global memory, a GPU flushes a subnormal float to zero, as an operand and as the sum.
inline float atomic_sum(const void* address, float old, float value) {
  auto flushed = [](float x) { return __builtin_fabsf(x) < FLT_MIN ? __builtin_copysignf(0, x) : x; };
  return is_shared(address) ? old + value : flushed(flushed(old) + flushed(value));
}

template <class T, class Update> inline T atomically(T* address, unsigned traits, Update update) {
  T old, updated;
  {
    Indivisible scope;
    sanitizer::announce(address, sizeof(T), sanitizer::kAtomic | sanitizer::kWrites | traits);
    if (reinterpret_cast<size_t>(address) % sizeof(T)) trap("an atomic operation at a misaligned address");
    old = *address;
    *address = updated = update(old);
  }
  if (__builtin_memcmp(&old, &updated, sizeof(T)) == 0) polled(address);
  return old;
}

}  // namespace goldendb

#define GOLDENDB_ATOMIC_IN_SCOPE(name, T, traits, expression) \
  inline T name(T* address, T value) { return goldendb::atomically(address, traits, [=](T old) -> T { return expression; }); }
#define GOLDENDB_CAS_IN_SCOPE(name, T, traits, expression) \
  inline T name(T* address, T expected, T value) { return goldendb::atomically(address, traits, [=](T old) -> T { return expression; }); }
#define GOLDENDB_EACH_SCOPE(define, name, T, traits, expression)                                                  \
  define(name, T, traits, expression) define(name##_block, T, traits | goldendb::sanitizer::kInBlock, expression) \
  define(name##_system, T, traits, expression)
#define GOLDENDB_ATOMIC(name, T, expression) GOLDENDB_EACH_SCOPE(GOLDENDB_ATOMIC_IN_SCOPE, name, T, 0, expression)
// These may leave the value as it is, so code often looks first.
#define GOLDENDB_CONDITIONAL(name, T, expression) \
  GOLDENDB_EACH_SCOPE(GOLDENDB_ATOMIC_IN_SCOPE, name, T, goldendb::sanitizer::kConditional, expression)
#define GOLDENDB_CAS(T)                                                                                                     \
  GOLDENDB_EACH_SCOPE(GOLDENDB_CAS_IN_SCOPE, atomicCAS, T, goldendb::sanitizer::kConditional | goldendb::sanitizer::kLocks, \
                      old == expected ? value : old)

#define GOLDENDB_BITWISE_ATOMICS(T)                   \
  GOLDENDB_CONDITIONAL(atomicMin, T, min(old, value)) \
  GOLDENDB_CONDITIONAL(atomicMax, T, max(old, value)) \
  GOLDENDB_CONDITIONAL(atomicAnd, T, old & value)     \
  GOLDENDB_CONDITIONAL(atomicOr, T, old | value)      \
  GOLDENDB_ATOMIC(atomicXor, T, old ^ value)
#define GOLDENDB_INTEGER_ATOMICS(T)          \
  GOLDENDB_BITWISE_ATOMICS(T)                \
  GOLDENDB_ATOMIC(atomicAdd, T, old + value) \
  GOLDENDB_ATOMIC(atomicExch, T, value)      \
  GOLDENDB_CAS(T)
GOLDENDB_INTEGER_ATOMICS(int)
GOLDENDB_INTEGER_ATOMICS(unsigned)
GOLDENDB_INTEGER_ATOMICS(unsigned long long)
GOLDENDB_BITWISE_ATOMICS(long long)
GOLDENDB_CAS(unsigned short)
GOLDENDB_ATOMIC(atomicSub, int, old - value)
GOLDENDB_ATOMIC(atomicSub, unsigned, old - value)
GOLDENDB_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
GOLDENDB_ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
GOLDENDB_ATOMIC(atomicExch, float, value)
GOLDENDB_ATOMIC(atomicAdd, double, old + value)
#define SUM(part) goldendb::atomic_sum(address, old part, value part)
GOLDENDB_ATOMIC(atomicAdd, float, SUM())
GOLDENDB_ATOMIC(atomicAdd, float2, make_float2(SUM(.x), SUM(.y)))
GOLDENDB_ATOMIC(atomicAdd, float4, make_float4(SUM(.x), SUM(.y), SUM(.z), SUM(.w)))
#undef SUM
GOLDENDB_ATOMIC_IN_SCOPE(atomicAdd, __half, 0, old + value)
GOLDENDB_ATOMIC_IN_SCOPE(atomicAdd, __half2, 0, old + value)
GOLDENDB_ATOMIC_IN_SCOPE(atomicAdd, __nv_bfloat16, 0, old + value)
GOLDENDB_ATOMIC_IN_SCOPE(atomicAdd, __nv_bfloat162, 0, old + value)
