#pragma once

#include "graph/graph.h"

namespace tilefold {

/// Whether the node applies just this operation to all its operands, in their order, and perhaps to a constant.
bool applies(const Node& node, Op op);

inline bool is_exponential(const Node& node) { return applies(node, Op::Exp) || applies(node, Op::ExpNonpositive); }

/// Whether the node is `where(mask, x, -inf)`.
bool is_masked_exponent(const Node& node);

/// Whether it takes a reduction, a scan or a sort to compute the term.
bool takes_a_sweep(const Graph& graph, Term term);

}  // namespace tilefold
