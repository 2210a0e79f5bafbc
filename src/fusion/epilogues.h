#pragma once

#include <optional>
#include <vector>

#include "fusion/placement.h"

namespace tilefold {

/// Limits the length of a sweep, because LLVM's time grows faster than linearly on longer functions.
inline constexpr int64_t kMaxSweepCost = 400;

/// The stages of a graph's reductions, scans and custom operations, and how every other node relates to them.
struct Epilogues {
  static constexpr int kNoStage = -1;

  struct Entry {
    /// The last of these stages that the node depends on.
    int after = kNoStage;
    /// Set if the node is in that stage's *epilogue*: it has one element for each of the stage's outputs, so the sweep
    /// over outputs can compute it. This is the map from that sweep to the node.
    std::optional<IndexingMap> epilogue = {};
    /// The cost of computing the node from inputs, scalars and epilogue nodes.
    int64_t weight = 0;
  };

  /// A sort key that puts each stage after those that it depends on.
  std::pair<int, int> rank_of(int stage) const { return {stage == kNoStage ? 0 : levels[stage], stage}; }

  std::vector<int> live;                 ///< The nodes that some result needs, each after its operands.
  std::vector<Entry> entries;            ///< By node.
  std::vector<Placement::Draft> stages;  ///< Only their axes and kinds are filled in.
  std::vector<int> levels;               ///< By stage: higher than the levels of the stages that it depends on.
};

/// The second pass of fusion. It gives every reduction, scan, sort and custom operation a stage. Reductions or scans
/// share one if they have the same level, axes and memory order, up to `max_state_scalars` scalars of state.
///
///     m = x.sum(1, keepdims=True) / n    the sum gets stage 0, and the division is in its epilogue
///     top = x.max(1)                     shares stage 0
///     d = x - m                          comes after stage 0, but has more elements, so it is not in the epilogue
///     sqrt((d * d).sum(1))               the sum gets stage 1, and the root is in its epilogue
///
/// A stage whose results no other stage needs joins a later one that reads its inputs, as `x.min(0)` would `d.max(0)`.
Epilogues find_epilogues(const BoundGraph& bound, int64_t max_state_scalars);

/// The axes of the stage of a node that sweeps. Windows, scatters and sorts use the array's dimensions, and ignore its
/// seams.
Traversal traversal_of_sweep(const BoundGraph& bound, const Node& node);

/// Whether the node's elements depend on the operand's elements, and not just on its shape.
bool reads_operand(const Node& node, int64_t operand);

/// The shape of a stage's sweep over outputs.
Extents outputs_shape(const Placement::Draft& stage);

}  // namespace tilefold
