// One thread runs at a time, so an atomic is a plain update. One that changes nothing may be part of a spin.
#pragma once

namespace goldendb {

template <class T, class Update> inline T atomically(T* address, Update update) {
  if (reinterpret_cast<size_t>(address) % sizeof(T)) trap("an atomic operation at a misaligned address");
  T old, updated;
  {
    Indivisible scope;
    old = *address;
    *address = updated = update(old);
  }
  if (__builtin_memcmp(&old, &updated, sizeof(T)) == 0) polled(address);
  return old;
}

}  // namespace goldendb

#define GOLDENDB_ATOMIC_IN_SCOPE(name, T, expression) \
  inline T name(T* address, T value) { return goldendb::atomically(address, [=](T old) -> T { return expression; }); }
#define GOLDENDB_CAS_IN_SCOPE(name, T, expression) \
  inline T name(T* address, T expected, T value) { return goldendb::atomically(address, [=](T old) -> T { return expression; }); }
#define GOLDENDB_EACH_SCOPE(define, name, T, expression) \
  define(name, T, expression) define(name##_block, T, expression) define(name##_system, T, expression)
#define GOLDENDB_ATOMIC(name, T, expression) GOLDENDB_EACH_SCOPE(GOLDENDB_ATOMIC_IN_SCOPE, name, T, expression)
#define GOLDENDB_CAS(T) GOLDENDB_EACH_SCOPE(GOLDENDB_CAS_IN_SCOPE, atomicCAS, T, old == expected ? value : old)

#define GOLDENDB_BITWISE_ATOMICS(T)              \
  GOLDENDB_ATOMIC(atomicMin, T, min(old, value)) \
  GOLDENDB_ATOMIC(atomicMax, T, max(old, value)) \
  GOLDENDB_ATOMIC(atomicAnd, T, old & value)     \
  GOLDENDB_ATOMIC(atomicOr, T, old | value)      \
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
GOLDENDB_ATOMIC(atomicAdd, float, old + value)
GOLDENDB_ATOMIC(atomicAdd, double, old + value)
GOLDENDB_ATOMIC(atomicAdd, float2, make_float2(old.x + value.x, old.y + value.y))
GOLDENDB_ATOMIC(atomicAdd, float4, make_float4(old.x + value.x, old.y + value.y, old.z + value.z, old.w + value.w))
GOLDENDB_ATOMIC_IN_SCOPE(atomicAdd, __half, old + value)
GOLDENDB_ATOMIC_IN_SCOPE(atomicAdd, __half2, old + value)
GOLDENDB_ATOMIC_IN_SCOPE(atomicAdd, __nv_bfloat16, old + value)
GOLDENDB_ATOMIC_IN_SCOPE(atomicAdd, __nv_bfloat162, old + value)
