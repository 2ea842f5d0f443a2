// The device math functions that libm lacks. The fast intrinsics are the accurate functions here.
// They are `extern "C"` and `noexcept` because some C libraries declare the same names.
#pragma once

#define GOLDENDB_MATH extern "C" inline

namespace goldendb {

constexpr long double kPi = 3.141592653589793238462643383279502884L;

// The reduction is exact, so whole and half turns give exact results.
inline double sin_pi(long double x) {
  long double turn = remainderl(x, 2);
  if (fabsl(turn) > 0.5L) turn = copysignl(1, turn) - turn;
  return turn == 0 ? copysignl(0, x) : sinl(kPi * turn);
}

inline double cos_pi(long double x) { return sinl(kPi * (0.5L - fabsl(remainderl(x, 2)))); }

// Solves erfc(x) = tail for 0 < tail <= 1, by Newton's method on the logarithm, which is concave.
inline long double invert_erfc(long double tail) {
  long double x = sqrtl(-logl(tail));
  for (int step = 0; step < 8; ++step) x += logl(erfcl(x) / tail) * erfcl(x) * expl(x * x) * sqrtl(kPi) / 2;
  return x;
}

inline long double erf_inverse(long double y) {
  if (!(fabsl(y) < 1)) return fabsl(y) == 1 ? y * INFINITY : NAN;
  if (fabsl(y) > 0.5L) return copysignl(invert_erfc(1 - fabsl(y)), y);
  long double x = y;
  for (int step = 0; step < 6 && y != 0; ++step) x -= (erfl(x) - y) * expl(x * x) * sqrtl(kPi) / 2;
  return x;
}

inline long double erfc_inverse(long double y) {
  return y < 0 ? NAN : y > 0 && y < 0.5L ? invert_erfc(y) : erf_inverse(1 - y);
}

inline long double scaled_erfc(long double x) {
  if (!(x > 25)) return expl(x * x) * erfcl(x);
  long double fraction = x;
  for (int k = 12; k > 0; --k) fraction = x + k / (2 * fraction);
  return 1 / (fraction * sqrtl(kPi));
}

inline long double bessel_i(int order, long double x) {
  if (!(fabsl(x) <= 1000)) return (order ? x : fabsl(x)) * INFINITY;
  long double term = order ? x / 2 : 1, sum = term;
  for (int k = 1; fabsl(term) > fabsl(sum) * 1e-20L; ++k) sum += term *= x * x / (4 * k * (k + order));
  return sum;
}

template <class T> inline long double length(int count, const T* values) {
  long double total = 0;
  for (int i = 0; i < count; ++i) total = hypotl(total, values[i]);
  return total;
}

}  // namespace goldendb

#define GOLDENDB_UNARY(name, expression)                           \
  GOLDENDB_MATH double name(double x) noexcept { return expression; } \
  GOLDENDB_MATH float name##f(float x) noexcept { return name(double(x)); } \
  inline float name(float x) { return name##f(x); }                \
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0> inline double name(T x) { return name(double(x)); }
GOLDENDB_UNARY(rsqrt, 1 / sqrt(x))
GOLDENDB_UNARY(rcbrt, 1 / cbrtl(x))
GOLDENDB_UNARY(sinpi, goldendb::sin_pi(x))
GOLDENDB_UNARY(cospi, goldendb::cos_pi(x))
GOLDENDB_UNARY(erfinv, goldendb::erf_inverse(x))
GOLDENDB_UNARY(erfcinv, goldendb::erfc_inverse(x))
GOLDENDB_UNARY(erfcx, goldendb::scaled_erfc(x))
GOLDENDB_UNARY(normcdf, erfcl(-x / sqrtl(2)) / 2)
GOLDENDB_UNARY(normcdfinv, 0 - sqrtl(2) * goldendb::erfc_inverse(2 * x))
GOLDENDB_UNARY(cyl_bessel_i0, goldendb::bessel_i(0, x))
GOLDENDB_UNARY(cyl_bessel_i1, goldendb::bessel_i(1, x))

#define GOLDENDB_NORMS(T, f)                                                                             \
  inline T rhypot##f(T a, T b) { return 1 / hypotl(a, b); }                                              \
  inline T norm3d##f(T a, T b, T c) { return hypotl(hypotl(a, b), c); }                                  \
  inline T rnorm3d##f(T a, T b, T c) { return 1 / hypotl(hypotl(a, b), c); }                             \
  inline T norm4d##f(T a, T b, T c, T d) { return hypotl(hypotl(a, b), hypotl(c, d)); }                  \
  inline T rnorm4d##f(T a, T b, T c, T d) { return 1 / hypotl(hypotl(a, b), hypotl(c, d)); }             \
  inline T norm##f(int count, const T* values) { return goldendb::length(count, values); }               \
  inline T rnorm##f(int count, const T* values) { return 1 / goldendb::length(count, values); }          \
  inline void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
GOLDENDB_NORMS(float, f)
GOLDENDB_NORMS(double, )

inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }
inline float exp10(float x) { return exp10f(x); }

GOLDENDB_MATH float __expf(float x) noexcept { return expf(x); }
GOLDENDB_MATH float __exp10f(float x) noexcept { return exp10f(x); }
GOLDENDB_MATH float __logf(float x) noexcept { return logf(x); }
GOLDENDB_MATH float __log2f(float x) noexcept { return log2f(x); }
GOLDENDB_MATH float __log10f(float x) noexcept { return log10f(x); }
GOLDENDB_MATH float __sinf(float x) noexcept { return sinf(x); }
GOLDENDB_MATH float __cosf(float x) noexcept { return cosf(x); }
GOLDENDB_MATH float __tanf(float x) noexcept { return tanf(x); }
GOLDENDB_MATH float __tanhf(float x) noexcept { return tanhf(x); }
// A GPU computes exp2(y * log2(x)), so that 0 to the power 0 is NaN.
GOLDENDB_MATH float __powf(float x, float y) noexcept { return isnan(y * log2f(x)) ? NAN : powf(fabsf(x), y); }
GOLDENDB_MATH void __sincosf(float x, float* sine, float* cosine) noexcept { sincosf(x, sine, cosine); }
inline double fdivide(double x, double y) { return x / y; }
inline float fdividef(float x, float y) { return x / y; }
inline float __fdividef(float x, float y) { return fabsf(y) > 0x1p126f ? x * copysignf(0, y) : x / y; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __saturatef(float x) { return x > 0 ? __builtin_fminf(x, 1) : 0; }  // GCC 13 gets two ?: wrong

#define GOLDENDB_MIN_MAX(Result, A, B)                                                \
  constexpr Result min(A a, B b) { return (Result)a < (Result)b ? a : b; }            \
  constexpr Result max(A a, B b) { return (Result)a > (Result)b ? a : b; }
#define GOLDENDB_INTEGER_MIN_MAX(T)                    \
  GOLDENDB_MIN_MAX(T, T, T)                            \
  GOLDENDB_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  GOLDENDB_MIN_MAX(unsigned T, T, unsigned T)          \
  GOLDENDB_MIN_MAX(unsigned T, unsigned T, T)
GOLDENDB_INTEGER_MIN_MAX(int)
GOLDENDB_INTEGER_MIN_MAX(long)
GOLDENDB_INTEGER_MIN_MAX(long long)

#define GOLDENDB_REAL_MIN_MAX(Result, A, B)                                   \
  inline Result min(A a, B b) { return goldendb::least<Result>(a, b); }       \
  inline Result max(A a, B b) { return goldendb::greatest<Result>(a, b); }
GOLDENDB_REAL_MIN_MAX(float, float, float)
GOLDENDB_REAL_MIN_MAX(double, double, double)
GOLDENDB_REAL_MIN_MAX(double, float, double)
GOLDENDB_REAL_MIN_MAX(double, double, float)

inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline long long llmin(long long a, long long b) { return min(a, b); }
inline long long llmax(long long a, long long b) { return max(a, b); }
inline unsigned long long ullmin(unsigned long long a, unsigned long long b) { return min(a, b); }
inline unsigned long long ullmax(unsigned long long a, unsigned long long b) { return max(a, b); }
