#pragma once

#include <array>
#include <bitset>

#include "backend/ascend/sim/elements.h"
#include "backend/ascend/sim/local_memory.h"

namespace tilefold::ascend {

/// Takes one call on tensors through its repeats. It moves each repeat between the Unified Buffer and a register, and
/// checks the call's strides and the rules on operands that overlap.
class TensorWalk {
 public:
  using Register = ascend_sim::Register;
  using Strided = ascend_sim::Strided;

  /// A lane has room for the call's widest elements. `max_stride` is the limit of a repeat stride.
  TensorWalk(const ascend_sim::TensorCall& call, int lane_bytes, int64_t max_stride, LocalMemory& memory, Tick tick);

  /// Goes on to the next repeat, if there is one.
  bool next();
  int64_t repeat() const { return repeat_; }
  int64_t repeats() const { return repeats_; }
  int lane_count() const { return kVectorBytes / lane_bytes_; }
  bool is_active(int lane) const { return active_[lane]; }

  /// With `accumulates`, it may read what an earlier repeat has written.
  Register load(const Strided& source, int item_bytes, bool accumulates = false);
  /// For a call that takes no mask. Its last repeat may reach into memory that is not its own, which reads as garbage.
  Register load_whole(const Strided& source, const Pipes& pipes);
  void store(const Register& values, int item_bytes);

  /// Throws unless the bytes lie in the buffer of `start`, which must be aligned so. Gives their offset.
  int64_t locate(const void* start, int64_t skipped, int64_t bytes, int64_t alignment = kBlockBytes) const;

 private:
  static constexpr int kBlocks = kVectorBytes / kBlockBytes;
  static constexpr int64_t kUnused = -1;
  /// The offsets of an operand's blocks in this repeat.
  using Blocks = std::array<int64_t, kBlocks>;

  Blocks blocks_of(const Strided& operand, int item_bytes) const;

  const ascend_sim::TensorCall& call_;
  int lane_bytes_;
  LocalMemory& memory_;
  Tick tick_;
  int64_t repeats_ = 0;
  int64_t repeat_ = -1;
  std::bitset<kVectorBytes / 2> active_;
  std::vector<std::pair<Blocks, int>> sources_;  ///< Those of this repeat, each with the size of its elements.
};

}  // namespace tilefold::ascend
