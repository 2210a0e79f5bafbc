#pragma once

#include <map>
#include <vector>

#include "backend/ascend/sim/local_memory.h"

namespace tilefold::ascend {

/// The memory that all cores share.
class GlobalMemory {
 public:
  /// One burst of a copy.
  struct Burst {
    const uint8_t* begin = nullptr;
    const uint8_t* end = nullptr;
    int64_t core = 0;
    Tick tick;
    Clock known = {};  ///< What its pipe knew to be finished when the burst was issued.
  };

  void* allocate(size_t bytes);
  void release(void* memory);
  void upload(void* device, const void* host, size_t bytes);
  /// Throws if a byte is poisoned.
  void download(void* host, const void* device, size_t bytes);
  /// The bytes that all cores have read from the allocation at this address.
  int64_t bytes_read_from(const void* memory);

  Cells access(const Burst& burst);
  /// Called when all cores have met. Throws if two bursts since the previous meeting could have raced.
  void settle();

 private:
  struct Allocation {
    std::vector<uint8_t> bytes;
    std::vector<Poison> poison;
    int64_t number = 0;
    int64_t bytes_read = 0;
  };

  Allocation& holding(const void* address, size_t bytes);
  void check_apart(const Burst& write, const Burst& other);

  std::map<const uint8_t*, Allocation, std::greater<>> allocations_;
  int64_t allocated_bytes_ = 0;
  int64_t count_ = 0;
  std::vector<Burst> reads_;
  std::vector<Burst> writes_;
};

}  // namespace tilefold::ascend
