// Describes a kernel's parameters as numbers, which compilers/signature.py decodes.
// It includes nothing and needs only C++11, so that NVRTC, nvcc and the host compiler all take it.
#pragma once

struct __half;
struct __nv_bfloat16;

namespace goldendb {

using code = unsigned long long;

// In the order of TypeKind in model/build.py.
enum : code { kOther, kBool, kSigned, kUnsigned, kFloat, kHalf, kBfloat16, kStruct, kPointer, kStream };

template <code Kind, code Size> struct type_code { static constexpr code value = Size << 4 | Kind; };

template <class T, bool Class = __is_class(T) || __is_union(T), bool Enum = __is_enum(T)>
struct complete_type : type_code<kOther, 0> {};
template <class T> struct complete_type<T, true, false> : type_code<kStruct, sizeof(T)> {};
template <class T> struct complete_type<T, false, true> : type_code<kSigned, sizeof(T)> {};

template <class T, class = void> struct sized_type : type_code<kOther, 0> {};
template <class T> struct sized_type<T, decltype(void(sizeof(T)))> : complete_type<T> {};

template <class T> struct type : sized_type<T> {};
template <class T> struct type<T*> : type_code<kPointer, 8> {};
template <class T> struct type<T* __restrict__> : type_code<kPointer, 8> {};
template <class T> struct type<T&> : type_code<kPointer, 8> {};
template <> struct type<void> : type_code<kOther, 0> {};
template <> struct type<bool> : type_code<kBool, 1> {};
template <> struct type<__half> : type_code<kHalf, 2> {};
template <> struct type<__nv_bfloat16> : type_code<kBfloat16, 2> {};
template <> struct type<float> : type_code<kFloat, 4> {};
template <> struct type<double> : type_code<kFloat, 8> {};
template <> struct type<char> : type_code<kSigned, 1> {};
#define GOLDENDB_INTEGER(T)                                             \
  template <> struct type<signed T> : type_code<kSigned, sizeof(T)> {}; \
  template <> struct type<unsigned T> : type_code<kUnsigned, sizeof(T)> {};
GOLDENDB_INTEGER(char)
GOLDENDB_INTEGER(short)
GOLDENDB_INTEGER(int)
GOLDENDB_INTEGER(long)
GOLDENDB_INTEGER(long long)
#undef GOLDENDB_INTEGER

// Bit 0 says const, and the type's code follows.
template <class T> struct pointee { static constexpr code value = type<T>::value << 1; };
template <class T> struct pointee<const T> { static constexpr code value = pointee<T>::value | 1; };
template <class T> struct pointee<volatile T> : pointee<T> {};
template <class T> struct pointee<const volatile T> : pointee<const T> {};

// The low 24 bits describe the parameter, and the others what it points to.
template <class T> struct parameter { static constexpr code value = type<T>::value; };
template <class T> struct parameter<T*> {
  static constexpr code value = type<T*>::value | pointee<T>::value << 24;
};

// A variable, given its address's type, is described as a pointer to its elements.
template <class T> struct element : parameter<T*> {};
template <class T, decltype(sizeof(0)) N> struct element<T[N]> : element<T> {};
template <class Address> struct variable;
template <class T> struct variable<T*> : element<T> {};
template <class T> struct variable<T* const> : element<T> {};

template <code... Codes> struct codes {};

// `typename signature<decltype(&kernel)>::type` is `codes<one number a parameter>`.
template <class Kernel> struct signature;
template <class... P> struct signature<void (*)(P...)> { using type = codes<parameter<P>::value...>; };
#if __cpp_noexcept_function_type
template <class... P> struct signature<void (*)(P...) noexcept> : signature<void (*)(P...)> {};
#endif

}  // namespace goldendb
