// Calls a host function by the convention of launch.h. The CUDA runtime, or its stand-in, is declared first.
// It needs only C++14.
// It may follow the user's code, so compilers/nvidia/epilogue.py undefines the macros that have any of its names.
#pragma once

#include <goldendb/facts.h>
#include <goldendb/launch.h>

// cuda_runtime.h has read these before any macro of the source. <new> has std::exception.
#include <new>
#include <type_traits>
#include <utility>

namespace goldendb {

template <class _Param> using plain = std::remove_cv_t<std::remove_reference_t<_Param>>;

template <class _Param> struct host_parameter : parameter<_Param> {
  static_assert(std::is_trivially_destructible<_Param>::value,
                "goldendb passes only pointers, numbers and plain structs. Call a function that takes those");
};
template <> struct host_parameter<cudaStream_t> : type_code<kStream, 8> {};

constexpr bool holds(const char* text, const char* word) {
  for (; *text; ++text) {
    int length = 0;
    while (word[length] && (text[length] | 32) == word[length]) ++length;
    if (!word[length]) return true;
  }
  return false;
}

// What follows the last colon, which leaves out the namespaces of a type.
constexpr const char* last_name(const char* text) {
  for (const char* at = text; *at; ++at)
    if (*at == ':') text = at;
  return text;
}

// Such as cudaError_t, CUresult, cublasStatus_t and cutlass::Status, for all of which zero is success.
// The text that is searched has the name of the template parameter too.
template <class _Type> constexpr bool signals_failure() {
  const char* name = last_name(__PRETTY_FUNCTION__);
  return std::is_enum<_Type>::value && (holds(name, "status") || holds(name, "result") || holds(name, "error"));
}

enum result_kind { kIgnored, kStatus, kNumber };
template <result_kind _Kind> using kind_tag = std::integral_constant<result_kind, _Kind>;
template <class _Result> constexpr bool is_number() {
  return std::is_enum<_Result>::value || (type<_Result>::value & 15) - 1 < kBfloat16;
}
template <class _Result> using kind_of = kind_tag<signals_failure<_Result>() ? kStatus : is_number<_Result>() ? kNumber : kIgnored>;

// The first number is for the result, and is zero unless that is an output.
template <class _Result, class... _Param>
constexpr auto function_codes(_Result (*)(_Param...))
    -> codes<kind_of<plain<_Result>>::value == kNumber ? type<plain<_Result>>::value : 0, host_parameter<plain<_Param>>::value...> {
  return {};
}

template <class... _Arg> int refuse(goldendb_launch* launch, const char* format, _Arg... arguments) {
  __builtin_snprintf(launch->message, sizeof launch->message, format, arguments...);
  return GOLDENDB_CALL_FAILED;
}

inline int check_status(goldendb_launch* launch, cudaError_t status) {
  return status ? refuse(launch, "returned %s (%s)", cudaGetErrorName(status), cudaGetErrorString(status)) : 0;
}
template <class _Result> int check_status(goldendb_launch* launch, _Result status) {
  return static_cast<long>(status) ? refuse(launch, "returned the status %ld", static_cast<long>(status)) : 0;
}

template <class _Call> int take_result(goldendb_launch*, _Call call, kind_tag<kIgnored>) { return call(), GOLDENDB_OK; }
template <class _Call> int take_result(goldendb_launch* launch, _Call call, kind_tag<kStatus>) {
  return check_status(launch, call());
}
template <class _Call> int take_result(goldendb_launch* launch, _Call call, kind_tag<kNumber>) {
  auto number = call();
  __builtin_memcpy(launch->result, &number, sizeof number);
  return GOLDENDB_OK;
}

template <class _Result, class... _Param, std::size_t... _Index>
int call_with(goldendb_launch* launch, _Result (*function)(_Param...), std::index_sequence<_Index...>) {
  auto call = [&] { return function(static_cast<_Param>(*static_cast<plain<_Param>*>(launch->parameters[_Index]))...); };
  return take_result(launch, call, kind_of<plain<_Result>>());
}

template <class _Result, class... _Param> int call_function(goldendb_launch* launch, _Result (*function)(_Param...)) {
  cudaGetLastError();
  try {
    if (int status = call_with(launch, function, std::index_sequence_for<_Param...>())) return status;
  } catch (const std::exception& error) {
    return refuse(launch, "threw an exception: %s", error.what());
  } catch (...) {
    return refuse(launch, "threw an %s", "exception");
  }
  cudaError_t left = cudaGetLastError();
  left = left ? left : cudaDeviceSynchronize();
  return left ? refuse(launch, "left %s behind (%s)", cudaGetErrorName(left), cudaGetErrorString(left)) : 0;
}

}  // namespace goldendb
