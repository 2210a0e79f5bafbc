// The host runtime, on the device model. Every call is synchronous, so a stream never has pending work.

#pragma once

#include <stdlib.h>

#include "ascend_sim/language.h"

using aclError = int;
using aclrtStream = void*;
constexpr aclError ACL_SUCCESS = 0;
constexpr aclError ACL_ERROR_INVALID_PARAM = 100000;

enum aclrtMemMallocPolicy : uint8_t { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum aclrtMemcpyKind : uint8_t { ACL_MEMCPY_HOST_TO_DEVICE = 1, ACL_MEMCPY_DEVICE_TO_HOST };

inline aclError aclInit(const char*) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
inline aclError aclrtSetDevice(int32_t) { return ACL_SUCCESS; }
inline aclError aclrtResetDevice(int32_t) { return ACL_SUCCESS; }
inline aclError aclrtDestroyStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtCreateStream(aclrtStream* stream) {
  *stream = &ascend_sim::machine();
  return ACL_SUCCESS;
}

inline aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy) {
  if (bytes == 0) return ACL_ERROR_INVALID_PARAM;
  *memory = ascend_sim::machine().allocate(bytes);
  return ACL_SUCCESS;
}
inline aclError aclrtFree(void* memory) {
  ascend_sim::machine().release(memory);
  return ACL_SUCCESS;
}
inline aclError aclrtMallocHost(void** memory, size_t bytes) {
  *memory = malloc(bytes);
  return *memory != nullptr ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclrtFreeHost(void* memory) {
  free(memory);
  return ACL_SUCCESS;
}

inline aclError aclrtMemcpy(void* dst, size_t room, const void* src, size_t bytes, aclrtMemcpyKind kind) {
  if (bytes > room) return ACL_ERROR_INVALID_PARAM;
  if (kind == ACL_MEMCPY_HOST_TO_DEVICE) ascend_sim::machine().upload(dst, src, bytes);
  if (kind == ACL_MEMCPY_DEVICE_TO_HOST) ascend_sim::machine().download(dst, src, bytes);
  return ACL_SUCCESS;
}
