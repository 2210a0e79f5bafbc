#pragma once

#include <optional>

#include "kernel/problem.h"

// A mean, a variance or a norm may fit its dtype though the sum or the squares behind it do not. Such a statistic is
// *doubtful*: it is not finite, or so small that squares may have underflowed. Scaling by a power of two changes no
// digit, so a rescue gives the same bits wherever nothing has left the range.

namespace tilefold {

/// With one more check, the last, which fails where a statistic is doubtful. Nothing if the stage has none.
std::optional<Problem> with_doubt_check(const Problem& problem);

/// Folds scaled elements too, in the same order, and takes each doubtful statistic from those.
Problem rescued(const Problem& problem);

}  // namespace tilefold
