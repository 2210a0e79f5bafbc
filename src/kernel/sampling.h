#pragma once

#include "kernel/problem.h"

// Lets a CPU skip the work that makes the mean of equal values exact, without changing any result.
//
// Besides its sum, a mean folds the AND and the OR of its elements' bits, which show whether they are all equal. That
// takes two more operations per element, and nearly all data does not need it. So a CPU first runs the stage without
// that fold, and loads two *samples* for each output instead: its first and its last element.
//
//     [0.1, 0.7, ..., 0.3]   the samples differ, so sum / n stands
//     [0.1, 0.1, ..., 0.1]   the samples are equal, and sum / n is close to them but not equal: run the whole stage

namespace tilefold {

/// Whether the stage has such a fold, and enough elements to each output for the samples to be cheaper.
bool is_sampled(const Stage& stage);

/// Adds the samples as sources of the sweep over outputs, which does not read them yet.
Stage with_samples(Stage stage);

/// The operands that the stage had before `with_samples`.
std::vector<Operand> operands_without_samples(const Stage& stage);

/// The result cannot run. Its remaining folds decide the order for both versions of the stage.
Stage without_sampled_folds(Stage stage);

/// Removes those folds, and appends a check that fails where the samples cannot replace them.
Problem with_sample_check(const Problem& problem);

}  // namespace tilefold
