#pragma once

#include "graph/graph.h"
#include "graph/signature.h"

namespace tilefold {

/// A named reduction, written with the graph's primitives. Its inputs are x, then those of where, unless, initial,
/// correction (float64) and min_count (int64) that the signature has.
Graph reduction_graph(const Signature& signature);

}  // namespace tilefold
