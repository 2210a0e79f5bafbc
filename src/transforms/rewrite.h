#pragma once

#include <functional>
#include <optional>

#include "ops/trace.h"

// The one way to change a graph of operations. Nodes are immutable, so a rewrite records the function anew, and offers
// each operation to a rule on the way. With a rule that spells out composites:
//
//     a = softmax(x)      becomes      s = x - peak(x);  e = exp(s);  a = e * (1 / max(sum(e), 1))
//     b = a * 2                        b = a * 2

namespace tilefold {

/// Takes an operation whose operands have been rewritten already, and which has no types yet. Gives what stands for its
/// results, or nothing to keep it.
using RewriteRule = std::function<std::optional<Tensors>(const Operation& operation)>;

/// Operations stay in their order. Throws an InternalError if the rule changes a dtype or a shape.
Recording rewrite(const Recording& recording, const RewriteRule& rule);

/// Replaces each tensor for which `stand_in` gives one of the recording's arguments, whose dtype may be wider.
Recording substituted(const Recording& recording, const std::function<std::optional<Tensor>(const Tensor&)>& stand_in);

/// Records the function again as a part of `trace`, on these arrays and numbers in place of its own. They may have
/// other shapes and values, as long as its guards hold. Gives its results.
Tensors inlined(const Recording& recording, const Tensors& arrays, const Tensors& numbers,
                const std::shared_ptr<TraceLog>& trace);

}  // namespace tilefold
