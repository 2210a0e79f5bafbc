// The parts of CUDA's driver and NVRTC that we call. Both are loaded at run time, so the build needs no toolkit. A test
// compares these declarations with NVIDIA's headers.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tilefold::cuda {

using Handle = void*;
using Address = unsigned long long;

struct PoolProperties {
  int allocation_type = 1;  ///< Pinned.
  int handle_types = 0;
  int location_type = 1;  ///< A device.
  int ordinal = 0;
  std::array<uint64_t, 9> reserved = {};
};

inline constexpr int kOutOfMemory = 2;
inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;
inline constexpr int kMaxSharedBytes = 97;
inline constexpr int kHasMemoryPools = 115;
inline constexpr int kHasClusters = 120;
inline constexpr int kStaticSharedBytes = 1;
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr int kReleaseThreshold = 4;
inline constexpr int kRelaxedCapture = 2;
inline constexpr unsigned kEventThatSleeps = 1;
inline constexpr unsigned kEventWithoutTiming = 2;

// Each row is our name, the symbol, and the parameters. All return a status, which is 0 for success.
// clang-format off
#define TILEFOLD_DRIVER_CALLS(CALL)                                                                                    \
  CALL(init, cuInit, (unsigned))                                                                                       \
  CALL(version, cuDriverGetVersion, (int*))                                                                            \
  CALL(error_text, cuGetErrorString, (int, const char**))                                                              \
  CALL(device_count, cuDeviceGetCount, (int*))                                                                         \
  CALL(device, cuDeviceGet, (int*, int))                                                                               \
  CALL(device_name, cuDeviceGetName, (char*, int, int))                                                                \
  CALL(attribute, cuDeviceGetAttribute, (int*, int, int))                                                              \
  CALL(primary_context, cuDevicePrimaryCtxRetain, (Handle*, int))                                                      \
  CALL(push_context, cuCtxPushCurrent_v2, (Handle))                                                                    \
  CALL(pop_context, cuCtxPopCurrent_v2, (Handle*))                                                                     \
  CALL(load_module, cuModuleLoadData, (Handle*, const void*))                                                          \
  CALL(function, cuModuleGetFunction, (Handle*, Handle, const char*))                                                  \
  CALL(function_attribute, cuFuncGetAttribute, (int*, int, Handle))                                                    \
  CALL(set_function_attribute, cuFuncSetAttribute, (Handle, int, int))                                                 \
  CALL(launch, cuLaunchKernel,                                                                                         \
       (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**))         \
  CALL(create_pool, cuMemPoolCreate, (Handle*, const PoolProperties*))                                                 \
  CALL(set_pool_attribute, cuMemPoolSetAttribute, (Handle, int, void*))                                                \
  CALL(trim_pool, cuMemPoolTrimTo, (Handle, size_t))                                                                   \
  CALL(allocate, cuMemAllocFromPoolAsync, (Address*, size_t, Handle, Handle))                                          \
  CALL(free, cuMemFreeAsync, (Address, Handle))                                                                        \
  CALL(memory_info, cuMemGetInfo_v2, (size_t*, size_t*))                                                               \
  CALL(fill, cuMemsetD8Async, (Address, unsigned char, size_t, Handle))                                                \
  CALL(fill_words, cuMemsetD32Async, (Address, unsigned, size_t, Handle))                                              \
  CALL(upload, cuMemcpyHtoDAsync_v2, (Address, const void*, size_t, Handle))                                           \
  CALL(download, cuMemcpyDtoHAsync_v2, (void*, Address, size_t, Handle))                                               \
  CALL(is_capturing, cuStreamIsCapturing, (Handle, int*))                                                              \
  CALL(wait_for_stream, cuStreamSynchronize, (Handle))                                                                 \
  CALL(create_event, cuEventCreate, (Handle*, unsigned))                                                               \
  CALL(record_event, cuEventRecord, (Handle, Handle))                                                                  \
  CALL(follow_event, cuStreamWaitEvent, (Handle, Handle, unsigned))                                                    \
  CALL(wait_for_event, cuEventSynchronize, (Handle))                                                                   \
  CALL(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (int*))                                               \
  CALL(destroy_event, cuEventDestroy_v2, (Handle))

#define TILEFOLD_NVRTC_CALLS(CALL)                                                                                     \
  CALL(version, nvrtcVersion, (int*, int*))                                                                            \
  CALL(architecture_count, nvrtcGetNumSupportedArchs, (int*))                                                          \
  CALL(architectures, nvrtcGetSupportedArchs, (int*))                                                                  \
  CALL(create, nvrtcCreateProgram, (Handle*, const char*, const char*, int, const char* const*, const char* const*))   \
  CALL(destroy, nvrtcDestroyProgram, (Handle*))                                                                        \
  CALL(compile, nvrtcCompileProgram, (Handle, int, const char* const*))                                                \
  CALL(log_size, nvrtcGetProgramLogSize, (Handle, size_t*))                                                            \
  CALL(log, nvrtcGetProgramLog, (Handle, char*))                                                                       \
  CALL(cubin_size, nvrtcGetCUBINSize, (Handle, size_t*))                                                               \
  CALL(cubin, nvrtcGetCUBIN, (Handle, char*))                                                                          \
  CALL(ptx_size, nvrtcGetPTXSize, (Handle, size_t*))                                                                   \
  CALL(ptx, nvrtcGetPTX, (Handle, char*))
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses): they are a name and a list of parameters.
#define TILEFOLD_DECLARE(name, symbol, parameters) int(*name) parameters = nullptr;
#define TILEFOLD_RESOLVE(name, symbol, parameters) library.resolve(#symbol, calls.name);
// NOLINTEND(bugprone-macro-parentheses)

struct DriverCalls {
  TILEFOLD_DRIVER_CALLS(TILEFOLD_DECLARE)
};

struct NvrtcCalls {
  TILEFOLD_NVRTC_CALLS(TILEFOLD_DECLARE)
};

}  // namespace tilefold::cuda
