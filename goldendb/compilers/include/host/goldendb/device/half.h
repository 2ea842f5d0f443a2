// `__half` and `__nv_bfloat16`. Each operation is done in double and rounded once.
#pragma once

namespace goldendb {

// A 16-bit IEEE format with this many fraction bits.
template <int Fraction> struct Narrow {
  static constexpr int kBias = (1 << (14 - Fraction)) - 1;
  static constexpr unsigned kInfinity = 0x7FFF >> Fraction << Fraction, kNan = 0x7FFF;

  static float widen(unsigned short bits) {
    if (Fraction == 7) return bits_as<float>(unsigned(bits) << 16);
    unsigned magnitude = bits & 0x7FFF, sign = unsigned(bits & 0x8000) << 16;
    if (magnitude >= kInfinity) return bits_as<float>(sign | 0x7F800000 | magnitude << 13);
    if (magnitude < 0x400) return bits_as<float>(sign | bits_as<unsigned>(magnitude * 0x1p-24f));
    return bits_as<float>(sign | ((magnitude << 13) + ((127 - 15) << 23)));
  }

  template <int Mode = FE_TONEAREST> static constexpr unsigned short round(double x) {
    u64 bits = __builtin_bit_cast(u64, x), significand = bits & ((1ull << 52) - 1);
    unsigned sign = bits >> 48 & 0x8000;
    int field = bits >> 52 & 0x7FF;
    if (field == 0x7FF) return significand ? kNan : sign | kInfinity;
    if (field) significand |= 1ull << 52;
    int exponent = field - 1023 + kBias;
    int shift = min(52 - Fraction + max(1 - exponent, 0), 63);
    u64 lost = significand & ((1ull << shift) - 1), half = 1ull << (shift - 1);
    u64 magnitude = (u64(max(exponent - 1, 0)) << Fraction) + (significand >> shift);
    bool outward = Mode == (sign ? FE_DOWNWARD : FE_UPWARD);
    magnitude += Mode == FE_TONEAREST ? lost + (magnitude & 1) > half : outward && lost;
    return sign | min(magnitude, u64(kInfinity - !(Mode == FE_TONEAREST || outward)));
  }
};

// These two round to odd, which leaves the final rounding enough to go by.
template <class T> constexpr double wide(T x) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    if (x >> 53 != 0 && x >> 53 != T(-1)) return double((x & ~T(0x7FF)) | (x & 0x7FF ? 0x800 : 0));
  }
  return double(x);
}

inline double fused(double a, double b, double c) {
  double product = a * b, sum = product + c, part = sum - product;
  double error = (product - (sum - part)) + (c - part);
  bool inexact_and_even = (error < 0 || error > 0) && !(bits_as<u64>(sum) & 1);
  return inexact_and_even ? nextafter(sum, error * INFINITY) : sum;
}

template <class T> using IfNumber = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>, int>;
template <class T> using IfInteger = std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int>;

}  // namespace goldendb

#define GOLDENDB_H __half
#define GOLDENDB_H2 __half2
#define GOLDENDB_RAW __half_raw
#define GOLDENDB_RAW2 __half2_raw
#define GOLDENDB_BROADCAST __half2half2
#define GOLDENDB_FORMAT goldendb::Narrow<10>
#define GOLDENDB_NAME(before, after) before##half##after
#include "half_type.h"

#define GOLDENDB_H __nv_bfloat16
#define GOLDENDB_H2 __nv_bfloat162
#define GOLDENDB_RAW __nv_bfloat16_raw
#define GOLDENDB_RAW2 __nv_bfloat162_raw
#define GOLDENDB_BROADCAST __bfloat162bfloat162
#define GOLDENDB_FORMAT goldendb::Narrow<7>
#define GOLDENDB_NAME(before, after) before##bfloat16##after
#include "half_type.h"
