#pragma once

#include <optional>

#include "graph/graph.h"
#include "ops/signature.h"

namespace tilefold {

/// The arguments that a Signature says a reduction has. `initial` is of the result's dtype, `min_count` an int64, and
/// the other two numbers float64.
struct ReductionTerms {
  Term x;
  std::optional<Term> where = {};
  std::optional<Term> unless = {};
  std::optional<Term> initial = {};
  std::optional<Term> correction = {};
  std::optional<Term> min_count = {};
  std::optional<Term> ord = {};
};

/// Writes a named reduction with the graph's primitives. A half-precision result is left in float32.
Term add_reduction(Graph& graph, const Signature& signature, const ReductionTerms& terms);

/// The graph of that reduction alone. Its arrays and numbers are those that the signature has, in the order above.
Graph reduction_graph(const Signature& signature);

}  // namespace tilefold
