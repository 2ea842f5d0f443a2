// Describes a kernel's parameters as numbers, which compilers/signature.py decodes.
// It includes nothing and needs only C++11, so that NVRTC, nvcc and the host compiler all take it.
// It may follow the user's code, so compilers/nvidia/epilogue.py undefines the macros that have any of its names.
#pragma once

struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3; struct __nv_fp8x2_e4m3; struct __nv_fp8x4_e4m3;
struct __nv_fp8_e5m2; struct __nv_fp8x2_e5m2; struct __nv_fp8x4_e5m2;
struct __nv_fp8_e8m0; struct __nv_fp8x2_e8m0; struct __nv_fp8x4_e8m0;
#ifndef GOLDENDB_LACKS_FLOAT4
struct __nv_fp4_e2m1; struct __nv_fp4x2_e2m1; struct __nv_fp4x4_e2m1;
#endif

namespace goldendb {

using code = unsigned long long;

// In the order of TypeKind in model/build.py.
enum : code { kOther, kBool, kSigned, kUnsigned, kFloat, kHalf, kBfloat16, kStruct, kPointer, kStream,
              kE4m3, kE5m2, kE8m0, kE2m1, kUnpackedE2m1 };

template <code _Kind, code _Size> struct type_code { static constexpr code value = _Size << 4 | _Kind; };

template <class _Type, bool _IsClass = __is_class(_Type) || __is_union(_Type), bool _IsEnum = __is_enum(_Type)>
struct complete_type : type_code<kOther, 0> {};
template <class _Type> struct complete_type<_Type, true, false> : type_code<kStruct, sizeof(_Type)> {};
template <class _Type> struct complete_type<_Type, false, true> : type_code<kSigned, sizeof(_Type)> {};

template <class _Type, class = void> struct sized_type : type_code<kOther, 0> {};
template <class _Type> struct sized_type<_Type, decltype(void(sizeof(_Type)))> : complete_type<_Type> {};

template <class _Type> struct type : sized_type<_Type> {};
template <class _Type> struct type<_Type*> : type_code<kPointer, 8> {};
template <class _Type> struct type<_Type* __restrict__> : type_code<kPointer, 8> {};
template <class _Type> struct type<_Type&> : type_code<kPointer, 8> {};
template <> struct type<void> : type_code<kOther, 0> {};
template <> struct type<bool> : type_code<kBool, 1> {};
template <> struct type<__half> : type_code<kHalf, 2> {};
template <> struct type<__nv_bfloat16> : type_code<kBfloat16, 2> {};
#define GOLDENDB_FLOAT8(_Format, _Kind) \
  template <> struct type<__nv_fp8_##_Format> : type_code<_Kind, 1> {}; \
  template <> struct type<__nv_fp8x2_##_Format> : type_code<_Kind, 2> {}; \
  template <> struct type<__nv_fp8x4_##_Format> : type_code<_Kind, 4> {};
GOLDENDB_FLOAT8(e4m3, kE4m3)
GOLDENDB_FLOAT8(e5m2, kE5m2)
GOLDENDB_FLOAT8(e8m0, kE8m0)
#undef GOLDENDB_FLOAT8
#ifndef GOLDENDB_LACKS_FLOAT4
template <> struct type<__nv_fp4_e2m1> : type_code<kUnpackedE2m1, 1> {};
template <> struct type<__nv_fp4x2_e2m1> : type_code<kE2m1, 1> {};
template <> struct type<__nv_fp4x4_e2m1> : type_code<kE2m1, 2> {};
#endif
template <> struct type<float> : type_code<kFloat, 4> {};
template <> struct type<double> : type_code<kFloat, 8> {};
template <> struct type<char> : type_code<kSigned, 1> {};
#define GOLDENDB_INTEGER(_Type) \
  template <> struct type<signed _Type> : type_code<kSigned, sizeof(_Type)> {}; \
  template <> struct type<unsigned _Type> : type_code<kUnsigned, sizeof(_Type)> {};
GOLDENDB_INTEGER(char)
GOLDENDB_INTEGER(short)
GOLDENDB_INTEGER(int)
GOLDENDB_INTEGER(long)
GOLDENDB_INTEGER(long long)
#undef GOLDENDB_INTEGER

// Bit 0 says const, and the type's code follows.
template <class _Type> struct pointee { static constexpr code value = type<_Type>::value << 1; };
template <class _Type> struct pointee<const _Type> { static constexpr code value = pointee<_Type>::value | 1; };
template <class _Type> struct pointee<volatile _Type> : pointee<_Type> {};
template <class _Type> struct pointee<const volatile _Type> : pointee<const _Type> {};

// The low 24 bits describe the parameter, and the others what it points to.
template <class _Type> struct parameter { static constexpr code value = type<_Type>::value; };
template <class _Type> struct parameter<_Type*> {
  static constexpr code value = type<_Type*>::value | pointee<_Type>::value << 24;
};

// A variable, given its address's type, is described as a pointer to its elements.
template <class _Type> struct element : parameter<_Type*> {};
template <class _Type, decltype(sizeof(0)) _Length> struct element<_Type[_Length]> : element<_Type> {};
template <class _Address> struct variable;
template <class _Type> struct variable<_Type*> : element<_Type> {};
template <class _Type> struct variable<_Type* const> : element<_Type> {};

template <code... _Codes> struct codes {};

// `typename signature<decltype(&kernel)>::type` is `codes<one number a parameter>`.
template <class _Kernel> struct signature;
template <class... _Param> struct signature<void (*)(_Param...)> { using type = codes<parameter<_Param>::value...>; };
#if __cpp_noexcept_function_type
template <class... _Param> struct signature<void (*)(_Param...) noexcept> : signature<void (*)(_Param...)> {};
#endif

}  // namespace goldendb
