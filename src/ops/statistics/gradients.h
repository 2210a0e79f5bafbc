#pragma once

// The gradients of the statistics, for any domain that can say which elements are members of which results.

namespace tilefold {

class Members;
class Pullback;
struct SummaryCall;

using StatisticRule = void(Pullback& back, const Members& members, const SummaryCall& call);

StatisticRule pull_back_sum;
StatisticRule pull_back_product;
StatisticRule pull_back_mean;
StatisticRule pull_back_variance;
StatisticRule pull_back_deviation;
/// Equal extremes share the gradient.
StatisticRule pull_back_extreme;
StatisticRule pull_back_first_or_last;
/// Each of the two neighbours shares its part with its equals.
StatisticRule pull_back_quantile;
StatisticRule pull_back_skew;
StatisticRule pull_back_kurtosis;
StatisticRule pull_back_covariance;
StatisticRule pull_back_correlation;

}  // namespace tilefold
