// A stand-in for libcuda and NVRTC, with two GPUs whose memory is the host's. It refuses what NVIDIA's documents
// forbid, and notes each call that has a stream. Its NVRTC builds with the command in FAKE_CUDA_COMPILE.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "backend/cuda/driver/driver_api.h"

namespace {

using tilefold::cuda::Address;
using tilefold::cuda::Handle;
using Entry = void (*)(unsigned blocks, unsigned threads, const void* parameter);

constexpr int kInvalidValue = 1;
constexpr int kInvalidContext = 201;
constexpr int kUnsupportedInCapture = 900;
constexpr int kNoBuiltins = 7;
constexpr int kSharedBytes = 99 << 10;
constexpr int kUsualSharedBytes = 48 << 10;
constexpr size_t kMemoryBytes = 64 << 20;

/// Also a context and a pool.
std::array<int, 2> gpus = {0, 1};
thread_local std::vector<Handle> contexts;
thread_local int capture_mode = 0;
std::mutex mutex;
std::string notes;
std::map<Address, size_t> allocations;
std::set<Handle> captured_streams;
bool takes_notes = true;

struct Function {
  Entry entry = nullptr;  ///< Null for the real NVRTC's code, which never runs.
  int static_bytes = 0;
  int max_dynamic_bytes = 0;
};

int setting(const char* name, int otherwise) {
  const char* const text = std::getenv(name);
  return text != nullptr ? std::atoi(text) : otherwise;
}

int note(const std::string& call, Handle stream = nullptr) {
  if (contexts.empty()) return kInvalidContext;
  if (!takes_notes) return 0;
  const std::lock_guard guard(mutex);
  notes += call + ' ' + std::to_string(*static_cast<int*>(contexts.back())) + ' ' +
           std::to_string(reinterpret_cast<intptr_t>(stream)) + '\n';
  return 0;
}

template <class T, class Value>
int give(T* result, Value value) {
  *result = value;
  return 0;
}

void* memory_at(Address address) { return std::bit_cast<void*>(address); }
std::filesystem::path& folder_of(Handle program) { return *static_cast<std::filesystem::path*>(program); }
std::string library_of(Handle program) { return folder_of(program) / "built.so"; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
#pragma GCC visibility push(default)
extern "C" {

/// Those since it was last asked.
const char* fake_notes() {
  static std::string taken;
  const std::lock_guard guard(mutex);
  taken = std::exchange(notes, "");
  return taken.c_str();
}
size_t fake_allocation_count() { return allocations.size(); }
void fake_capture(Handle stream) { captured_streams.insert(stream); }
void fake_stop_notes() { takes_notes = false; }
size_t fake_context_depth() { return contexts.size(); }

int cuInit(unsigned) { return setting("FAKE_CUDA_INIT", 0); }
int cuDriverGetVersion(int* version) { return give(version, setting("FAKE_CUDA_VERSION", 13'000)); }
int cuGetErrorString(int status, const char** text) {
  return give(text, status == 100 ? "no device is detected" : "a fault");
}
int cuDeviceGetCount(int* count) { return give(count, 2); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetName(char* name, int length, int) {
  return static_cast<int>(std::strncpy(name, "Fake GPU", length) == nullptr);
}
int cuDeviceGetAttribute(int* value, int attribute, int) {
  const int architecture = setting("FAKE_CUDA_ARCHITECTURE", 90);
  const std::map<int, int> values = {
      {16, 4}, {75, architecture / 10}, {76, architecture % 10}, {97, kSharedBytes}, {115, 1}, {120, 0}};
  return give(value, values.at(attribute));
}
int cuDevicePrimaryCtxRetain(Handle* context, int device) { return give(context, &gpus.at(device)); }
int cuCtxPushCurrent_v2(Handle context) { return give(&contexts.emplace_back(), context); }
int cuCtxPopCurrent_v2(Handle* context) {
  *context = contexts.back();
  contexts.pop_back();
  return 0;
}

/// The real NVRTC's code is taken, and never runs.
int cuModuleLoadData(Handle* module, const void* image) {
  const std::string_view text = static_cast<const char*>(image);
  *module =
      text.starts_with('/') && text.ends_with(".so") ? dlopen(static_cast<const char*>(image), RTLD_NOW) : nullptr;
  if (*module != nullptr) return note("load");
  return note(text.find(".entry") != std::string_view::npos ? "load_ptx" : "load_" + std::string(text.substr(1, 3)));
}
int cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  void* const entry = module != nullptr ? dlsym(module, (std::string("run_") + name).c_str()) : nullptr;
  const int static_bytes = setting("FAKE_CUDA_STATIC_BYTES", 0);
  return give(function, new Function{reinterpret_cast<Entry>(entry), static_bytes, kUsualSharedBytes - static_bytes});
}
int cuFuncGetAttribute(int* value, int, Handle function) {
  return contexts.empty() ? kInvalidContext : give(value, static_cast<Function*>(function)->static_bytes);
}
int cuFuncSetAttribute(Handle function, int, int value) {
  auto& own = *static_cast<Function*>(function);
  if (contexts.empty()) return kInvalidContext;
  return own.static_bytes + value > kSharedBytes ? kInvalidValue : give(&own.max_dynamic_bytes, value);
}
int cuLaunchKernel(Handle function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, Handle stream, void** parameters, void**) {
  const auto& own = *static_cast<Function*>(function);
  if (blocks == 0 || threads == 0 || threads > 1024 || std::cmp_greater(shared_bytes, own.max_dynamic_bytes))
    return kInvalidValue;
  if (own.entry != nullptr) own.entry(blocks, threads, parameters[0]);
  return note("launch", stream);
}

int cuMemPoolCreate(Handle* pool, const tilefold::cuda::PoolProperties* properties) {
  return give(pool, &gpus.at(properties->ordinal));
}
int cuMemPoolSetAttribute(Handle, int, void*) { return 0; }
int cuMemPoolTrimTo(Handle, size_t) { return note("trim"); }
int cuMemGetInfo_v2(size_t* free, size_t* total) { return give(free, *total = kMemoryBytes); }
int cuMemAllocFromPoolAsync(Address* address, size_t bytes, Handle pool, Handle stream) {
  if (contexts.empty() || pool != contexts.back()) return kInvalidContext;
  if (bytes > kMemoryBytes) return tilefold::cuda::kOutOfMemory;
  *address = reinterpret_cast<Address>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  const int status = note("allocate", stream);
  const std::lock_guard guard(mutex);
  allocations[*address] = bytes;
  return status;
}
int cuMemFreeAsync(Address address, Handle stream) {
  const int status = note("free", stream);
  const std::lock_guard guard(mutex);
  std::memset(memory_at(address), 0xFF, allocations.at(address));
  std::free(memory_at(allocations.extract(address).key()));
  return status;
}
int cuMemsetD8Async(Address address, unsigned char value, size_t bytes, Handle stream) {
  std::memset(memory_at(address), value, bytes);
  return note("fill", stream);
}
int cuMemsetD32Async(Address address, unsigned value, size_t count, Handle stream) {
  if (address % 4 != 0) return kInvalidValue;
  std::fill_n(static_cast<unsigned*>(memory_at(address)), count, value);
  return note("fill", stream);
}
/// A real graph would take the copy, and read the host's address again at each replay.
int cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Handle stream) {
  if (captured_streams.contains(stream)) return kUnsupportedInCapture;
  std::memcpy(memory_at(to), from, bytes);
  return note("upload", stream);
}
int cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Handle stream) {
  std::memcpy(to, memory_at(from), bytes);
  return note("download", stream);
}
int cuStreamIsCapturing(Handle stream, int* status) { return give(status, captured_streams.contains(stream) ? 1 : 0); }
int cuStreamSynchronize(Handle stream) {
  return captured_streams.contains(stream) ? kUnsupportedInCapture : note("wait", stream);
}
int cuEventCreate(Handle* event, unsigned flags) { return give(event, &gpus.at(flags & 1)); }
int cuEventRecord(Handle event, Handle stream) { return note(event == gpus.data() ? "record" : "hold", stream); }
int cuStreamWaitEvent(Handle stream, Handle, unsigned) { return note("follow", stream); }
int cuEventSynchronize(Handle) { return capture_mode == 2 ? note("await") + setting("FAKE_CUDA_AWAIT", 0) : 900; }
int cuThreadExchangeStreamCaptureMode(int* mode) { return give(mode, std::exchange(capture_mode, *mode)); }
int cuEventDestroy_v2(Handle) { return 0; }

int nvrtcVersion(int* major, int* minor) { return give(major, 13) + give(minor, 0); }
int nvrtcGetNumSupportedArchs(int* count) { return give(count, 1); }
int nvrtcGetSupportedArchs(int* architectures) { return give(architectures, 90); }
int nvrtcCreateProgram(Handle* program, const char* source, const char* name, int count, const char* const* headers,
                       const char* const* names) {
  std::string folder = std::filesystem::temp_directory_path() / "fake-nvrtc-XXXXXX";
  *program = new std::filesystem::path(mkdtemp(folder.data()));
  std::ofstream(folder_of(*program) / name) << source;
  for (int i = 0; i < count; ++i) std::ofstream(folder_of(*program) / names[i]) << headers[i];
  return 0;
}
int nvrtcDestroyProgram(Handle* program) {
  delete &folder_of(*program);
  return 0;
}
int nvrtcCompileProgram(Handle program, int, const char* const*) {
  // Like the wheel of 13.0, it looks for this only where the linker does.
  if (dlopen("libnvrtc-builtins.so.13.0", RTLD_NOW | RTLD_NOLOAD) == nullptr) return kNoBuiltins;
  return std::system(("$FAKE_CUDA_COMPILE " + folder_of(program).string()).c_str());
}
int nvrtcGetProgramLogSize(Handle, size_t* size) { return give(size, 0); }
int nvrtcGetProgramLog(Handle, char*) { return 0; }
int nvrtcGetCUBINSize(Handle program, size_t* size) { return give(size, library_of(program).size()); }
int nvrtcGetCUBIN(Handle program, char* image) {
  return static_cast<int>(library_of(program).copy(image, std::string::npos) == 0);
}
int nvrtcGetPTXSize(Handle, size_t*) { return 1; }
int nvrtcGetPTX(Handle, char*) { return 1; }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
