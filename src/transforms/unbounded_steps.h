// On a device, two kinds of statistic always run on floats with unbounded exponents (algebra/unbounded.h): a product,
// which no one scale suits, and the steps that merge and finish partial states, which run once for each result.

#pragma once

#include "graph/graph.h"

namespace tilefold {

Graph with_unbounded_steps(const Graph& graph);

}  // namespace tilefold
