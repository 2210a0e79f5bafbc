#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "fusion/layouts.h"
#include "kernel/program.h"

namespace tilefold {

/// A graph and one call of it.
struct BoundGraph {
  const Graph& graph;
  const Binding& binding;
  std::vector<NodeLayout> layouts;
  /// For each output, the layout that the caller has chosen, or null.
  std::span<const Spec* const> outs;
};

/// Where each node is computed: the stages, before their code is written.
struct Placement {
  /// A node as one sweep sees it.
  struct Use {
    int node = 0;
    int sweep = 0;
    IndexingMap map;  ///< From the stage's axes to the node's dimensions.
    /// Either the sweep loads it, or computes it from other uses. There is none for an operand that it ignores.
    std::optional<Operand> load = {};
    std::vector<std::optional<int>> operands = {};
  };

  /// The end of a use: a store, or else a check.
  struct Sink {
    int use = 0;
    std::optional<Operand> store;
    std::string message = {};
  };

  struct Draft {
    Dims shape;
    AxisSet reduced;
    bool is_scan = false;
    std::optional<Window> window = {};
    std::optional<int64_t> group_count = {};
    std::vector<int> folds = {};  ///< Uses of ReduceNodes, or of ScanNodes.
    std::vector<Sink> sinks = {};
    /// A custom stage has neither. Its inputs are uses that are loads or known, and it writes `written`.
    std::optional<CustomStage> custom = {};
    std::vector<int> inputs = {};
    std::map<int64_t, Operand> written = {};  ///< By argument.
  };

  /// A temporary that is stored only so that it need not be computed twice.
  struct Kept {
    int node = 0;
    int64_t buffer = 0;
  };

  static int elements_of(int stage) { return 2 * stage; }
  static int outputs_of(int stage) { return 2 * stage + 1; }

  std::vector<Buffer> buffers;
  std::vector<Draft> stages;
  std::vector<int> stage_order;  ///< Each after those that it needs.
  std::vector<Use> uses;
  std::vector<std::vector<int>> sweeps;  ///< The uses of each, every one before its operands.
  std::vector<Kept> kept;
};

/// Reductions over the same axes share a stage, up to so many scalars of state. Steps after a reduction join its
/// sweep over outputs. Any other step is computed where it is used, unless that would repeat real work or make a
/// sweep too long, in which case it gets a stage of its own. The nodes in `recomputed` are repeated even so.
Placement place(const BoundGraph& bound, int64_t most_state_scalars, const std::set<int>& recomputed);

}  // namespace tilefold
