// Where a thread is, barriers, fences, cache hints, clocks and traps.
#pragma once

// The runtime changes these as it switches threads, so to each thread they are constant.
#pragma GCC visibility push(hidden)
extern const uint3 threadIdx __asm__("goldendb_thread_index");
extern const uint3 blockIdx __asm__("goldendb_block_index");
extern const dim3 blockDim __asm__("goldendb_block_size");
extern const dim3 gridDim __asm__("goldendb_grid_size");
#pragma GCC visibility pop
constexpr int warpSize = 32;

namespace goldendb {

// Keeps lockstep from switching threads within a scope.
struct Indivisible {
  __attribute__((always_inline)) Indivisible() { ++indivisible; }
  __attribute__((always_inline)) ~Indivisible() { --indivisible; }
};

template <class To, class From> inline To bits_as(const From& from) {
  To to{};
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <class T> struct Same { using type = T; };
template <class T> using NotDeduced = typename Same<T>::type;

}  // namespace goldendb

inline void __syncthreads() { goldendb::block_barrier(false); }
inline int __syncthreads_count(int predicate) { return goldendb::block_barrier(predicate).yes; }
inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
inline int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }

// One thread runs at a time, so a fence orders nothing. It may be what a spinning loop calls.
inline void __threadfence() { goldendb::sanitizer::fence(true), goldendb::polled(&goldendb::indivisible); }
inline void __threadfence_block() { goldendb::sanitizer::fence(false), goldendb::polled(&goldendb::indivisible); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { goldendb::pause(); }

[[noreturn]] inline void __trap() { goldendb::trap("the kernel called __trap()"); }
[[noreturn]] inline void __brkpt() { goldendb::trap("the kernel called __brkpt()"); }
inline void __prof_trigger(int) {}

inline long long clock64() { return goldendb::ticks(); }
extern "C" inline clock_t clock() noexcept { return goldendb::ticks(); }

inline unsigned __isShared(const void* address) { return goldendb::is_shared(address); }
inline unsigned __isLocal(const void* address) { return goldendb::is_local(address); }
inline unsigned __isGlobal(const void* address) { return !__isShared(address) && !__isLocal(address); }

template <class T> inline T __ldg(const T* address) { return *address; }
template <class T> inline T __ldca(const T* address) { return *address; }
template <class T> inline T __ldcs(const T* address) { return *address; }
template <class T> inline T __ldlu(const T* address) { return *address; }
template <class T> inline T __ldcg(const T* address) {
  goldendb::polled(address);
  goldendb::Indivisible scope;
  goldendb::sanitizer::announce(address, sizeof(T), goldendb::sanitizer::kVolatile);
  return *address;
}
template <class T> inline T __ldcv(const T* address) { return __ldcg(address); }
template <class T> inline void __stwb(T* address, goldendb::NotDeduced<T> value) { *address = value; }
template <class T> inline void __stcg(T* address, goldendb::NotDeduced<T> value) { *address = value; }
template <class T> inline void __stcs(T* address, goldendb::NotDeduced<T> value) { *address = value; }
template <class T> inline void __stwt(T* address, goldendb::NotDeduced<T> value) { *address = value; }

// An asynchronous copy is done at once. Only the sanitizer knows whether it has been waited for.
inline void __pipeline_memcpy_async(void* to, const void* from, size_t size, size_t zeros = 0) {
  if ((size_t(to) | size_t(from)) % size) goldendb::trap("__pipeline_memcpy_async at a misaligned address");
  memcpy(to, from, size - zeros);
  memset(static_cast<char*>(to) + size - zeros, 0, zeros);
  goldendb::sanitizer::copy_begun(to, size);
}
inline void __pipeline_commit() { goldendb::sanitizer::copies_committed(); }
inline void __pipeline_wait_prior(size_t latest) { goldendb::sanitizer::copies_awaited(latest); }
