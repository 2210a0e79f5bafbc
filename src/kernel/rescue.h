#pragma once

#include <optional>

#include "algebra/range_step.h"
#include "kernel/problem.h"

// Keeps statistics (algebra/range_step.h) right when an intermediate value overflows or underflows.
//
// A statistic is *doubtful* if its value in plain arithmetic may have been spoilt in that way. The result is defined as
// the plain value, or, where that is doubtful, the value computed with unbounded exponents: the *rescue*. For the mean
// of [3e38, 3e38] in float32, the plain sum is infinite, so the unbounded sum 6e38 is divided by 2 and rounded.
//
// The two values have the same bits wherever no operation has left the range. A back end may therefore skip the rescue
// if nothing is doubtful, or if the processor's flags show no overflow or underflow, without changing a result.

namespace tilefold {

/// The strictest hazard among the stage's statistics. Nothing if it has none.
std::optional<Hazard> hazard_of(const Stage& stage);

/// Appends a check that fails where a statistic is doubtful.
Problem with_doubt_check(const Problem& problem);

/// For running sums: a stage that only checks, in a dry run, whether some element is so large that a sum could
/// overflow. That is much quicker than computing the sums to see whether one does.
Problem magnitude_check(const Problem& problem);

/// The stage with a second copy of its folds or its scan in unbounded arithmetic, in the same order. Each doubtful
/// statistic is taken from that copy.
Problem rescued(const Problem& problem);

}  // namespace tilefold
