#pragma once

#include <cstdint>
#include <memory>

#include "tilefold/view.h"

namespace tilefold {

/// The memory of an accelerator. Work on it is queued on a stream, as in the public `Device`, and runs in that order.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  virtual ~DeviceMemory() = default;

  /// The memory is aligned to 256 bytes, and is freed on the same stream. Throws a MemoryError.
  virtual std::shared_ptr<void> allocate(int64_t bytes, void* stream) = 0;
  /// From the device's own allocator, if it has one.
  std::shared_ptr<void> allocate_on(const Device& device, int64_t bytes) {
    return device.allocator != nullptr ? device.allocator->allocate(bytes, device) : allocate(bytes, device.stream);
  }
  /// Copies from the host's memory.
  virtual void upload(void* to, const void* from, int64_t bytes, void* stream) = 0;
  /// Waits for the work that is on the stream.
  virtual void finish(void* /*stream*/) const {}
  /// Makes future work on `later` wait for the work already on `earlier`. The default suits a model that runs all work
  /// at once.
  virtual void order(void* /*earlier*/, void* /*later*/) const {}
};

}  // namespace tilefold
