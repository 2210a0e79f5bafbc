#pragma once

#include <functional>
#include <map>
#include <vector>

#include "backend/ascend/sim/local_memory.h"

namespace tilefold::ascend {

struct CoreId {
  bool operator==(const CoreId&) const = default;
  /// As GetBlockIdx counts: Cubes and vector cores each from 0.
  int64_t index() const { return is_mixed && seat != Seat::Cube ? 2 * block + static_cast<int>(seat) : block; }
  std::string name() const { return fmt::format("{} {}", seat == Seat::Cube ? "Cube" : "core", index()); }

  int32_t block = 0;
  Seat seat = Seat::FirstVector;
  bool is_mixed = false;
};

/// The memory that all cores share.
class GlobalMemory {
 public:
  /// One burst of a copy.
  struct Burst {
    const uint8_t* begin = nullptr;
    const uint8_t* end = nullptr;
    CoreId core;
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
  /// Called when cores have met. Throws if two bursts since the previous meeting could have raced. Forgets those that
  /// are now over.
  void settle(const std::function<bool(const Burst&)>& is_over);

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
