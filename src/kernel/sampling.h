#pragma once

#include "kernel/problem.h"

// A mean folds the common bits of its elements, so that the mean of equal values is that value. That takes two more
// operations for each element, and nearly all data shows at a glance that it has no need of them. So a CPU first runs
// the stage without that fold, and looks at the first and the last element of each output instead. Only if those are
// equal, and the mean is close to them but not the same, does it run the whole stage. The results are the same.

namespace tilefold {

/// Whether the stage has such a fold, and enough elements to each output for the samples to pay.
bool is_sampled(const Stage& stage);

/// With the samples as further sources of the sweep over outputs, which does not read them yet.
Stage with_samples(Stage stage);

/// The operands that the stage had before `with_samples`.
std::vector<Operand> operands_without_samples(const Stage& stage);

/// Only the folds of the result are of use: they decide the order, for both versions of the stage.
Stage without_sampled_folds(Stage stage);

/// Without those folds, and with one more check, the last, which fails where the samples cannot stand in for them.
Problem with_sample_check(const Problem& problem);

}  // namespace tilefold
