#pragma once

#include <functional>
#include <optional>
#include <set>

#include "graph/graph.h"

namespace tilefold {

/// Copies a graph node by node, and lets a rule replace the last steps of its statistics (algebra/range_step.h).
class GraphCopy {
 public:
  /// Takes a node of the original. Gives what stands for it in the copy, or nothing to keep it.
  using Rule = std::function<std::optional<Term>(const Node& node, const RangeStep& step)>;

  explicit GraphCopy(const Graph& original) : old_(original), new_(original.name()) {}

  /// Call it once.
  Graph with(const Rule& rule);

 protected:
  static const RangeStep* step_of(const Node& node);
  /// The copy of a term that comes before the node at hand.
  Term at(Term old) const { return copies_[old.node][0]; }
  Terms operands_of(const Node& node) const;

  const Graph& old_;
  Graph new_;

 private:
  Terms copy_of(const Node& node, const Rule& rule);

  std::vector<Terms> copies_;  ///< By old node: its result or, for a sweep, its states.
  std::set<int> rewritten_;
};

}  // namespace tilefold
