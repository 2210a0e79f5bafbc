#pragma once

#include <optional>

#include "algebra/range_step.h"
#include "kernel/problem.h"

// A statistic (algebra/range_step.h) is *doubtful* if its plain value may have been spoilt by overflow or underflow. A
// stage's result is defined as the plain value of each statistic, or the unbounded one where that is doubtful. For the
// mean of [3e38, 3e38] in float32, the plain sum is infinite, so the unbounded sum 6e38 is divided by 2 and rounded.
//
// The two values have the same bits wherever no operation has left the range. A back end may therefore skip the rescue
// if nothing is doubtful, or if the processor's flags show no overflow or underflow, and no bit depends on its choice.

namespace tilefold {

/// The strictest hazard among the stage's statistics. Nothing if it has none.
std::optional<Hazard> hazard_of(const Stage& stage);

/// With one more check, the last, which fails where a statistic is doubtful.
Problem with_doubt_check(const Problem& problem);

/// For running sums: a stage that scans nothing, and is only for a dry run. Its one check fails if an element is so
/// large that a sum of them could overflow, which is much quicker to find out than whether one does.
Problem magnitude_check(const Problem& problem);

/// Also folds or scans in unbounded arithmetic, in the same order, and takes each doubtful statistic from that.
Problem rescued(const Problem& problem);

}  // namespace tilefold
