// The functions of cuComplex.h, which makes them global.
#pragma once

namespace goldendb_complex {

using cuFloatComplex = float2;
using cuDoubleComplex = double2;
using cuComplex = cuFloatComplex;

// Division scales first, so that the squares cannot overflow.
#define GOLDENDB_COMPLEX(_C, _T, _f)                                                                          \
  inline _C make_##_C(_T __re, _T __im) { return {__re, __im}; }                                              \
  inline _T cuCreal##_f(_C __a) { return __a.x; }                                                             \
  inline _T cuCimag##_f(_C __a) { return __a.y; }                                                             \
  inline _T cuCabs##_f(_C __a) { return hypot##_f(__a.x, __a.y); }                                            \
  inline _C cuConj##_f(_C __a) { return {__a.x, -__a.y}; }                                                    \
  inline _C cuCadd##_f(_C __a, _C __b) { return {__a.x + __b.x, __a.y + __b.y}; }                             \
  inline _C cuCsub##_f(_C __a, _C __b) { return {__a.x - __b.x, __a.y - __b.y}; }                             \
  inline _C cuCmul##_f(_C __a, _C __b) { return {__a.x * __b.x - __a.y * __b.y, __a.x * __b.y + __a.y * __b.x}; } \
  inline _C cuCfma##_f(_C __a, _C __b, _C __c) { return cuCadd##_f(cuCmul##_f(__a, __b), __c); }              \
  inline _C cuCdiv##_f(_C __a, _C __b) {                                                                      \
    _T __scale = fabs##_f(__b.x) + fabs##_f(__b.y);                                                           \
    _C __by = {__b.x / __scale, -__b.y / __scale};                                                            \
    _C __top = cuCmul##_f({__a.x / __scale, __a.y / __scale}, __by);                                          \
    _T __norm = __by.x * __by.x + __by.y * __by.y;                                                            \
    return {__top.x / __norm, __top.y / __norm};                                                              \
  }
GOLDENDB_COMPLEX(cuFloatComplex, float, f)
GOLDENDB_COMPLEX(cuDoubleComplex, double, )

inline cuComplex make_cuComplex(float __re, float __im) { return {__re, __im}; }
inline cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex __a) { return {__a.x, __a.y}; }
inline cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex __a) { return {float(__a.x), float(__a.y)}; }

}  // namespace goldendb_complex
