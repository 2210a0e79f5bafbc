// Medians and quantiles, for any domain. They choose and weigh two neighbouring elements exactly as NumPy does.

#pragma once

#include <optional>
#include "ops/statistics/domain.h"

namespace tilefold {

Term median_over(Domain& over, const Variables& given);
/// `q` goes from 0 to `whole`.
Term quantile_over(Domain& over, const Variables& given, int whole);

/// Whether every result is one of the elements.
bool is_discrete(QuantileMethod method);

/// If the method interpolates, the rank of a quantile grows with `q` at the rate of the count plus this.
std::optional<double> rank_slope_offset(QuantileMethod method);

}  // namespace tilefold
