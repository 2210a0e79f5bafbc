// The interface between a kernel that was compiled for the host and the GPU model that runs it.

#pragma once

#include <stddef.h>
#include <stdint.h>

namespace cuda_sim {

/// The maximum shared memory of a block on the model.
constexpr size_t kMaxSharedBytes = size_t{256} << 10;

struct Dimension {
  uint32_t x = 0;
};

class Machine {
 public:
  virtual void barrier() = 0;
  virtual void cluster_barrier() = 0;
  virtual void read_from_block(uint32_t rank, const void* address, size_t bytes, void* to) = 0;
  virtual void store_release(uint32_t* address, uint32_t value) = 0;
  virtual uint32_t load_acquire(const uint32_t* address) = 0;
  virtual uint32_t shuffle(uint32_t mask, uint32_t value, int lane) = 0;
  /// Each lane offers a value, and gets a bit for every lane that has offered the one it wants.
  virtual uint32_t lanes_with(uint32_t mask, uint32_t offered, uint32_t wanted) = 0;
  virtual void watch(const void* address, size_t bytes, size_t alignment, bool is_store) = 0;

  Dimension thread;
  Dimension block;
  Dimension block_size;
  Dimension grid;

 protected:
  ~Machine() = default;
};

}  // namespace cuda_sim
