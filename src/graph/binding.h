#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "shape/indexing_map.h"
#include "tilefold/view.h"

namespace tilefold {

/// What one call's shapes and numbers make of a graph.
class Binding {
 public:
  struct Bound {
    Dims shape;
    Number value;  ///< If the node is known.
    /// For a view other than a reshape: from the result to its operand.
    std::optional<IndexingMap> view = {};
  };

  Binding(std::vector<Spec> inputs, std::vector<Number> scalars)
      : inputs_(std::move(inputs)), scalars_(std::move(scalars)) {}

  /// Binds the nodes that the graph has gained since the last call. Throws if their shapes do not fit together, and
  /// gives false, stopping there, if a guard fails.
  bool extend(const Graph& graph);

  void add_input(const Spec& input) { inputs_.push_back(input); }
  void add_scalar(Number scalar) { scalars_.push_back(scalar); }

  const Bound& operator[](Term term) const { return nodes_[term.node]; }
  const std::vector<Spec>& inputs() const { return inputs_; }
  const std::vector<Number>& scalars() const { return scalars_; }

 private:
  Bound bind(const Node& node) const;
  Bound bind_map(const Node& node, const MapNode& map) const;
  Bound bind_slice(const Node& node, const SliceNode& slice) const;
  int64_t integer(Term term) const { return (*this)[term].value.as_signed(); }
  /// The operands from the second on.
  Dims given_extents(const Node& node) const;

  std::vector<Spec> inputs_;
  std::vector<Number> scalars_;
  std::vector<Bound> nodes_;
};

}  // namespace tilefold
