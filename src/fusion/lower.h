#pragma once

#include "graph/graph.h"
#include "kernel/kernel.h"

namespace tilefold {

/// Makes one kernel of a graph whose reductions share their axes and do not feed one another. Steps before the
/// reductions join the sweep over elements, and steps after them the sweep over outputs. The kernel's operands are
/// the graph's inputs, then its outputs.
Kernel lower(const Graph& graph);

}  // namespace tilefold
