// The integer intrinsics, and those that treat a word as two or four small integers.
#pragma once

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned long long __brevll(unsigned long long x) {
  x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  x = (x & 0x0F0F0F0F0F0F0F0F) << 4 | (x >> 4 & 0x0F0F0F0F0F0F0F0F);
  return __builtin_bswap64(x);
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

inline unsigned short __nv_bswap16(unsigned short x) { return __builtin_bswap16(x); }
inline unsigned __nv_bswap32(unsigned x) { return __builtin_bswap32(x); }
inline unsigned long long __nv_bswap64(unsigned long long x) { return __builtin_bswap64(x); }

inline unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return mask >> base & 1 ? base : ~0u;
  int step = offset > 0 ? 1 : -1;
  for (unsigned bit = base; bit < 32; bit += step)
    if (mask >> bit & 1 && (offset -= step) == 0) return bit;
  return ~0u;
}

inline int __mul24(int a, int b) { return (int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xFFFFFF) * (b & 0xFFFFFF); }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return goldendb::u64(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline int __hadd(int a, int b) { return ((long long)a + b) >> 1; }
inline int __rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
inline unsigned __uhadd(unsigned a, unsigned b) { return (goldendb::u64(a) + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return (goldendb::u64(a) + b + 1) >> 1; }
inline unsigned __sad(int a, int b, unsigned sum) { return sum + (a > b ? a - b : b - a); }
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + (a > b ? a - b : b - a); }

namespace goldendb {

inline u64 joined(unsigned low, unsigned high) { return u64(high) << 32 | low; }

template <class T> inline int part(unsigned word, unsigned index) { return T(word >> 8 * sizeof(T) * index); }

template <class T, class Operation> inline unsigned each_part(unsigned x, unsigned y, Operation operation) {
  unsigned word = 0;
  for (unsigned i = 0; i < 4 / sizeof(T); ++i)
    word |= unsigned(std::make_unsigned_t<T>(operation(part<T>(x, i), part<T>(y, i)))) << 8 * sizeof(T) * i;
  return word;
}

template <class T> inline int clamped(int x) {
  return min(max(x, int(std::numeric_limits<T>::min())), int(std::numeric_limits<T>::max()));
}

template <class T> inline unsigned sum_of_distances(unsigned x, unsigned y) {
  unsigned sum = 0;
  for (unsigned i = 0; i < 4 / sizeof(T); ++i) sum += abs(part<T>(x, i) - part<T>(y, i));
  return sum;
}

template <class A, class B> inline unsigned dot(unsigned x, unsigned y, unsigned sum) {
  for (unsigned i = 0; i < 4 / sizeof(A); ++i) sum += part<A>(x, i) * part<B>(y, i);
  return sum;
}

}  // namespace goldendb

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return goldendb::joined(low, high) << (by & 31) >> 32; }
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) { return goldendb::joined(low, high) << min(by, 32u) >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return goldendb::joined(low, high) >> (by & 31); }
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) { return goldendb::joined(low, high) >> min(by, 32u); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned word = 0;
  for (int i = 0; i < 4; ++i) word |= (goldendb::joined(low, high) >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return word;
}

#define GOLDENDB_DOTS(T, Bytes, Shorts, sign)                                                                     \
  inline T __dp4a(T x, T y, T sum) { return goldendb::dot<sign char, sign char>(x, y, sum); }                     \
  inline T __dp2a_lo(T x, T y, T sum) { return goldendb::dot<sign short, sign char>(x, y, sum); }                 \
  inline T __dp2a_hi(T x, T y, T sum) { return __dp2a_lo(x, y >> 16, sum); }                                      \
  inline T __dp4a(Bytes x, Bytes y, T sum) { return __dp4a(goldendb::bits_as<T>(x), goldendb::bits_as<T>(y), sum); } \
  inline T __dp2a_lo(Shorts x, Bytes y, T sum) { return __dp2a_lo(goldendb::bits_as<T>(x), goldendb::bits_as<T>(y), sum); } \
  inline T __dp2a_hi(Shorts x, Bytes y, T sum) { return __dp2a_hi(goldendb::bits_as<T>(x), goldendb::bits_as<T>(y), sum); }
GOLDENDB_DOTS(int, char4, short2, signed)
GOLDENDB_DOTS(unsigned, uchar4, ushort2, unsigned)

#define GOLDENDB_SIMD(name, T, expression) \
  inline unsigned name(unsigned x, unsigned y) { return goldendb::each_part<T>(x, y, [](int a, int b) { return expression; }); }
#define GOLDENDB_SIMD_UNARY(name, T, expression) \
  inline unsigned name(unsigned x) { return goldendb::each_part<T>(x, 0, [](int a, int) { return expression; }); }
#define GOLDENDB_SIMD_COMPARE(name, T, op) GOLDENDB_SIMD(__vcmp##name, T, -(a op b)) GOLDENDB_SIMD(__vset##name, T, a op b)

#define GOLDENDB_SIMD_WITH_SIGN(s, n, T)                            \
  GOLDENDB_SIMD(__vabsdiff##s##n, T, abs(a - b))                    \
  GOLDENDB_SIMD(__vmax##s##n, T, max(a, b))                         \
  GOLDENDB_SIMD(__vmin##s##n, T, min(a, b))                         \
  GOLDENDB_SIMD(__vavg##s##n, T, (a + b + (a + b >= 0)) >> 1)       \
  GOLDENDB_SIMD_COMPARE(ge##s##n, T, >=)                            \
  GOLDENDB_SIMD_COMPARE(gt##s##n, T, >)                             \
  GOLDENDB_SIMD_COMPARE(le##s##n, T, <=)                            \
  GOLDENDB_SIMD_COMPARE(lt##s##n, T, <)                             \
  inline unsigned __vsad##s##n(unsigned x, unsigned y) { return goldendb::sum_of_distances<T>(x, y); }

#define GOLDENDB_SIMD_OF_WIDTH(n, T)                                            \
  GOLDENDB_SIMD_WITH_SIGN(s, n, signed T)                                       \
  GOLDENDB_SIMD_WITH_SIGN(u, n, unsigned T)                                     \
  GOLDENDB_SIMD(__vadd##n, signed T, a + b)                                     \
  GOLDENDB_SIMD(__vsub##n, signed T, a - b)                                     \
  GOLDENDB_SIMD(__vaddss##n, signed T, goldendb::clamped<signed T>(a + b))      \
  GOLDENDB_SIMD(__vsubss##n, signed T, goldendb::clamped<signed T>(a - b))      \
  GOLDENDB_SIMD(__vaddus##n, unsigned T, goldendb::clamped<unsigned T>(a + b))  \
  GOLDENDB_SIMD(__vsubus##n, unsigned T, goldendb::clamped<unsigned T>(a - b))  \
  GOLDENDB_SIMD(__vhaddu##n, unsigned T, (a + b) >> 1)                          \
  GOLDENDB_SIMD_COMPARE(eq##n, unsigned T, ==)                                  \
  GOLDENDB_SIMD_COMPARE(ne##n, unsigned T, !=)                                  \
  GOLDENDB_SIMD_UNARY(__vabs##n, signed T, abs(a))                              \
  GOLDENDB_SIMD_UNARY(__vneg##n, signed T, -a)                                  \
  GOLDENDB_SIMD_UNARY(__vabsss##n, signed T, goldendb::clamped<signed T>(abs(a))) \
  GOLDENDB_SIMD_UNARY(__vnegss##n, signed T, goldendb::clamped<signed T>(-a))
GOLDENDB_SIMD_OF_WIDTH(2, short)
GOLDENDB_SIMD_OF_WIDTH(4, char)
