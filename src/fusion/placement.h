#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "fusion/layouts.h"
#include "fusion/matrix_products.h"
#include "fusion/regions.h"
#include "kernel/program.h"

namespace tilefold {

/// With more results than this in one sweep, the pointers no longer fit in registers.
inline constexpr int64_t kMaxStores = 8;

/// A graph together with the shapes and layouts of one call.
struct BoundGraph {
  const Graph& graph;
  const Binding& binding;
  std::vector<NodeLayout> layouts;
  /// For each output, the layout that the caller has chosen, or null.
  std::span<const Spec* const> outs;
  MatrixProducts isolated = {};
};

/// Which stage computes each node, before the stages' bodies are written.
struct Placement {
  /// An index that a gather has put in place of an axis.
  struct Jump {
    bool operator==(const Jump&) const = default;

    int index = 0;       ///< The use that gives it.
    int64_t extent = 0;  ///< Of the axis.
  };

  /// One appearance of a node in one sweep. In `x + x.T`, x has two uses, with different maps.
  struct Use {
    int node = 0;
    int sweep = 0;
    /// From the stage's axes to the node's dimensions. Each jump is one more axis, so a gather passes through views
    /// and element-wise steps as a slice does, and `(x - y)[i]` subtracts only the elements that it picks.
    IndexingMap map;
    std::vector<Jump> jumps = {};
    Region region = {};  ///< Where in the sweep it is needed.
    /// The sweep either loads the node, or computes it from the uses in `operands`. An entry there is empty if the node
    /// does not read that operand.
    std::optional<Operand> load = {};
    std::vector<std::optional<int>> operands = {};
    std::vector<Region> parts = {};  ///< For a concatenation: where each operand gives its value.
  };

  /// What consumes a use: a store, or else a check that fails with `message`.
  struct Sink {
    int use = 0;
    std::optional<Operand> store;
    std::string message = {};
  };

  /// A stage without its sweeps.
  struct Draft {
    Extents shape;
    AxisSet reduced;
    Stage::Kind kind = MapStage();  ///< Its folds or its scan are still empty.
    std::vector<int> folds = {};    ///< Uses of nodes that sweep.
    std::vector<Sink> sinks = {};
    /// A custom stage has these two instead of folds and sinks. Each input is a use that is a load or a host scalar.
    std::vector<int> inputs = {};
    std::map<int64_t, Operand> written = {};  ///< By argument.
    Cuts cuts = {};                           ///< Only a map has any.
  };

  /// A temporary that is stored only so that it need not be computed twice.
  struct Kept {
    int node = 0;
    int64_t buffer = 0;
  };

  // The numbers of a stage's two sweeps.
  static int elements_of(int stage) { return 2 * stage; }
  static int outputs_of(int stage) { return 2 * stage + 1; }

  std::vector<Buffer> buffers;
  std::vector<Draft> stages;
  std::vector<int> stage_order;  ///< Each stage comes after those that it depends on.
  std::vector<Use> uses;
  std::vector<std::vector<int>> sweeps;  ///< The uses in each sweep, each before its operands.
  std::vector<Kept> kept;
};

/// The third pass of fusion. After it, every result is stored by exactly one draft, and every value that a sweep needs
/// is either loaded or computed in that sweep.
///
/// An epilogue node is computed by its own stage, which stores it if another stage needs it. Any other node is computed
/// wherever it is used, unless that would repeat expensive work or make a sweep too long; a map stage then stores it.
/// The nodes in `recomputed` are repeated even so.
///
/// For `y = x * exp(w) / x.sum(1, keepdims=True)`, with x of shape (m, n) and w of shape (n,):
///
///     map over (n,)       t0 = exp(w)         stored, because it would otherwise be computed m times
///     fold over (m, n)    t1 = sum(x)         stored, because another stage needs it
///     map over (m, n)     y = x * t0 / t1
Placement place(const BoundGraph& bound, int64_t max_state_scalars, const std::set<int>& recomputed);

}  // namespace tilefold
