#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "runtime/process_lock.h"

namespace tilefold::cuda {

/// The model's global memory.
class Allocations {
 public:
  /// Maps the start of each allocation to its end.
  using Spans = std::map<uintptr_t, uintptr_t>;

  /// The new memory is filled with 0xFF, so an uninitialised float reads as NaN.
  std::shared_ptr<void> add(int64_t bytes);
  Spans snapshot() const;

 private:
  Spans spans_;
};

/// Checks the bounds and alignment of each access in one launch. In shared memory it also checks that a barrier
/// separates the access from any conflicting one, and that each byte is written before it is read.
class Watcher {
 public:
  Watcher(Allocations::Spans global, const std::byte* shared, int64_t shared_bytes);

  void start_block() { block_start_ = ++interval_; }
  void pass_barrier() { ++interval_; }
  void check(uint32_t thread, const void* address, size_t bytes, size_t alignment, bool is_store);

 private:
  /// The latest load or store of a byte.
  struct Touch {
    uint64_t interval = 0;
    uint32_t thread = 0;
  };
  struct SharedByte {
    Touch store;
    Touch load;
  };
  static constexpr uint32_t kSeveralThreads = ~uint32_t{0};

  void check_shared(uint32_t thread, size_t offset, bool is_store);

  Allocations::Spans global_;
  uintptr_t shared_;
  std::vector<SharedByte> marks_;
  uint64_t interval_ = 0;  ///< Numbers the stretches of time between barriers.
  uint64_t block_start_ = 0;
};

}  // namespace tilefold::cuda
