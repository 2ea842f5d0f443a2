// The 8-bit floats, alone and in twos and fours. Each conversion goes through a double, and rounds once.
#pragma once

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };
enum cudaRoundMode { cudaRoundNearest, cudaRoundZero, cudaRoundPosInf, cudaRoundMinInf };

namespace goldendb::fp8 {

// A format with a sign and a fraction. The code after the largest is NaN in E4M3, and infinity in E5M2.
struct Signed {
  int fraction, bias, largest;

  constexpr Signed(__nv_fp8_interpretation_t kind)
      : fraction(kind == __NV_E4M3 ? 3 : 2), bias(kind == __NV_E4M3 ? 7 : 15), largest(kind == __NV_E4M3 ? 0x7E : 0x7B) {}

  unsigned char narrow(double x, __nv_saturation_t saturation = __NV_SATFINITE) const {
    if (x != x) return 0x7F;
    double size = fmin(fabs(x), 0x1p20);
    int exponent = max(ilogb(size), 1 - bias);
    int code = ((exponent + bias - 1) << fraction) + int(rint(scalbn(size, fraction - exponent)));
    return (signbit(x) ? 0x80 : 0) | min(code, largest + (saturation == __NV_NOSAT));
  }

  float widen(unsigned char bits) const {
    int code = bits & 0x7F, field = max(code >> fraction, 1);
    if (code > largest + (fraction == 2)) return __uint_as_float(0x7FFFFFFF);
    float size = code > largest ? INFINITY : scalbnf(code - ((field - 1) << fraction), field - bias - fraction);
    return bits & 0x80 ? -size : size;
  }
};

// E8M0: a power of two, without a sign or a zero.
struct Scale {
  cudaRoundMode rounding = cudaRoundPosInf;

  unsigned char narrow(double x, __nv_saturation_t saturation = __NV_SATFINITE) const {
    if (rounding != cudaRoundZero && rounding != cudaRoundPosInf) trap("E8M0 rounds only with cudaRoundZero or cudaRoundPosInf");
    if (x != x) return 0xFF;
    double size = isinf(x) ? 0x1p128 : fmin(fmax(fabs(x), 0x1p-127), FLT_MAX);
    int exponent = ilogb(size);
    exponent += rounding == cudaRoundPosInf && size > scalbn(1, exponent);
    return min(exponent + 127, saturation == __NV_NOSAT ? 0xFF : 0xFE);
  }

  float widen(unsigned char bits) const { return bits == 0xFF ? __uint_as_float(0x7FFFFFFF) : scalbnf(1, bits - 127); }
};

template <class Format> unsigned short narrow_two(Format format, double low, double high, __nv_saturation_t saturation = __NV_SATFINITE) {
  return format.narrow(low, saturation) | format.narrow(high, saturation) << 8;
}

constexpr int kScale = -1;  // in place of an interpretation
template <int Kind> constexpr auto format() {
  if constexpr (Kind == kScale) return Scale();
  else return Signed(__nv_fp8_interpretation_t(Kind));
}

// These have a namespace to themselves, since a call with such an argument searches it.
namespace bases {

template <int Kind> struct One {
  __nv_fp8_storage_t __x;

  One() = default;
  explicit One(double x) : __x(format<Kind>().narrow(x)) {}
  explicit One(float x) : One(double(x)) {}
  explicit One(__half x) : One(float(x)) {}
  explicit One(__nv_bfloat16 x) : One(float(x)) {}
  template <class T, IfNumber<T> = 0> explicit One(T x) : One(wide(x)) {}
  explicit operator float() const { return format<Kind>().widen(__x); }
  explicit operator double() const { return float(*this); }
  explicit operator __half() const { return float(*this); }
  explicit operator __nv_bfloat16() const { return float(*this); }
  explicit operator bool() const { return float(*this) != 0; }
  template <class T, IfInteger<T> = 0> explicit operator T() const { return to_integer<T, FE_TOWARDZERO>(float(*this)); }
};

template <int Kind> struct Two {
  __nv_fp8x2_storage_t __x;

  Two() = default;
  explicit Two(double2 a) : __x(narrow_two(format<Kind>(), a.x, a.y)) {}
  explicit Two(float2 a) : Two(double2{a.x, a.y}) {}
  explicit Two(__half2 a) : Two(__half22float2(a)) {}
  explicit Two(__nv_bfloat162 a) : Two(__bfloat1622float2(a)) {}
  explicit operator float2() const { return {format<Kind>().widen(__x), format<Kind>().widen(__x >> 8)}; }
  explicit operator __half2() const { return __float22half2_rn(float2(*this)); }
  explicit operator __nv_bfloat162() const { return __float22bfloat162_rn(float2(*this)); }
};

template <int Kind> struct Four {
  __nv_fp8x4_storage_t __x;

  Four() = default;
  explicit Four(double4 a) : __x(narrow_two(format<Kind>(), a.x, a.y) | unsigned(narrow_two(format<Kind>(), a.z, a.w)) << 16) {}
  explicit Four(double4_16a a) : Four(double4{a.x, a.y, a.z, a.w}) {}
  explicit Four(double4_32a a) : Four(double4{a.x, a.y, a.z, a.w}) {}
  explicit Four(float4 a) : Four(double4{a.x, a.y, a.z, a.w}) {}
  explicit Four(__half2 low, __half2 high) : Four(float4{low.x, low.y, high.x, high.y}) {}
  explicit Four(__nv_bfloat162 low, __nv_bfloat162 high) : Four(float4{low.x, low.y, high.x, high.y}) {}
  explicit operator float4() const {
    auto of = format<Kind>();
    return {of.widen(__x), of.widen(__x >> 8), of.widen(__x >> 16), of.widen(__x >> 24)};
  }
};

}  // namespace bases
}  // namespace goldendb::fp8

#define GOLDENDB_FP8_TYPE(name, Base, kind) \
  struct name : goldendb::fp8::bases::Base<kind> { using goldendb::fp8::bases::Base<kind>::Base; };
#define GOLDENDB_FP8_TYPES(format, kind)            \
  GOLDENDB_FP8_TYPE(__nv_fp8_##format, One, kind)   \
  GOLDENDB_FP8_TYPE(__nv_fp8x2_##format, Two, kind) \
  GOLDENDB_FP8_TYPE(__nv_fp8x4_##format, Four, kind)
GOLDENDB_FP8_TYPES(e4m3, __NV_E4M3)
GOLDENDB_FP8_TYPES(e5m2, __NV_E5M2)
GOLDENDB_FP8_TYPES(e8m0, goldendb::fp8::kScale)

// `Number` is what an element of the argument is read as.
#define GOLDENDB_FP8_FROM(one, two, T, T2, Number, Format, How)                        \
  inline __nv_fp8_storage_t __nv_cvt_##one(T x, __nv_saturation_t saturation, How how) { \
    return goldendb::fp8::Format{how}.narrow(Number(x), saturation);                   \
  }                                                                                    \
  inline __nv_fp8x2_storage_t __nv_cvt_##two(T2 a, __nv_saturation_t saturation, How how) { \
    return goldendb::fp8::narrow_two(goldendb::fp8::Format{how}, Number(T{a.x}), Number(T{a.y}), saturation); \
  }
GOLDENDB_FP8_FROM(double_to_fp8, double2_to_fp8x2, double, double2, double, Signed, __nv_fp8_interpretation_t)
GOLDENDB_FP8_FROM(float_to_fp8, float2_to_fp8x2, float, float2, float, Signed, __nv_fp8_interpretation_t)
GOLDENDB_FP8_FROM(halfraw_to_fp8, halfraw2_to_fp8x2, __half_raw, __half2_raw, __half, Signed, __nv_fp8_interpretation_t)
GOLDENDB_FP8_FROM(bfloat16raw_to_fp8, bfloat16raw2_to_fp8x2, __nv_bfloat16_raw, __nv_bfloat162_raw, __nv_bfloat16, Signed,
                  __nv_fp8_interpretation_t)
GOLDENDB_FP8_FROM(double_to_e8m0, double2_to_e8m0x2, double, double2, double, Scale, cudaRoundMode)
GOLDENDB_FP8_FROM(float_to_e8m0, float2_to_e8m0x2, float, float2, float, Scale, cudaRoundMode)
GOLDENDB_FP8_FROM(bfloat16raw_to_e8m0, bfloat162raw_to_e8m0x2, __nv_bfloat16_raw, __nv_bfloat162_raw, __nv_bfloat16, Scale, cudaRoundMode)

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t bits, __nv_fp8_interpretation_t kind) {
  return __half(goldendb::fp8::Signed(kind).widen(bits));
}
inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t bits, __nv_fp8_interpretation_t kind) {
  return {__nv_cvt_fp8_to_halfraw(bits, kind).x, __nv_cvt_fp8_to_halfraw(bits >> 8, kind).x};
}
inline __nv_bfloat16_raw __nv_cvt_e8m0_to_bf16raw(__nv_fp8_storage_t bits) { return __nv_bfloat16(goldendb::fp8::Scale().widen(bits)); }
inline __nv_bfloat162_raw __nv_cvt_e8m0x2_to_bf162raw(__nv_fp8x2_storage_t bits) {
  return {__nv_cvt_e8m0_to_bf16raw(bits).x, __nv_cvt_e8m0_to_bf16raw(bits >> 8).x};
}
