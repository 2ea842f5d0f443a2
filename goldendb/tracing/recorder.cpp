// Keeps a journal of what this process asks of the GPU, through CUPTI's callbacks. tracing/journal.py reads it.
// It also fills fresh allocations with poison, and remembers a call of the runtime that failed.
// In a program that is being captured, it halts at each launch and answers capturing/injection.py.
#include "nvidia.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

using u64 = unsigned long long;
using std::string;

// As in tracing/events.py and capturing/injection.py.
enum Event : u64 { kAllocate, kFree, kFound, kLaunch, kCopy, kMemset, kOther, kDownload };
enum Command : u64 { kGo, kSettle, kRead, kRange, kVariable, kCubin, kArchitecture };

struct Module {
  string cubin;
  void* handle = nullptr;
};

// It is never destroyed, since modules are unloaded while the process exits.
struct State {
  std::recursive_mutex lock;
  void *driver, *cupti, *subscriber;
  std::map<u64, Module> modules;  // by the order of their loading
  std::map<unsigned, u64> by_id;  // CUPTI's
  u64 loaded = 0;
  std::atomic<int> poison{-1};
  std::atomic<bool> is_recording{false};
  u64 most_bytes = 0;    // of memory whose contents are kept
  std::set<u64> known;   // the allocations that the journal has
  string journal, failure;
  bool forgives = true;    // a failure that the program has asked about
  int capture = -1;        // the socket
  std::set<void*> closed;  // the kernels of which the capture wants no more
}& state = *new State();

thread_local bool is_inside;     // our own calls are not the program's
thread_local u64 latest_module;  // that this thread has loaded
thread_local void* halted;       // the kernel whose launch is being captured
thread_local string pending;     // an event that counts once its call has succeeded

template <class... A> int call(void* library, const char* name, A... arguments) {
  auto function = reinterpret_cast<int (*)(A...)>(dlsym(library, name));
  return function ? function(arguments...) : -1;
}
template <class... A> int driver(const char* name, A... arguments) { return call(state.driver, name, arguments...); }

bool starts(const char* text, const char* start) { return !strncmp(text, start, strlen(start)); }

string event(Event kind, const std::vector<u64>& numbers, const string& payload = "") {
  u64 head[] = {kind, numbers.size(), payload.size()};
  return string(reinterpret_cast<char*>(head), sizeof head) +
         string(reinterpret_cast<const char*>(numbers.data()), 8 * numbers.size()) + payload;
}

bool is_on_device(u64 address) {
  unsigned type = 0;
  return !driver("cuPointerGetAttribute", &type, nvidia::kMemoryType, address) && type != nvidia::kHostMemory;
}

// Notes memory from before the recording, when it is first pointed to. An end pointer counts.
void look_at(u64 address) {
  u64 base, size;
  if (!(address >> 32) || (driver("cuMemGetAddressRange_v2", &base, &size, address) &&
                           driver("cuMemGetAddressRange_v2", &base, &size, address - 1)))
    return;
  if (!state.known.insert(base).second) return;
  string contents(size <= state.most_bytes ? size : 0, 0);
  if (!contents.empty() && (driver("cuCtxSynchronize") || driver("cuMemcpyDtoH_v2", &contents[0], base, size)))
    contents.clear();
  state.journal += event(kFound, {base, size, is_on_device(base)}, contents);
}

void look_into(const string& bytes) {
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) {
    u64 word;
    memcpy(&word, &bytes[at], 8);
    look_at(word);
  }
}

// A module that is loaded lazily shows its handle only now. Two modules may have kernels of one name.
u64 module_of(void* function, const string& name) {
  void* handle = nullptr;
  if (driver("cuFuncGetModule", &handle, function)) return 0;
  for (auto& [number, module] : state.modules)
    if (module.handle == handle) return number;
  string section = ".text." + name + '\0';
  for (auto at = state.modules.rbegin(); at != state.modules.rend(); ++at) {
    Module& module = at->second;
    if (!module.handle && memmem(module.cubin.data(), module.cubin.size(), section.data(), section.size())) {
      module.handle = handle;
      return at->first;
    }
  }
  return 0;
}

// The files on the stack, innermost first.
string callers() {
  void* frames[32];
  string names;
  Dl_info info;
  const char* previous = nullptr;
  for (int i = 0, count = backtrace(frames, 32); i < count; ++i)
    if (dladdr(frames[i], &info) && info.dli_fname != previous) {
      char path[PATH_MAX];
      bool is_program = (previous = info.dli_fname) == program_invocation_name;
      // A library keeps the name that it was loaded by, which is a link to its latest version.
      if (!is_program && *previous == '/') names += string(previous) + '\n';
      else if (realpath(is_program ? "/proc/self/exe" : previous, path)) names += string(path) + '\n';
    }
  return names;
}

// Also adds the offset and the size of each to `layout`.
string parameters_of(void* function, void** each, void** extra, std::vector<u64>& layout) {
  string bytes;
  size_t offset, size;
  for (size_t i = 0; !driver("cuFuncGetParamInfo", function, i, &offset, &size); ++i) {
    layout.insert(layout.end(), {offset, size});
    if (each) bytes.resize(offset), bytes.append(static_cast<char*>(each[i]), size);
  }
  void* given[3] = {};
  for (; !each && extra && *extra; extra += 2)
    if (size_t key = reinterpret_cast<size_t>(*extra); key <= nvidia::kBufferSize) given[key] = extra[1];
  if (given[nvidia::kBufferPointer] && given[nvidia::kBufferSize])
    bytes.assign(static_cast<char*>(given[nvidia::kBufferPointer]), *static_cast<size_t*>(given[nvidia::kBufferSize]));
  return bytes;
}

string launch(void* function, const nvidia::LaunchConfig& c, void** each, void** extra, bool is_cooperative, void* stream) {
  void* module = nullptr;
  if (state.capture >= 0 && state.closed.count(function)) return "";
  if (state.capture >= 0) halted = function;
  if (driver("cuFuncGetModule", &module, function)) driver("cuKernelGetFunction", &function, function);
  const char* name = "";
  driver("cuFuncGetName", &name, function);
  auto attribute = [&](int which) {
    int value = 0;
    driver("cuFuncGetAttribute", &value, which, function);
    return static_cast<u64>(value);
  };
  u64 cluster[3] = {}, overlaps = 0, carveout = attribute(nvidia::kCarveout);
  for (const nvidia::Attribute* a = c.attrs; a != c.attrs + c.numAttrs; ++a) {
    if (a->id == nvidia::kClusterDimension) std::copy(a->value, a->value + 3, cluster);
    if (a->id == nvidia::kCooperative) is_cooperative = a->value[0];
    if (a->id == nvidia::kProgrammaticSerialization) overlaps = a->value[0];
    if (a->id == nvidia::kLaunchCarveout) carveout = a->value[0];
  }
  int is_in_graph = 0;
  driver("cuStreamIsCapturing", stream, &is_in_graph);
  std::vector<u64> numbers{module_of(function, name), c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY,
                           c.blockDimZ, cluster[0], cluster[1], cluster[2], attribute(nvidia::kRegisters),
                           attribute(nvidia::kLocalBytes), attribute(nvidia::kSharedBytes), c.sharedMemBytes,
                           is_cooperative, overlaps, is_in_graph != 0, carveout};
  string parameters = parameters_of(function, each, extra, numbers);
  if (state.is_recording && !is_in_graph) look_into(parameters);
  return event(kLaunch, numbers, name + ('\0' + callers()) + '\0' + parameters);
}

// Whether the name is one of these, or a variant for streams, versions or threads.
bool is_any(const char* name, std::initializer_list<const char*> stems) {
  for (const char* stem : stems) {
    const char* rest = name + (starts(name, stem) ? strlen(stem) : 0);
    if (rest != name && (!*rest || *rest == '_' || starts(rest, "Async"))) return true;
  }
  return false;
}

void* stream_of(const char* name, void* given) {
  return given || !strstr(name, "_ptsz") ? given : reinterpret_cast<void*>(2);  // CU_STREAM_PER_THREAD
}

// The event of a call that is about to be made. Copies and memsets take a destination, a source and a size.
string describe(const char* name, const void* parameters) {
  const u64* words = static_cast<const u64*>(parameters);
  if (is_any(name, {"cuLaunchKernelEx"})) {
    auto& p = *static_cast<const nvidia::LaunchExParams*>(parameters);
    return launch(p.f, *p.config, p.kernelParams, p.extra, false, stream_of(name, p.config->hStream));
  }
  if (is_any(name, {"cuLaunchKernel", "cuLaunchCooperativeKernel"})) {
    auto& p = *static_cast<const nvidia::LaunchParams*>(parameters);
    bool is_cooperative = starts(name, "cuLaunchCoop");
    nvidia::LaunchConfig config{p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX, p.blockDimY, p.blockDimZ, p.sharedMemBytes};
    return launch(p.f, config, p.kernelParams, is_cooperative ? nullptr : p.extra, is_cooperative, stream_of(name, p.hStream));
  }
  if (is_any(name, {"cuMemsetD8", "cuMemsetD16", "cuMemsetD32"})) {
    u64 width = name[9] == '8' ? 1 : name[9] == '1' ? 2 : 4;
    look_at(words[0]);
    return event(kMemset, {words[0], words[1] & ~(~0ull << 8 * width), width, words[2]});
  }
  if (is_any(name, {"cuMemcpy", "cuMemcpyHtoD", "cuMemcpyDtoD", "cuMemcpyDtoH"})) {
    bool is_unified = is_any(name, {"cuMemcpy"});
    if (!words[2]) return "";
    if (is_unified ? !is_on_device(words[0]) : name[11] == 'H') return event(kDownload, {words[2]});
    bool is_upload = is_unified ? !is_on_device(words[1]) : name[8] == 'H';
    string bytes = is_upload ? string(reinterpret_cast<const char*>(words[1]), words[2]) : "";
    look_at(words[0]);
    if (!is_upload) look_at(words[1]);
    return event(kCopy, {words[0], is_upload ? 0 : words[1], words[2]}, bytes);
  }
  if (is_any(name, {"cuMemFree"})) return state.known.erase(words[0]), event(kFree, {words[0]});
  return starts(name, "cuMemAlloc") || starts(name, "cuMemFree") || starts(name, "cuModule") ? "" : event(kOther, {}, name);
}

// On a stream of its own, unless the memory is ordered by the program's.
void fill(u64 base, u64 size, void* const* ordered) {
  void* stream = ordered ? *ordered : nullptr;
  if (!ordered && driver("cuStreamCreate", &stream, nvidia::kNonBlocking)) return;
  driver("cuMemsetD8Async", base, state.poison.load(), size, stream);
  if (!ordered) driver("cuStreamSynchronize", stream), driver("cuStreamDestroy_v2", stream);
}

void allocated(const char* name, const u64* words) {
  bool is_pitched = is_any(name, {"cuMemAllocPitch"}), is_pooled = is_any(name, {"cuMemAllocFromPool"});
  if (!(is_pitched || is_pooled || is_any(name, {"cuMemAlloc", "cuMemAllocManaged"}))) return;
  u64 base = *reinterpret_cast<u64*>(words[0]), size = is_pitched ? *reinterpret_cast<u64*>(words[1]) * words[3] : words[1];
  void* stream = strstr(name, "Async") ? stream_of(name, reinterpret_cast<void*>(words[is_pooled ? 3 : 2])) : nullptr;
  if (state.poison >= 0 && size) fill(base, size, strstr(name, "Async") ? &stream : nullptr);
  if (state.is_recording) state.known.insert(base), state.journal += event(kAllocate, {base, size});
}

// A capture that has gone leaves the program to run on.
void send_all(const string& bytes) {
  for (size_t at = 0; state.capture >= 0 && at < bytes.size();) {
    ssize_t sent = send(state.capture, &bytes[at], bytes.size() - at, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) state.capture = -1;
    at += sent > 0 ? sent : 0;
  }
}

bool receive_all(void* bytes, size_t size) {
  for (size_t at = 0; state.capture >= 0 && at < size;) {
    ssize_t got = recv(state.capture, static_cast<char*>(bytes) + at, size - at, 0);
    if (!got || (got < 0 && errno != EINTR)) state.capture = -1;
    at += got > 0 ? got : 0;
  }
  return state.capture >= 0;
}

string answer(u64 command, u64 first, u64 second) {
  u64 numbers[2] = {};
  string text(command == kRead || command == kVariable ? second : 0, 0);
  if (command == kCubin) text = state.modules[first].cubin;
  if (command == kRead && driver("cuMemcpyDtoH_v2", text.data(), first, second)) text.clear();
  if (command == kRange) driver("cuMemGetAddressRange_v2", &numbers[0], &numbers[1], first);
  if (command == kVariable && receive_all(text.data(), second))
    driver("cuModuleGetGlobal_v2", &numbers[0], &numbers[1], state.modules[first].handle, text.c_str());
  const char* error;
  if (int status = command == kSettle ? driver("cuCtxSynchronize") : 0)
    text = driver("cuGetErrorString", status, &error) ? "an unknown error" : error;
  int device, part;
  for (int i = 0; command == kArchitecture && i < 2 && !driver("cuCtxGetDevice", &device); ++i)
    if (!driver("cuDeviceGetAttribute", &part, i ? nvidia::kMinorCapability : nvidia::kMajorCapability, device))
      numbers[i] = part;
  return event(kOther, {numbers[0], numbers[1]}, text);
}

// Sends the event, and answers until it is told to go on. Gives the number that comes with that.
u64 halt(const string& news) {
  u64 command[3] = {};
  for (send_all(news); receive_all(command, sizeof command) && command[0] != kGo;)
    send_all(answer(command[0], command[1], command[2]));
  return command[1];
}

// Other threads wait from before a launch until after it, so that none falls between the two readings.
void on_captured_call(const nvidia::CallbackData& data) {
  const char* name = data.functionName;
  if (data.callbackSite == nvidia::kExit) {
    if (!halted) return;
    if (halt(event(kOther, {static_cast<u64>(*static_cast<int*>(data.functionReturnValue))}))) state.closed.insert(halted);
    halted = nullptr;
    state.lock.unlock();
  } else if (is_any(name, {"cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel"})) {
    if (string news = describe(name, data.functionParams); halted) state.lock.lock(), halt(news);
  }
}

void on_driver_call(const nvidia::CallbackData& data) {
  if (state.capture >= 0 || halted) on_captured_call(data);
  const char* name = data.functionName;
  const u64* words = static_cast<const u64*>(data.functionParams);
  if (data.callbackSite != nvidia::kExit) {
    if (starts(name, "cuModuleLoad")) latest_module = 0;
    pending = state.is_recording ? describe(name, data.functionParams) : "";
  } else if (!*static_cast<int*>(data.functionReturnValue)) {
    state.journal += pending;
    if (starts(name, "cuMemAlloc")) allocated(name, words);
    if (starts(name, "cuModuleLoad") && state.modules.count(latest_module))
      state.modules[latest_module].handle = *reinterpret_cast<void**>(words[0]);
  }
}

// Each copy of the runtime has a last error of its own, which only its own library can ask for.
void on_runtime_call(const nvidia::CallbackData& data) {
  if (data.callbackSite != nvidia::kExit) return;
  int status = *static_cast<int*>(data.functionReturnValue);
  if (starts(data.functionName, "cudaGetLastError")) {
    if (state.forgives && status) state.failure.clear();
  } else if (status) {
    state.failure = data.functionName + (' ' + std::to_string(status));
  }
}

void on_module(unsigned what, const nvidia::ModuleResourceData& data) {
  if (what == nvidia::kModuleLoaded) {
    state.modules[state.by_id[data.moduleId] = latest_module = ++state.loaded].cubin.assign(data.pCubin, data.cubinSize);
  } else if (state.is_recording) {  // the journal may need its cubin yet
    if (state.by_id.count(data.moduleId)) state.modules[state.by_id[data.moduleId]].handle = &state;
  } else {
    state.closed.clear();  // their handles may be given out again
    state.modules.erase(state.by_id[data.moduleId]);
    state.by_id.erase(data.moduleId);
  }
}

void callback(void*, int domain, unsigned id, const void* data) {
  std::lock_guard<std::recursive_mutex> guard(state.lock);
  if (domain == nvidia::kResource)
    return on_module(id, *static_cast<nvidia::ModuleResourceData*>(static_cast<const nvidia::ResourceData*>(data)->resourceDescriptor));
  if (is_inside) return;
  is_inside = true;
  (domain == nvidia::kDriver ? on_driver_call : on_runtime_call)(*static_cast<const nvidia::CallbackData*>(data));
  is_inside = false;
}

void enable(int domain, std::initializer_list<const char*> starts_of_names) {
  const char* name;
  for (unsigned id = 1; id < 2048; ++id)
    if (!call(state.cupti, "cuptiGetCallbackName", domain, id, &name))
      for (const char* start : starts_of_names)
        if (starts(name, start)) call(state.cupti, "cuptiEnableCallback", 1u, state.subscriber, domain, id);
}

}  // namespace

// Gives null, or why it cannot. Only the modules that are loaded afterwards can be recorded.
EXPORT const char* goldendb_subscribe(const char* cupti) {
  if (!(state.driver = dlopen("libcuda.so.1", RTLD_NOW)) || !(state.cupti = dlopen(cupti, RTLD_NOW))) return dlerror();
  if (int status = call(state.cupti, "cuptiSubscribe", &state.subscriber, callback, nullptr)) {
    const char* reason = "an unknown error";
    call(state.cupti, "cuptiGetResultString", status, &reason);
    return reason;
  }
  for (unsigned id : {nvidia::kModuleLoaded, nvidia::kModuleUnloading})
    call(state.cupti, "cuptiEnableCallback", 1u, state.subscriber, nvidia::kResource, id);
  enable(nvidia::kDriver, {"cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset", "cuMemAlloc", "cuMemFree", "cuModuleLoad",
                        "cuStreamWrite", "cuTexObjectCreate", "cuSurfObjectCreate"});
  enable(nvidia::kRuntime, {"cudaLaunch", "__cudaLaunch", "cudaMemcpy", "cudaMemset", "cudaMalloc", "cudaGetLastError"});
  return nullptr;
}

// The driver calls this in a process that has CUDA_INJECTION64_PATH.
EXPORT int InitializeInjection() {
  const char *path = getenv("GOLDENDB_CAPTURE_SOCKET"), *cupti = getenv("GOLDENDB_CUPTI");
  if (!path || !cupti || state.subscriber) return 1;
  sockaddr_un address{AF_UNIX};
  strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(connection, reinterpret_cast<sockaddr*>(&address), sizeof address)) return close(connection), 1;
  state.capture = connection;
  if (const char* reason = goldendb_subscribe(cupti)) send_all(event(kOther, {}, string("CUPTI cannot be used: ") + reason));
  return 1;
}

// A negative poison stops the filling.
EXPORT void goldendb_watch(int poison, int forgives) { state.poison = poison, state.forgives = forgives; }

// The name and status of the latest call that failed and was not forgiven, or nothing. This forgets it.
EXPORT const char* goldendb_take_failure() {
  static string taken;
  std::lock_guard<std::recursive_mutex> guard(state.lock);
  taken.swap(state.failure);
  state.failure.clear();
  return taken.c_str();
}

// The journal leaves out the allocations at `bases`, which the caller knows.
EXPORT void goldendb_begin(u64 most_bytes, const u64* bases, u64 count) {
  std::lock_guard<std::recursive_mutex> guard(state.lock);
  state.known = std::set<u64>(bases, bases + count);
  state.journal.clear();
  state.most_bytes = most_bytes;
  state.is_recording = true;
}

EXPORT const char* goldendb_end(u64* size) {
  std::lock_guard<std::recursive_mutex> guard(state.lock);
  state.is_recording = false;
  pending.clear();
  *size = state.journal.size();
  return state.journal.data();
}

EXPORT const char* goldendb_cubin(u64 module, u64* size) {
  const string& cubin = state.modules[module].cubin;
  *size = cubin.size();
  return cubin.data();
}

// Gives the address of a module's variable, or zero, and reads its first bytes.
EXPORT u64 goldendb_variable(u64 module, const char* name, char* bytes, u64 count) {
  u64 address, size;
  void* handle = state.modules[module].handle;
  if (handle == &state || driver("cuModuleGetGlobal_v2", &address, &size, handle, name)) return 0;
  return count && driver("cuMemcpyDtoH_v2", bytes, address, count) ? 0 : address;
}

EXPORT int goldendb_is_on_device(u64 address) { return is_on_device(address); }
