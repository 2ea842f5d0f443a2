// Functions that Slang's CUDA and C++ call, but that its preludes lack. It follows either prelude, of any version.
// They are templates, so that a prelude's own function wins, and so that they need nothing until they are called.
#pragma once

#ifdef __CUDACC__
#define GOLDENDB_FUNCTION template <class Word = uint32_t> __device__ inline
#else
#define GOLDENDB_FUNCTION template <class Word = uint32_t> inline
#endif

#define GOLDENDB_INTEGER(PREFIX, T)                                          \
  GOLDENDB_FUNCTION int PREFIX##_sign(T x) { return (x > 0) - (x < 0); }     \
  GOLDENDB_FUNCTION T PREFIX##_fma(T a, T b, T c) { return T(uint64_t(a) * uint64_t(b) + uint64_t(c)); }
GOLDENDB_INTEGER(I32, int32_t)
GOLDENDB_INTEGER(U32, uint32_t)
GOLDENDB_INTEGER(I64, int64_t)
GOLDENDB_INTEGER(U64, uint64_t)

#define GOLDENDB_NARROW(PREFIX, T, WIDE)                                                         \
  GOLDENDB_INTEGER(PREFIX, T)                                                                    \
  GOLDENDB_FUNCTION T PREFIX##_abs(T x) { return x < 0 ? -x : x; }                               \
  GOLDENDB_FUNCTION T PREFIX##_min(T a, T b) { return a < b ? a : b; }                           \
  GOLDENDB_FUNCTION T PREFIX##_max(T a, T b) { return a > b ? a : b; }                           \
  GOLDENDB_FUNCTION uint32_t PREFIX##_firstbitlow(T x) { return WIDE##_firstbitlow(Word(x)); }   \
  GOLDENDB_FUNCTION uint32_t PREFIX##_firstbithigh(T x) { return WIDE##_firstbithigh(Word(x)); } \
  GOLDENDB_FUNCTION T PREFIX##_reversebits(T x) { return U32_reversebits(Word(x)) >> (32 - 8 * sizeof(T)); }
GOLDENDB_NARROW(I8, int8_t, I32)
GOLDENDB_NARROW(U8, uint8_t, U32)
GOLDENDB_NARROW(I16, int16_t, I32)
GOLDENDB_NARROW(U16, uint16_t, U32)

#ifdef __CUDACC__
SLANG_SELECT_T(longlong)
SLANG_SELECT_T(ulonglong)
#elif defined(GOLDENDB_PRELUDE_HAS_HALF)
#define GOLDENDB_HALF_OPERATOR(RESULT, OP)                                                                \
  template <int N>                                                                                        \
  Vector<RESULT, N> operator OP(const Vector<half, N>& a, const Vector<half, N>& b) {                     \
    Vector<RESULT, N> result;                                                                             \
    for (int i = 0; i < N; ++i) result[i] = a[i] OP b[i];                                                 \
    return result;                                                                                        \
  }                                                                                                       \
  template <int R, int C>                                                                                 \
  Matrix<RESULT, R, C> operator OP(const Matrix<half, R, C>& a, const Matrix<half, R, C>& b) {            \
    Matrix<RESULT, R, C> result;                                                                          \
    for (int i = 0; i < R; ++i) result.rows[i] = a.rows[i] OP b.rows[i];                                  \
    return result;                                                                                        \
  }
GOLDENDB_HALF_OPERATOR(half, +)
GOLDENDB_HALF_OPERATOR(half, -)
GOLDENDB_HALF_OPERATOR(half, *)
GOLDENDB_HALF_OPERATOR(half, /)
GOLDENDB_HALF_OPERATOR(bool, <)
GOLDENDB_HALF_OPERATOR(bool, <=)
GOLDENDB_HALF_OPERATOR(bool, >)
GOLDENDB_HALF_OPERATOR(bool, >=)
GOLDENDB_HALF_OPERATOR(bool, ==)
GOLDENDB_HALF_OPERATOR(bool, !=)

template <int N>
Vector<half, N> operator-(const Vector<half, N>& x) {
  return x * Vector<half, N>(half(-1.0f));
}
#endif

// DirectX rounds a tie to even, and takes a subnormal float for zero, which NVRTC has a flag for.
#ifdef SLANG_DIRECTX_MATH
#define F32_round rintf
#define F64_round rint
#ifndef __CUDACC__
#define F16_round(x) half(rintf(float(x)))
inline float goldendb_flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
#define F32_fma(a, b, c) F32_fma(goldendb_flushed(a), goldendb_flushed(b), goldendb_flushed(c))
#define F32_sqrt(x) F32_sqrt(goldendb_flushed(x))
#define F32_rsqrt(x) F32_rsqrt(goldendb_flushed(x))
#define F32_log(x) F32_log(goldendb_flushed(x))
#define F32_log2(x) F32_log2(goldendb_flushed(x))
#define F32_log10(x) F32_log10(goldendb_flushed(x))
#define F32_floor(x) F32_floor(goldendb_flushed(x))
#define F32_ceil(x) F32_ceil(goldendb_flushed(x))
#define F32_sin(x) F32_sin(goldendb_flushed(x))
#define F32_sinh(x) F32_sinh(goldendb_flushed(x))
#define F32_tan(x) F32_tan(goldendb_flushed(x))
#define F32_tanh(x) F32_tanh(goldendb_flushed(x))
#define F32_asin(x) F32_asin(goldendb_flushed(x))
#define F32_atan(x) F32_atan(goldendb_flushed(x))
#endif
#endif
