// A stand-in for CUDA's runtime, under which an emitted launcher runs on the host.

#pragma once

#include <cstdlib>
#include <cstring>

#include "threads.h"

/// Any but the null stream is being captured.
using cudaStream_t = void*;
/// Its release threshold.
using cudaMemPool_t = uint64_t*;
struct cudaMemPoolProps {
  int allocType;
  struct {
    int type;
    int id;
  } location;
};
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum { cudaMemAllocationTypePinned, cudaMemLocationTypeDevice, cudaMemPoolAttrReleaseThreshold };
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaMemcpyDeviceToHost };
inline int allowed_shared_bytes = 48 << 10;

inline const char* cudaGetErrorString(cudaError_t /*status*/) { return "invalid argument"; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaSuccess; }
inline cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = stream == nullptr ? cudaStreamCaptureStatusNone : cudaStreamCaptureStatusActive;
  return cudaSuccess;
}
inline cudaError_t cudaGetDevice(int* /*device*/) { return cudaSuccess; }
inline cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  static uint64_t threshold = 0;
  *pool = &threshold;
  return cudaSuccess;
}
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, int /*attribute*/, void* value) {
  std::memcpy(pool, value, sizeof(*pool));
  return cudaSuccess;
}
/// A pool that keeps nothing would allocate afresh at every call.
inline cudaError_t cudaMallocFromPoolAsync(void** memory, size_t bytes, cudaMemPool_t pool, cudaStream_t /*stream*/) {
  if (*pool < bytes) return cudaErrorInvalidValue;
  *memory = std::memset(std::aligned_alloc(256, bytes), 0xFF, bytes);
  return cudaSuccess;
}
inline void cudaFreeAsync(void* memory, cudaStream_t /*stream*/) { std::free(memory); }
inline cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t /*stream*/) {
  std::memset(memory, value, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, int /*kind*/, cudaStream_t /*stream*/) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel /*kernel*/, int /*attribute*/, int value) {
  allowed_shared_bytes = value;
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaLaunchKernel(Kernel kernel, unsigned blocks, unsigned threads, void** parameters, int shared_bytes,
                             cudaStream_t /*stream*/) {
  if (threads > 1024 || shared_bytes > allowed_shared_bytes) return cudaErrorInvalidValue;
  run_grid(kernel, blocks, threads, parameters[0]);
  return cudaSuccess;
}
