// Questions about the one device.
#pragma once

#include "errors.h"

namespace goldendb {
namespace {

#define GOLDENDB_VALUE(attribute, number, type, member, value) value,
const cudaDeviceProp device = {
    "goldendb cpu", size_t(80) << 30, {1024, 1024, 64}, {0x7FFFFFFF, 65535, 65535}, GOLDENDB_PROPERTIES(GOLDENDB_VALUE)};

cudaError_t check_device(int number) {
  return number ? fail(cudaErrorInvalidDevice, "there is no device %d", number) : cudaSuccess;
}

#define GOLDENDB_CASE(attribute, number, type, member, value) case attribute: return device.member;
int value_of(cudaDeviceAttr attribute) {
  switch (attribute) {
    GOLDENDB_PROPERTIES(GOLDENDB_CASE)
    case cudaDevAttrMaxBlockDimX ... cudaDevAttrMaxBlockDimZ: return device.maxThreadsDim[attribute - cudaDevAttrMaxBlockDimX];
    case cudaDevAttrMaxGridDimX ... cudaDevAttrMaxGridDimZ: return device.maxGridSize[attribute - cudaDevAttrMaxGridDimX];
    case cudaDevAttrClockRate: return 1980000;
    case cudaDevAttrMemoryClockRate: return 2619000;
    case cudaDevAttrComputeMode: return cudaComputeModeDefault;
  }
  end_launch(GOLDENDB_UNSUPPORTED, "the cpu backend does not know the device attribute %d", attribute);
}

}  // namespace
}  // namespace goldendb

cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDevice(int* number) { return *number = 0, cudaSuccess; }
cudaError_t cudaSetDevice(int number) { return check_device(number); }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = 13000, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int number) {
  return *properties = device, check_device(number);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int number) {
  return *value = value_of(attribute), check_device(number);
}
