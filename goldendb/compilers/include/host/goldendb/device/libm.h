// <math.h>, with a GPU's results where C leaves them open: the larger of two zeros, and an integer out of range.
#pragma once

namespace goldendb {

// A NaN loses to a number, and -0 is less than +0.
template <class T> constexpr T least(T a, T b) {
  return a < b || a > b ? (a < b ? a : b) : b != b || (a == b && __builtin_signbit(a)) ? a : b;
}
template <class T> constexpr T greatest(T a, T b) {
  return a < b || a > b ? (a > b ? a : b) : b != b || (a == b && __builtin_signbit(b)) ? a : b;
}

// NaN gives the lowest value.
template <class T> constexpr long saturated(T whole) {
  return whole >= 0x1p63 ? __LONG_MAX__ : whole > -0x1p63 ? long(whole) : -__LONG_MAX__ - 1;
}
template <class T> constexpr long nearest_even(T x) { return saturated(__builtin_rint(x)); }
template <class T> constexpr long nearest_away(T x) { return saturated(__builtin_round(x)); }

}  // namespace goldendb

// The C++ library's overloads call these, and not the C functions.
#define __builtin_fminf goldendb::least<float>
#define __builtin_fmaxf goldendb::greatest<float>
#define __builtin_lrintf goldendb::nearest_even
#define __builtin_llrintf goldendb::nearest_even
#define __builtin_lroundf goldendb::nearest_away
#define __builtin_llroundf goldendb::nearest_away
#include <math.h>
#undef __builtin_fminf
#undef __builtin_fmaxf
#undef __builtin_lrintf
#undef __builtin_llrintf
#undef __builtin_lroundf
#undef __builtin_llroundf

// Each compiler has its own way to prefer a definition to its built-in function.
#ifdef __clang__
#define GOLDENDB_REPLACE extern __inline__ __attribute__((gnu_inline, always_inline))
#else
#define GOLDENDB_REPLACE constexpr
#endif

#define GOLDENDB_LIBM(T, f)                                                                       \
  GOLDENDB_REPLACE T fmin##f(T a, T b) noexcept { return goldendb::least(a, b); }                 \
  GOLDENDB_REPLACE T fmax##f(T a, T b) noexcept { return goldendb::greatest(a, b); }              \
  GOLDENDB_REPLACE long lrint##f(T x) noexcept { return goldendb::nearest_even(x); }              \
  GOLDENDB_REPLACE long long llrint##f(T x) noexcept { return goldendb::nearest_even(x); }        \
  GOLDENDB_REPLACE long lround##f(T x) noexcept { return goldendb::nearest_away(x); }             \
  GOLDENDB_REPLACE long long llround##f(T x) noexcept { return goldendb::nearest_away(x); }
extern "C" {
GOLDENDB_LIBM(float, f)
GOLDENDB_LIBM(double, )
}
