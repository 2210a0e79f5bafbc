// On a device, some statistics always run on floats with unbounded exponents (algebra/unbounded.h): products and power
// sums, which no one scale suits, and the steps that merge and finish partial states, which run once for each result.

#pragma once

#include "graph/graph.h"

namespace tilefold {

Graph with_unbounded_steps(const Graph& graph);

}  // namespace tilefold
