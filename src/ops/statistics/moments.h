// Statistics of the moments of one or two variables, for any domain.

#pragma once

#include "ops/statistics/domain.h"

namespace tilefold {

Term variance_over(Domain& over, const Variables& given, bool takes_root);
Term skew_over(Domain& over, const Variables& given);
Term kurtosis_over(Domain& over, const Variables& given);
Term covariance_over(Domain& over, const Variables& given);
Term correlation_over(Domain& over, const Variables& given);

// For the domains.

/// Each element as a state of the sums. A pair is left out if `where` says so, or if it has a NaN that is to be
/// skipped.
Terms moment_elements(Graph& graph, const Variables& given, const PowerSums& sums, std::optional<Term> where,
                      bool skips_nan = true);

/// The statistic of a state. If its weights are no counts, `pairs` is the sum of their products, as in
/// PowerSums::decaying_scanner.
Term finish_moments(Graph& graph, const Variables& given, const PowerSums& sums, MomentFormula formula,
                    const Terms& state, std::optional<Term> pairs = {});

}  // namespace tilefold
