// One 16-bit type, its pair and their functions. half.h includes this once for each, with the names set.
#define H GOLDENDB_H
#define H2 GOLDENDB_H2
#define NAME GOLDENDB_NAME
// A template gives way to a plain function, such as the operator that a file defines under __CUDA_NO_HALF_OPERATORS__.
#define WEAK template <int = 0> inline

struct GOLDENDB_RAW { unsigned short x; };
struct alignas(4) GOLDENDB_RAW2 { unsigned short x, y; };

struct H {
  unsigned short __x;

  H() = default;
  constexpr H(GOLDENDB_RAW raw) : __x(raw.x) {}
  template <class T, goldendb::IfNumber<T> = 0> constexpr H(T x) : __x(GOLDENDB_FORMAT::round(goldendb::wide(x))) {}
  template <class T, std::enable_if_t<std::is_class_v<T> && sizeof(T::__x) == 2, int> = 0>
  explicit H(T other_format) : H(float(other_format)) {}
  template <class T, goldendb::IfNumber<T> = 0> void operator=(T x) volatile { __x = H(x).__x; }
  template <class T, goldendb::IfNumber<T> = 0> H& operator=(T x) { return *this = H(x); }
  WEAK void operator=(GOLDENDB_RAW raw) volatile { __x = raw.x; }
  WEAK H& operator=(GOLDENDB_RAW raw) { return __x = raw.x, *this; }
  operator GOLDENDB_RAW() const volatile { return {__x}; }
  operator float() const { return GOLDENDB_FORMAT::widen(__x); }
  operator GOLDENDB_RAW() const { return {__x}; }
  template <class T, goldendb::IfInteger<T> = 0> operator T() const {
    return goldendb::to_integer<T, FE_TOWARDZERO>(float(*this));
  }
};

struct alignas(4) H2 {
  H x, y;

  H2() = default;
  constexpr H2(const H& x, const H& y) : x(x), y(y) {}
  constexpr H2(GOLDENDB_RAW2 raw) : x(GOLDENDB_RAW{raw.x}), y(GOLDENDB_RAW{raw.y}) {}
  operator GOLDENDB_RAW2() const { return {x.__x, y.__x}; }
};

// Conversions

#define FROM(suffix, mode, name, T) \
  inline H NAME(__##name##2, _##suffix)(T x) { return GOLDENDB_RAW{GOLDENDB_FORMAT::round<mode>(goldendb::wide(x))}; }
#define TO(suffix, mode, name, T) \
  inline T NAME(__, 2##name##_##suffix)(H x) { return goldendb::to_integer<T, mode>(float(x)); }
#define BOTH_WAYS(name, T) GOLDENDB_EACH_ROUNDING(FROM, name, T) GOLDENDB_EACH_ROUNDING(TO, name, T)
GOLDENDB_EACH_ROUNDING(FROM, float, float)
BOTH_WAYS(short, short)
BOTH_WAYS(ushort, unsigned short)
BOTH_WAYS(int, int)
BOTH_WAYS(uint, unsigned)
BOTH_WAYS(ll, long long)
BOTH_WAYS(ull, unsigned long long)
TO(rz, FE_TOWARDZERO, char, signed char)
TO(rz, FE_TOWARDZERO, uchar, unsigned char)

inline H NAME(__float2, )(float x) { return x; }
inline H NAME(__double2, )(double x) { return x; }
inline float NAME(__, 2float)(H x) { return x; }
inline short NAME(__, _as_short)(H x) { return x.__x; }
inline unsigned short NAME(__, _as_ushort)(H x) { return x.__x; }
inline H NAME(__ushort_as_, )(unsigned short bits) { return GOLDENDB_RAW{bits}; }
inline H NAME(__short_as_, )(short bits) { return NAME(__ushort_as_, )(bits); }

inline H2 NAME(make_, 2)(H x, H y) { return {x, y}; }
inline H2 NAME(__halves2, 2)(H x, H y) { return {x, y}; }
inline H2 NAME(__floats2, 2_rn)(float x, float y) { return {x, y}; }
inline H2 NAME(__float2, 2_rn)(float x) { return {x, x}; }
inline H2 NAME(__float22, 2_rn)(float2 a) { return {a.x, a.y}; }
inline float2 NAME(__, 22float2)(H2 a) { return {a.x, a.y}; }
inline H2 GOLDENDB_BROADCAST(H x) { return {x, x}; }
inline H NAME(__low2, )(H2 a) { return a.x; }
inline H NAME(__high2, )(H2 a) { return a.y; }
inline H2 NAME(__low2, 2)(H2 a) { return {a.x, a.x}; }
inline H2 NAME(__high2, 2)(H2 a) { return {a.y, a.y}; }
inline H2 NAME(__lows2, 2)(H2 a, H2 b) { return {a.x, b.x}; }
inline H2 NAME(__highs2, 2)(H2 a, H2 b) { return {a.y, b.y}; }
inline H2 __lowhigh2highlow(H2 a) { return {a.y, a.x}; }
inline float __low2float(H2 a) { return a.x; }
inline float __high2float(H2 a) { return a.y; }

// Arithmetic

#define UNARY(name, pair_name, expression)                               \
  inline H name(H h) { double a = float(h); return expression; }         \
  inline H2 pair_name(H2 a) { return {name(a.x), name(a.y)}; }
#define BINARY(name, pair_name, expression)                                            \
  inline H name(H g, H h) { double a = float(g), b = float(h); return expression; }    \
  inline H2 pair_name(H2 a, H2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define TERNARY(name, pair_name, expression)                                                                \
  inline H name(H f, H g, H h) { double a = goldendb::fused(float(f), float(g), float(h)); return expression; } \
  inline H2 pair_name(H2 a, H2 b, H2 c) { return {name(a.x, b.x, c.x), name(a.y, b.y, c.y)}; }
#define OPERATOR(T, op, name)                                            \
  WEAK T operator op(const T& a, const T& b) { return name(a, b); }    \
  WEAK T& operator op##=(T& a, const T& b) { return a = name(a, b); }
#define ARITHMETIC(name, op)                                                \
  BINARY(__h##name, __h##name##2, a op b)                                   \
  BINARY(__h##name##_rn, __h##name##2_rn, a op b)                           \
  BINARY(__h##name##_sat, __h##name##2_sat, __saturatef(H(a op b)))         \
  OPERATOR(H, op, __h##name) OPERATOR(H2, op, __h##name##2)
ARITHMETIC(add, +)
ARITHMETIC(sub, -)
ARITHMETIC(mul, *)
BINARY(__hdiv, __h2div, a / b)
OPERATOR(H, /, __hdiv)
OPERATOR(H2, /, __h2div)
BINARY(__hmin, __hmin2, goldendb::least(a, b))
BINARY(__hmax, __hmax2, goldendb::greatest(a, b))
BINARY(__hmin_nan, __hmin2_nan, isunordered(a, b) ? NAN : goldendb::least(a, b))
BINARY(__hmax_nan, __hmax2_nan, isunordered(a, b) ? NAN : goldendb::greatest(a, b))
TERNARY(__hfma, __hfma2, a)
TERNARY(__hfma_sat, __hfma2_sat, __saturatef(H(a)))
TERNARY(__hfma_relu, __hfma2_relu, a <= 0 ? 0 : a)
UNARY(__hneg, __hneg2, -a)
UNARY(__habs, __habs2, fabs(a))
UNARY(hrcp, h2rcp, 1 / a)
UNARY(htanh_approx, h2tanh_approx, tanh(a))
#define MATH(name) UNARY(h##name, h2##name, name(a))
MATH(sqrt) MATH(rsqrt) MATH(sin) MATH(cos) MATH(tanh) MATH(exp) MATH(exp2) MATH(exp10)
MATH(log) MATH(log2) MATH(log10) MATH(ceil) MATH(floor) MATH(trunc) MATH(rint)

inline H2 __hcmadd(H2 a, H2 b, H2 c) {
  return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}

#define STEPS(T, negate, one)                                                     \
  WEAK T operator+(const T& a) { return a; }                                    \
  WEAK T operator-(const T& a) { return negate(a); }                            \
  WEAK T& operator++(T& a) { return a += one; }                                 \
  WEAK T& operator--(T& a) { return a -= one; }                                 \
  WEAK T operator++(T& a, int) { return std::exchange(a, a + one); }            \
  WEAK T operator--(T& a, int) { return std::exchange(a, a - one); }
STEPS(H, __hneg, H(1))
STEPS(H2, __hneg2, H2(1, 1))

// Comparisons

#define TEST(name, expression)                                                                         \
  inline bool __h##name(H g, H h) { float a = g, b = h; return expression; }                           \
  inline H2 __h##name##2(H2 a, H2 b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }            \
  inline bool __hb##name##2(H2 a, H2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }         \
  inline unsigned __h##name##2_mask(H2 a, H2 b) { return __h##name(a.x, b.x) * 0xFFFFu | __h##name(a.y, b.y) * 0xFFFF0000u; }
#define COMPARISON(name, op, used_by_operator)                                                 \
  TEST(name, !isunordered(a, b) && a op b)                                                     \
  TEST(name##u, isunordered(a, b) || a op b)                                                   \
  WEAK bool operator op(const H& a, const H& b) { return __h##used_by_operator(a, b); }      \
  WEAK bool operator op(const H2& a, const H2& b) { return __hb##used_by_operator##2(a, b); }
COMPARISON(eq, ==, eq)
COMPARISON(ne, !=, neu)
COMPARISON(lt, <, lt)
COMPARISON(le, <=, le)
COMPARISON(gt, >, gt)
COMPARISON(ge, >=, ge)

inline bool __hisnan(H a) { return isnan(float(a)); }
inline H2 __hisnan2(H2 a) { return {__hisnan(a.x), __hisnan(a.y)}; }
inline int __hisinf(H a) { return isinf(float(a)) ? (float(a) < 0 ? -1 : 1) : 0; }

#undef H
#undef H2
#undef NAME
#undef WEAK
#undef FROM
#undef TO
#undef BOTH_WAYS
#undef UNARY
#undef BINARY
#undef TERNARY
#undef OPERATOR
#undef ARITHMETIC
#undef MATH
#undef STEPS
#undef TEST
#undef COMPARISON
#undef GOLDENDB_H
#undef GOLDENDB_H2
#undef GOLDENDB_RAW
#undef GOLDENDB_RAW2
#undef GOLDENDB_FORMAT
#undef GOLDENDB_NAME
#undef GOLDENDB_BROADCAST
