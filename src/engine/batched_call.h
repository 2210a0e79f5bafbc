#pragma once

#include "engine/formula.h"

namespace tilefold {

/// Runs a formula once for each index of the first `batch_rank` dimensions, which all the arrays and `outs` have. An
/// array with one element along such a dimension is broadcast. The `outs` are new memory, and are undefined after a
/// failure. `owner` is as for Call::run.
void run_batched(const Formula& formula, const CallArguments& arguments, int64_t batch_rank,
                 const std::shared_ptr<void>& owner);

}  // namespace tilefold
