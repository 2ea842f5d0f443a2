// Launches from host code, and questions about kernels.
#pragma once

#include <exception>

#include "allocations.h"

namespace goldendb {
namespace {

struct Answer {
  Kernel* kernel;
  Caller caller;
};

Configuration* configured;
Answer* question;
bool called_host_function;

Answer ask(const void* address) {
  refuse_in_kernel();
  struct Room { char bytes[4096]; };  // a callee may write where its arguments would be
  Answer answer{};
  question = &answer;
  if (address) ((void (*)(Room))address)({});
  question = nullptr;
  if (!answer.kernel) fail(cudaErrorInvalidDeviceFunction, "the runtime API got an address that is not a kernel's");
  return answer;
}

// Registers and static shared memory are not known, and are taken to be no limit.
size_t blocks_per_multiprocessor(const Kernel& kernel, size_t threads, size_t shared_bytes) {
  if (!threads || threads > (kernel.most_threads ?: kMostThreads) || shared_bytes > kernel.most_shared_bytes) return 0;
  return std::min({size_t(device.maxBlocksPerMultiProcessor), device.maxThreadsPerMultiProcessor / round_up(threads, 32),
                   device.sharedMemPerMultiprocessor / round_up(shared_bytes + device.reservedSharedMemPerBlock, 128)});
}

// The limits that depend on the kernel. `run_grid` checks the others.
cudaError_t check_limits(const Kernel& kernel, const Configuration& asked) {
  u64 threads = u64(asked.block.x) * asked.block.y * asked.block.z, blocks = u64(asked.grid.x) * asked.grid.y * asked.grid.z;
  if (!threads || threads > kMostThreads) return cudaSuccess;
  if (kernel.most_threads && threads > kernel.most_threads)
    return fail(cudaErrorInvalidValue, "the block of %s has %llu threads, and its __launch_bounds__ allow %u", kernel.name,
                threads, kernel.most_threads);
  if (asked.shared_bytes > kernel.most_shared_bytes)
    return fail(cudaErrorInvalidValue,
                "%s got %zu bytes of dynamic shared memory, and its cudaFuncAttributeMaxDynamicSharedMemorySize is %u",
                kernel.name, asked.shared_bytes, kernel.most_shared_bytes);
  u64 resident = device.multiProcessorCount * blocks_per_multiprocessor(kernel, threads, asked.shared_bytes);
  if (asked.cooperative && blocks > resident)
    return fail(cudaErrorCooperativeLaunchTooLarge, "%s has %llu blocks, and only %llu can run at once", kernel.name, blocks,
                resident);
  return cudaSuccess;
}

cudaError_t run_kernel(const Kernel& kernel, const Configuration& asked, void (*thread)(void**), void* body) {
  goldendb_launch* call = launch;
  goldendb_launch grid{{asked.grid.x, asked.grid.y, asked.grid.z}, {asked.block.x, asked.block.y, asked.block.z},
                       unsigned(asked.shared_bytes), asked.cooperative, call->reorder, static_cast<void**>(body)};
  grid.watch = call->watch;
  sigjmp_buf out_of_call;
  memcpy(out_of_call, way_out, sizeof way_out);
  open_allocations(true);
  int status = run_grid(&grid, thread);
  open_allocations(false);
  memcpy(way_out, out_of_call, sizeof way_out);
  launch = call;
  if (status == GOLDENDB_BAD_LAUNCH && !called_host_function)
    return fail(cudaErrorInvalidConfiguration, "in the launch of %s, %s", kernel.name, grid.message);
  if (status) end_launch(goldendb_status(status), "%s, in the kernel %s", grid.message, kernel.name);
  return cudaSuccess;
}

cudaError_t launch_address(const void* address, const cudaLaunchConfig_t& asked, bool cooperative, void** arguments) {
  Answer answer = ask(address);
  if (!answer.kernel) return last_error;
  Configuration configuration(asked.gridDim, asked.blockDim, asked.dynamicSmemBytes, asked.stream);
  configuration.cooperative = cooperative;
  answer.caller(address, arguments);
  return configuration.outcome;
}

}  // namespace

Configuration::Configuration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream)
    : grid(grid), block(block), shared_bytes(shared_bytes), stream(stream), outer(std::exchange(configured, this)) {
  refuse_in_kernel();
}

Configuration::~Configuration() {
  if (configured != this) return;
  configured = outer;
  if (!std::uncaught_exceptions()) end_launch(GOLDENDB_BAD_LAUNCH, "`<<<...>>>` launches a function that is not __global__");
}

bool answer_question(Kernel& kernel, Caller caller) {
  if (question) *question = {&kernel, caller};
  return question;
}

void launch_kernel(Kernel& kernel, void (*thread)(void**), void* body) {
  refuse_in_kernel();
  if (!configured) end_launch(GOLDENDB_BAD_LAUNCH, "the kernel %s is called without `<<<...>>>`", kernel.name);
  Configuration& asked = *std::exchange(configured, configured->outer);
  asked.outcome = cudaError_t(issue(asked.stream) ?: check_limits(kernel, asked) ?: run_kernel(kernel, asked, thread, body));
}

bool in_kernel() { return in_grid; }

void require_host(const char* function, int index) {
  if (!in_grid) return;
  indivisible = 1;
  called_host_function = true;
  Site site = assertion_site(index);
  end_launch(GOLDENDB_BAD_LAUNCH, "%s:%u: device code calls the host function `%s`", site.file, site.line, function);
}

cudaError_t best_block_size(int* grid, int* block, const void* address, size_t shared_bytes, int limit) {
  const Kernel* kernel = ask(address).kernel;
  if (!kernel) return last_error;
  size_t most = std::min({limit > 0 ? unsigned(limit) : kMostThreads, kernel->most_threads ?: kMostThreads, kMostThreads});
  *grid = *block = 0;
  for (size_t aligned = round_up(most, 32); aligned; aligned -= 32) {
    int threads = std::min(aligned, most);
    int blocks = device.multiProcessorCount * blocks_per_multiprocessor(*kernel, threads, shared_bytes);
    if (blocks * threads > *grid * *block) *grid = blocks, *block = threads;
  }
  return cudaSuccess;
}

}  // namespace goldendb

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
  return launch_address(kernel, {grid, block, shared, stream}, false, arguments);
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                        cudaStream_t stream) {
  return launch_address(kernel, {grid, block, shared, stream}, true, arguments);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  bool cooperative = false;
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const auto& [id, pad, value] = config->attrs[i];
    if (id == cudaLaunchAttributeCooperative) cooperative = value.cooperative;
    if (id == cudaLaunchAttributeClusterDimension && value.clusterDim.x * value.clusterDim.y * value.clusterDim.z != 1)
      lacks("thread block clusters (`cudaLaunchAttributeClusterDimension`)");
  }
  return launch_address(kernel, *config, cooperative, arguments);
}

cudaError_t cudaFuncSetAttribute(const void* address, cudaFuncAttribute attribute, int value) {
  Kernel* kernel = ask(address).kernel;
  if (!kernel) return last_error;
  bool is_size = attribute == cudaFuncAttributeMaxDynamicSharedMemorySize;
  int least = is_size ? 0 : -1, most = is_size ? kMostSharedBytes : 100;
  if (value < least || value > most)
    return fail(cudaErrorInvalidValue, "cudaFuncSetAttribute got %d for %s, and takes %d to %d", value, kernel->name, least, most);
  if (is_size) kernel->most_shared_bytes = value;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* address) {
  const Kernel* kernel = ask(address).kernel;
  if (!kernel) return last_error;
  *attributes = {int(kernel->most_threads ?: kMostThreads), architecture / 10, architecture / 10, int(kernel->most_shared_bytes)};
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* count, const void* address, int threads, size_t shared) {
  const Kernel* kernel = ask(address).kernel;
  if (!kernel) return last_error;
  if (threads <= 0) return fail(cudaErrorInvalidValue, "an occupancy query got a block of %d threads", threads);
  *count = blocks_per_multiprocessor(*kernel, threads, shared);
  return cudaSuccess;
}
