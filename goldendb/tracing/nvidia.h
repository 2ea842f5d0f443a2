// The few declarations of CUPTI and the driver that recorder.cpp needs, since NVIDIA's wheels lack some headers.
// A test compares them with the toolkit's.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nvidia {

enum Domain { kDriver = 1, kRuntime = 2, kResource = 3 };
enum Resource { kModuleLoaded = 6, kModuleUnloading = 7 };
enum LaunchAttribute { kCooperative = 2, kClusterDimension = 4, kProgrammaticSerialization = 6, kLaunchCarveout = 14 };
enum FunctionAttribute { kSharedBytes = 1, kLocalBytes = 3, kRegisters = 4, kCarveout = 9 };
enum DeviceAttribute { kMajorCapability = 75, kMinorCapability = 76 };
enum { kExit = 1, kMemoryType = 2, kHostMemory = 1, kNonBlocking = 1, kBufferPointer = 1, kBufferSize = 2 };

struct CallbackData {
  int callbackSite;
  const char* functionName;
  const void* functionParams;
  void* functionReturnValue;
};

struct ResourceData {
  void *context, *resourceHandle, *resourceDescriptor;
};

struct ModuleResourceData {
  uint32_t moduleId;
  size_t cubinSize;
  const char* pCubin;
};

struct Attribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  void* hStream;
  const Attribute* attrs;
  unsigned numAttrs;
};

// A cooperative launch ends before `extra`.
struct LaunchParams {
  void* f;
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  void *hStream, **kernelParams, **extra;
};

struct LaunchExParams {
  const LaunchConfig* config;
  void *f, **kernelParams, **extra;
};

}  // namespace nvidia
