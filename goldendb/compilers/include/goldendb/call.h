// Calls a host function by the convention of launch.h. The CUDA runtime, or its stand-in, is declared first.
// It needs only C++14.
#pragma once

#include <goldendb/facts.h>
#include <goldendb/launch.h>

#include <cstdio>
#include <cstring>
#include <exception>
#include <type_traits>
#include <utility>

namespace goldendb {

template <class P> using plain = std::remove_cv_t<std::remove_reference_t<P>>;

template <class P> struct host_parameter : parameter<P> {
  static_assert(std::is_trivially_destructible<P>::value,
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
template <class R> constexpr bool signals_failure() {
  const char* name = last_name(__PRETTY_FUNCTION__);
  return std::is_enum<R>::value && (holds(name, "status") || holds(name, "result") || holds(name, "error"));
}

enum Kind { kIgnored, kStatus, kNumber };
template <Kind K> using kind_tag = std::integral_constant<Kind, K>;
template <class R> constexpr bool is_number() {
  return std::is_enum<R>::value || (type<R>::value & 15) - 1 < kBfloat16;
}
template <class R> using kind_of = kind_tag<signals_failure<R>() ? kStatus : is_number<R>() ? kNumber : kIgnored>;

// The first number is for the result, and is zero unless that is an output.
template <class R, class... P>
constexpr auto function_codes(R (*)(P...))
    -> codes<kind_of<plain<R>>::value == kNumber ? type<plain<R>>::value : 0, host_parameter<plain<P>>::value...> {
  return {};
}

template <class... A> int refuse(goldendb_launch* launch, const char* format, A... arguments) {
  std::snprintf(launch->message, sizeof launch->message, format, arguments...);
  return GOLDENDB_CALL_FAILED;
}

inline int check_status(goldendb_launch* launch, cudaError_t status) {
  return status ? refuse(launch, "returned %s (%s)", cudaGetErrorName(status), cudaGetErrorString(status)) : 0;
}
template <class R> int check_status(goldendb_launch* launch, R status) {
  return static_cast<long>(status) ? refuse(launch, "returned the status %ld", static_cast<long>(status)) : 0;
}

template <class F> int take_result(goldendb_launch*, F call, kind_tag<kIgnored>) { return call(), GOLDENDB_OK; }
template <class F> int take_result(goldendb_launch* launch, F call, kind_tag<kStatus>) {
  return check_status(launch, call());
}
template <class F> int take_result(goldendb_launch* launch, F call, kind_tag<kNumber>) {
  auto number = call();
  std::memcpy(launch->result, &number, sizeof number);
  return GOLDENDB_OK;
}

template <class R, class... P, std::size_t... I>
int call_with(goldendb_launch* launch, R (*function)(P...), std::index_sequence<I...>) {
  auto call = [&] { return function(static_cast<P>(*static_cast<plain<P>*>(launch->parameters[I]))...); };
  return take_result(launch, call, kind_of<plain<R>>());
}

template <class R, class... P> int call_function(goldendb_launch* launch, R (*function)(P...)) {
  cudaGetLastError();
  try {
    if (int status = call_with(launch, function, std::index_sequence_for<P...>())) return status;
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
