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

  size_t shared_bytes() const { return marks_.size(); }
  void start_block() { phase_start_ = block_start_ = ++interval_; }
  void pass_barrier() { ++interval_; }
  void pass_cluster_barrier() { phase_start_ = ++interval_; }
  void end_block() const;
  /// For a load from this block's shared memory by any thread of its cluster.
  void check_visit(uint32_t thread, size_t offset, size_t bytes);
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
    uint64_t visit = 0;  ///< The start of the latest phase in which the cluster loaded it.
  };
  static constexpr uint32_t kSeveralThreads = ~uint32_t{0};

  void check_shared(uint32_t thread, size_t offset, bool is_store);

  Allocations::Spans global_;
  uintptr_t shared_;
  std::vector<SharedByte> marks_;
  uint64_t interval_ = 0;  ///< Numbers the stretches of time between barriers.
  uint64_t block_start_ = 0;
  uint64_t phase_start_ = 0;  ///< A *phase* lasts from one barrier of the cluster to the next.
  uint64_t last_visit_ = 0;
};

}  // namespace tilefold::cuda
