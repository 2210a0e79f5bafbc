#pragma once

#include <cstdint>
#include <vector>

#include "transforms/subgraph.h"

namespace tilefold {

/// A graph as a part that runs on each piece of its arrays, and a part that runs on their merged states.
struct Splitting {
  struct Sweep {
    int node = 0;
    int64_t axis = 0;  ///< That of its operands along which they are cut.
  };

  std::vector<Sweep> sweeps;  ///< The reductions across the pieces.
  SubgraphPlan partial;       ///< From all the graph's inputs to the states of those.
  SubgraphPlan finish;        ///< From the inputs that are not cut, the states, and their exponents.
};

/// The first inputs are cut, each along its own of `axes`, where the binding has two elements or more. Throws a
/// TypeError that says why, if one pass over the pieces is not enough.
Splitting split_graph(const Graph& graph, const Binding& binding, const std::vector<int64_t>& axes);

}  // namespace tilefold
