// Arithmetic and conversions with a stated rounding, and the reinterpretation of bits.
#pragma once

namespace goldendb {

// The empty assembly keeps the compiler from moving the operation out from between the two calls.
template <int Mode, class Operation, class... T> inline auto rounded(Operation operation, T... operands) {
  if constexpr (Mode == FE_TONEAREST) {
    return operation(operands...);
  } else {
    Indivisible scope;
    fesetround(Mode);
    ([](auto& operand) { __asm__ volatile("" : "+m"(operand) : : "memory"); }(operands), ...);
    auto result = operation(operands...);
    __asm__ volatile("" : "+m"(result) : : "memory");
    fesetround(FE_TONEAREST);
    return result;
  }
}

template <int Mode> inline double whole(double x) {
  return Mode == FE_TONEAREST ? rint(x) : Mode == FE_TOWARDZERO ? trunc(x) : Mode == FE_UPWARD ? ceil(x) : floor(x);
}

// Saturates. NaN gives zero, unless it is a double or the integer has 64 bits: then only the top bit is set.
template <class Integer, int Mode, class Real> inline Integer to_integer(Real x) {
  using Limits = std::numeric_limits<Integer>;
  if (x != x) return sizeof(Integer) == 8 || sizeof(Real) == 8 ? Integer(1ull << (8 * sizeof(Integer) - 1)) : 0;
  double value = whole<Mode>(x);
  return value <= double(Limits::min()) ? Limits::min() : value >= double(Limits::max()) ? Limits::max() : Integer(value);
}

}  // namespace goldendb

#define GOLDENDB_EACH_ROUNDING(define, ...)   \
  define(rn, FE_TONEAREST, __VA_ARGS__)       \
  define(rz, FE_TOWARDZERO, __VA_ARGS__)      \
  define(ru, FE_UPWARD, __VA_ARGS__)          \
  define(rd, FE_DOWNWARD, __VA_ARGS__)

#define GOLDENDB_ROUNDED_1(suffix, mode, name, To, T, expression) \
  inline To name##_##suffix(T x) { return goldendb::rounded<mode>([](T a) { return To(expression); }, x); }
#define GOLDENDB_ROUNDED_2(suffix, mode, name, T, op) \
  inline T name##_##suffix(T x, T y) { return goldendb::rounded<mode>([](T a, T b) { return a op b; }, x, y); }
#define GOLDENDB_ROUNDED_FMA(suffix, mode, name, T)                                             \
  inline T name##_##suffix(T x, T y, T z) {                                                     \
    return goldendb::rounded<mode>([](T a, T b, T c) { return std::fma(a, b, c); }, x, y, z);   \
  }
#define GOLDENDB_TO_INTEGER(suffix, mode, name, Integer, T) \
  inline Integer name##_##suffix(T x) { return goldendb::to_integer<Integer, mode>(x); }

#define GOLDENDB_ROUNDED(prefix, T)                                            \
  GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_2, prefix##add, T, +)                \
  GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_2, prefix##sub, T, -)                \
  GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_2, prefix##mul, T, *)                \
  GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_2, prefix##div, T, /)                \
  GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_1, prefix##rcp, T, T, 1 / a)         \
  GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_1, prefix##sqrt, T, T, std::sqrt(a))
GOLDENDB_ROUNDED(__f, float)
GOLDENDB_ROUNDED(__d, double)
GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_FMA, __fmaf, float)
GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_FMA, __fmaf_ieee, float)
GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_FMA, __fma, double)
GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_1, __double2float, float, double, a)

#define GOLDENDB_CONVERSIONS(name, Integer)                                           \
  GOLDENDB_EACH_ROUNDING(GOLDENDB_TO_INTEGER, __float2##name, Integer, float)         \
  GOLDENDB_EACH_ROUNDING(GOLDENDB_TO_INTEGER, __double2##name, Integer, double)       \
  GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_1, __##name##2float, float, Integer, a)     \
  GOLDENDB_EACH_ROUNDING(GOLDENDB_ROUNDED_1, __##name##2double, double, Integer, a)
GOLDENDB_CONVERSIONS(int, int)
GOLDENDB_CONVERSIONS(uint, unsigned)
GOLDENDB_CONVERSIONS(ll, long long)
GOLDENDB_CONVERSIONS(ull, unsigned long long)

inline int __float_as_int(float x) { return goldendb::bits_as<int>(x); }
inline unsigned __float_as_uint(float x) { return goldendb::bits_as<unsigned>(x); }
inline float __int_as_float(int x) { return goldendb::bits_as<float>(x); }
inline float __uint_as_float(unsigned x) { return goldendb::bits_as<float>(x); }
inline long long __double_as_longlong(double x) { return goldendb::bits_as<long long>(x); }
inline double __longlong_as_double(long long x) { return goldendb::bits_as<double>(x); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(goldendb::u64(high) << 32 | unsigned(low));
}
