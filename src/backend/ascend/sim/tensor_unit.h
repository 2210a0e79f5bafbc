#pragma once

#include <vector>

#include "backend/ascend/sim/tensor_walk.h"

namespace tilefold::ascend {

/// The vector unit of a chip without registers. Each call is one instruction of the pipe V, and so is not ordered with
/// the next unless a barrier says so.
class TensorUnit final : public ascend_sim::TensorUnit {
 public:
  using Call = ascend_sim::TensorCall;

  TensorUnit(Pipes& pipes, LocalMemory& local, CoreCounters& counters, const bool& keeps_infinities)
      : pipes_(pipes), local_(local), counters_(counters), keeps_infinities_(keeps_infinities) {}
  TensorUnit(const TensorUnit&) = delete;
  TensorUnit& operator=(const TensorUnit&) = delete;
  ~TensorUnit() = default;

  void compute(ascend_sim::Operation operation, const Call& call) override;
  void compare(ascend_sim::Comparison comparison, const Call& call) override;
  void select(const Call& call, const uint8_t* bits) override;
  void cast(const Call& call, ascend_sim::Type to, ascend_sim::Round round) override;
  void reduce(ascend_sim::Reduction reduction, const Call& call) override;
  void spread(const Call& call) override;
  void gather(const Call& call, int64_t base) override;
  int64_t alternate(const Call& call, int first) override;
  void count_up(const Call& call) override;

 private:
  /// Issues the call, and counts it and its repeats.
  TensorWalk begin(const Call& call, int lane_bytes, int64_t max_stride = UINT8_MAX);
  /// And, Or or Not, which keep track of each bit of a mask.
  void on_bits(ascend_sim::Operation operation, const Call& call);

  /// A bit for each bit of the byte that is garbage.
  uint8_t doubts_at(int64_t offset) const;
  void set_bits(int64_t offset, uint8_t bits, uint8_t doubts);

  Pipes& pipes_;
  LocalMemory& local_;
  CoreCounters& counters_;
  const bool& keeps_infinities_;
  Tick tick_;
  std::vector<uint8_t> doubts_;  ///< By offset, for the bytes that have Poison::SomeBits.
};

}  // namespace tilefold::ascend
