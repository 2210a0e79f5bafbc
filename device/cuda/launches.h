// The host's side of an emitted launcher.

#pragma once

#include <cuda_runtime.h>

#include <initializer_list>
#include <map>
#include <mutex>
#include <vector>

#include "kernels.h"

namespace tilefold::gpu {

/// A scalar or an address, as a word of a kernel's parameter.
template <class T>
int64_t word(T value) {
  int64_t bits = 0;
  memcpy(&bits, &value, sizeof(value));
  return bits;
}

// The arithmetic of open extents.

inline int64_t ceil_div(int64_t count, int64_t divisor) { return (count + divisor - 1) / divisor; }
inline int64_t at_least_one(int64_t count) { return count < 1 ? 1 : count; }
inline int64_t at_most_one(int64_t count) { return count > 1 ? 1 : count; }

/// The fields of a Divisor, for dividends of this many bits.
inline int64_t shift_of(int64_t divisor) {
  int64_t shift = 0;
  while ((int64_t{1} << shift) < divisor) ++shift;
  return shift;
}
inline int64_t magic_of(int64_t divisor, int bits) {
  // A long division, since not every host compiler has integers of 128 bits.
  uint64_t quotient = 0;
  for (int64_t rest = (int64_t{1} << shift_of(divisor)) - divisor; bits > 0 && divisor > 0; --bits) {
    quotient = 2 * quotient + (2 * rest >= divisor ? 1 : 0);
    rest = 2 * rest >= divisor ? 2 * rest - divisor : 2 * rest;
  }
  return static_cast<int64_t>(quotient + 1);
}

/// Null if the factors of an array's size will do.
inline const char* fault_of_shape(std::initializer_list<int64_t> factors) {
  double size = 1;
  for (const int64_t factor : factors) {
    if (factor < 0) return "an extent is negative";
    size *= static_cast<double>(at_least_one(factor));
  }
  return size > 0x1p46 ? "the extents are too large: an array would have more than 2^46 elements" : nullptr;
}

/// The launches of one call. After the first error, it does nothing more.
class Launches {
 public:
  /// `checks` stages check their data. The workspace begins with two words for each. The first has a bit for every
  /// failed check.
  Launches(cudaStream_t stream, std::initializer_list<const void*> arrays, size_t workspace_bytes, size_t checks)
      : stream_(stream), failures_(2 * checks) {
    for (const void* array : arrays) {
      if (word(array) % 16 != 0) error_ = "an array is not aligned to 16 bytes";
    }
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (checks > 0) note(cudaStreamIsCapturing(stream, &capture));
    if (capture != cudaStreamCaptureStatusNone) error_ = "a call that checks its data cannot be captured in a graph";
    if (error_ == nullptr && workspace_bytes > 0) allocate(workspace_bytes);
    if (checks > 0) clear(0, 8 * failures_.size());
  }
  Launches(const Launches&) = delete;
  Launches& operator=(const Launches&) = delete;
  ~Launches() {
    if (workspace_ != nullptr) cudaFreeAsync(workspace_, stream_);
  }

  int64_t workspace() const { return word(workspace_); }
  const char* error() const { return error_; }

  /// Fills a part of the workspace with zeros.
  void clear(size_t offset, size_t bytes) {
    if (error_ == nullptr && bytes > 0)
      note(cudaMemsetAsync(static_cast<char*>(workspace_) + offset, 0, bytes, stream_));
  }

  template <class Parameter>
  void add(void (*kernel)(Parameter), int64_t blocks, unsigned threads, int shared_bytes,
           const int64_t (&words)[sizeof(Parameter) / sizeof(int64_t)]) {
    if (blocks == 0) return;
    if (error_ == nullptr && blocks > INT32_MAX) error_ = "a kernel needs more blocks than CUDA launches";
    // A kernel must opt in to more shared memory than this.
    constexpr int kUsualSharedBytes = 48 << 10;
    if (error_ == nullptr && shared_bytes > kUsualSharedBytes)
      note(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    void* parameter = const_cast<int64_t*>(words);
    if (error_ == nullptr)
      note(cudaLaunchKernel(kernel, static_cast<unsigned>(blocks), threads, &parameter, shared_bytes, stream_));
  }

  /// Makes `message` the error if that check has failed. The first call waits for the stream.
  void check(size_t stage, int bit, const char* message) {
    if (error_ == nullptr && !has_failures_) {
      note(cudaMemcpyAsync(failures_.data(), workspace_, 8 * failures_.size(), cudaMemcpyDeviceToHost, stream_));
      note(cudaStreamSynchronize(stream_));
      has_failures_ = true;
    }
    if (error_ == nullptr && (failures_[2 * stage] >> bit & 1) != 0) error_ = message;
  }

 private:
  /// The default pool frees its memory at every synchronisation, and changing that would affect the whole program.
  cudaMemPool_t pool_of(int device) {
    static std::mutex mutex;
    static std::map<int, cudaMemPool_t> pools;
    const std::lock_guard<std::mutex> guard(mutex);
    cudaMemPool_t& pool = pools[device];
    if (pool != nullptr) return pool;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    uint64_t spare_bytes = uint64_t{256} << 20;
    note(cudaMemPoolCreate(&pool, &properties));
    if (error_ == nullptr) note(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &spare_bytes));
    return pool;
  }

  void allocate(size_t bytes) {
    int device = 0;
    note(cudaGetDevice(&device));
    cudaMemPool_t pool = pool_of(device);
    if (error_ == nullptr) note(cudaMallocFromPoolAsync(&workspace_, bytes, pool, stream_));
  }

  void note(cudaError_t status) {
    if (error_ == nullptr && status != cudaSuccess) error_ = cudaGetErrorString(status);
  }

  cudaStream_t stream_;
  std::vector<uint64_t> failures_;
  bool has_failures_ = false;
  void* workspace_ = nullptr;
  const char* error_ = nullptr;
};

}  // namespace tilefold::gpu
