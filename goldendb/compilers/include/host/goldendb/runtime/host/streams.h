// Streams and events. All work is done when it is issued, so only their handles need checking.
#pragma once

#include <map>
#include <set>

#include "errors.h"

namespace goldendb {
namespace {

struct Event {
  bool is_timed;
  u64 recorded_at;  // zero until it is recorded
};

std::set<cudaStream_t> streams;
std::map<cudaEvent_t, Event> events;
size_t last_handle = 0x100;  // none is given out twice
// Counts work and not time, so that a run can be repeated.
u64 work_issued;

cudaError_t check_stream(cudaStream_t stream) {
  refuse_in_kernel();
  if (stream <= cudaStreamPerThread || streams.count(stream)) return cudaSuccess;
  return fail(cudaErrorInvalidResourceHandle, "a stream was destroyed, or never created");
}

cudaError_t issue(cudaStream_t stream) { return ++work_issued, check_stream(stream); }

cudaError_t check_event(cudaEvent_t event) {
  return events.count(event) ? cudaSuccess : fail(cudaErrorInvalidResourceHandle, "an event was destroyed, or never created");
}

}  // namespace
}  // namespace goldendb

cudaError_t cudaDeviceSynchronize() { return check_stream(0); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return check_stream(stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return check_stream(stream); }

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  streams.insert(*stream = cudaStream_t(++last_handle));
  return cudaSuccess;
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return cudaStreamCreate(stream); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) { return cudaStreamCreate(stream); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (streams.erase(stream)) return cudaSuccess;
  return fail(cudaErrorInvalidResourceHandle, "cudaStreamDestroy got a stream that the function does not own");
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return cudaError_t(check_stream(stream) ?: check_event(event));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return *status = cudaStreamCaptureStatusNone, check_stream(stream);
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned) {
  return cudaError_t(issue(stream) ?: (callback(stream, cudaSuccess, data), cudaSuccess));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return cudaError_t(issue(stream) ?: (function(data), cudaSuccess));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  events[*event = cudaEvent_t(++last_handle)] = {!(flags & cudaEventDisableTiming), 0};
  return cudaSuccess;
}
cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return cudaError_t(check_event(event) ?: (events.erase(event), cudaSuccess)); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return check_event(event); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return check_event(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaError_t(issue(stream) ?: check_event(event) ?: (events[event].recorded_at = work_issued, cudaSuccess));
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  for (cudaEvent_t event : {start, end}) {
    if (cudaError_t error = check_event(event)) return error;
    if (!events[event].is_timed || !events[event].recorded_at)
      return fail(cudaErrorInvalidResourceHandle, "cudaEventElapsedTime got an event that has recorded no time");
  }
  *milliseconds = 0.01f * static_cast<long long>(events[end].recorded_at - events[start].recorded_at);
  return cudaSuccess;
}
