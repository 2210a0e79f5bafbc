// A value's *degree* says how it grows with the data: 0 for a count or a gain, 1 for a sum or a mean, 2 for squares. If
// the data is multiplied by s, a value of degree d is multiplied by s^d.

#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace tilefold {

struct SweepDegrees {
  std::vector<int> operands;  ///< By operand of the node. It is 0 for the array that gives the shape, and for a mask.
  std::vector<int> states;
};

/// For the sweep of a statistic that takes sums or moments of floats, in a fold, a scan or a window. A sum's elements
/// count as degree 1, even if they are squares.
std::optional<SweepDegrees> degrees_of(const Node& sweep);

/// Whether the formula of `x` shows that it cannot be negative. A sum of such values overflows only if its result must.
bool is_never_negative(const Graph& graph, Term x);

}  // namespace tilefold
