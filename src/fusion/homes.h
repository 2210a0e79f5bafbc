#pragma once

#include <optional>
#include <vector>

#include "fusion/placement.h"

namespace tilefold {

/// A longer sweep would take LLVM more than linear time.
inline constexpr int64_t kMaxSweepCost = 400;

/// What follows for each node from the reductions, scans and custom operations before it. All count as folding here.
struct Homes {
  static constexpr int kNoStage = -1;

  struct Entry {
    /// The last of the folding stages that it needs.
    int after = kNoStage;
    /// Set if it has one element for each output of that stage, and is computed there.
    std::optional<IndexingMap> map = {};
    /// The cost of computing it from arrays, scalars and such homed nodes.
    int64_t weight = 0;
  };

  /// Sorts folding stages so that each comes after those that it needs.
  std::pair<int, int> rank_of(int stage) const { return {stage == kNoStage ? 0 : levels[stage], stage}; }

  std::vector<int> live;  ///< The nodes that a result needs, each after its operands.
  std::vector<Entry> entries;
  std::vector<Placement::Draft> stages;  ///< The folding ones, with only their axes filled in.
  std::vector<int> levels;               ///< Of each: higher than those of the stages that it needs.
};

Homes find_homes(const BoundGraph& bound, int64_t most_state_scalars);

/// The axes of a reduction's or a scan's stage. Those of windows and groups are the array's own dimensions.
Traversal traversal_of_sweep(const BoundGraph& bound, const Node& node);

/// Whether the node's elements depend on those of an operand.
bool reads_operand(const Node& node, int64_t operand);

/// The shape of a stage's sweep over outputs.
Dims outputs_shape(const Placement::Draft& stage);

}  // namespace tilefold
