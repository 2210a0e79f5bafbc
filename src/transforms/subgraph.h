#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/binding.h"
#include "graph/exponents.h"
#include "graph/graph.h"

// Parts of a graph, for arrays that come in pieces. Nodes are named by their places in the whole graph.

namespace tilefold {

/// A graph that takes only arrays, since it carries its numbers.
struct Subgraph {
  Graph graph;
  std::vector<Number> scalars = {};
};

struct SubgraphPlan {
  /// The nodes that become its inputs.
  std::vector<int> inputs;
  /// Scans that go on from an earlier piece. The scalars of their carries are further inputs.
  std::vector<int> continued = {};
  /// Its outputs. A reduction gives its state. A scan gives the total of its elements, and then its first carry.
  std::vector<int> roots = {};
  /// The requirements that it checks, by place.
  std::vector<int> checks = {};
  /// Extents that are the piece's own. All other known values are those of the binding.
  std::vector<int> open_extents = {};
  /// Those of the inputs that are states with an exponent. The exponents are the last inputs.
  std::vector<int> scaled = {};
};

/// How a reduction's state, or the total of a scan's elements, travels between pieces.
TravellingState state_between_pieces(const Graph& graph, int sweep);
/// How a scan's carry does.
TravellingState carry_between_pieces(const Graph& graph, int scan);

Subgraph subgraph_of(const Graph& graph, const Binding& binding, const SubgraphPlan& plan);

/// For a reduction, from the states of two pieces in order to that of both. For a scan, from a carry and the total of
/// the next piece to the carry after that.
Subgraph combiner_of(const Graph& graph, int sweep);

/// For a selection, from counts and levels that broadcast together to the ranks that it wants.
Subgraph ranker_of(const Graph& graph, int selection);

}  // namespace tilefold
