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
  /// From each one's first byte to the one after its last.
  using Spans = std::map<uintptr_t, uintptr_t>;

  /// It is full of bytes that make NaNs.
  std::shared_ptr<void> add(int64_t bytes);
  Spans snapshot() const;

 private:
  Spans spans_;
};

/// Checks each access of one launch: its bounds, its alignment, and in shared memory that a barrier parts it from
/// another thread's store, and that what it reads was written.
class Watcher {
 public:
  Watcher(Allocations::Spans global, const std::byte* shared, int64_t shared_bytes);

  void start_block() { block_start_ = ++interval_; }
  void pass_barrier() { ++interval_; }
  void check(uint32_t thread, const void* address, size_t bytes, size_t alignment, bool is_store);

 private:
  /// The latest of its kind.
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
  uint64_t interval_ = 0;  ///< Between two barriers.
  uint64_t block_start_ = 0;
};

}  // namespace tilefold::cuda
