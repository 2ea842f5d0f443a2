// The last error. The runtime also keeps why it arose, which CUDA does not say.
#pragma once

namespace goldendb {
namespace {

cudaError_t last_error;
char last_reason[300];

__attribute__((format(printf, 2, 3))) cudaError_t fail(cudaError_t error, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(last_reason, sizeof last_reason, format, arguments);
  va_end(arguments);
  return last_error = error;
}

__attribute__((format(printf, 1, 2))) void add_to_message(const char* format, ...) {
  size_t used = strlen(launch->message);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(launch->message + used, sizeof launch->message - used, format, arguments);
  va_end(arguments);
}

void refuse_in_kernel() {
  if (in_grid) lacks("dynamic parallelism (a launch or the runtime API in device code)");
}

}  // namespace

void lacks(const char* what) { end_launch(GOLDENDB_UNSUPPORTED, "the cpu backend cannot run %s", what); }

void unsupported(const char* what, int index) {
  indivisible = 1;
  Site site = assertion_site(index);
  end_launch(GOLDENDB_UNSUPPORTED, "%s:%u: the cpu backend cannot run %s", site.file, site.line, what);
}

}  // namespace goldendb

cudaError_t cudaPeekAtLastError() { return goldendb::last_error; }
cudaError_t cudaGetLastError() { return std::exchange(goldendb::last_error, cudaSuccess); }

#define GOLDENDB_NAME(name, number, text) if (error == name) return #name;
const char* cudaGetErrorName(cudaError_t error) {
  GOLDENDB_ERRORS(GOLDENDB_NAME)
  return "unrecognized error code";
}

#define GOLDENDB_TEXT(name, number, text) if (error == name) return text;
const char* cudaGetErrorString(cudaError_t error) {
  GOLDENDB_ERRORS(GOLDENDB_TEXT)
  return "unrecognized error code";
}
