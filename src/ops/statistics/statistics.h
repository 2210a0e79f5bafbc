#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ops/statistics/domain.h"
#include "ops/statistics/gradients.h"
#include "ops/statistics/moments.h"
#include "ops/statistics/quantiles.h"
#include "ops/table.h"
#include "scalar/promotion.h"
#include "tilefold/reduce.h"

// Each statistic is defined once, for any domain (domain.h). The three tables below give it its public names: along
// axes, over prefixes, and over windows and groups. Python's functions, their docstrings and their arguments follow
// from those.

namespace tilefold {

struct Statistic {
  /// Decides which arguments it takes.
  enum class Family : uint8_t { Total, Mean, Spread, Extreme, Position, Count, Norm, Quantile, Joint, Other };

  std::string_view description;
  Family family;
  DType (*result_dtype)(DType elements);
  Term (*lower)(Domain& over, const Variables& v);
  /// Null if it changes only in steps. A norm and a logarithm of a sum have their rules with their domains.
  StatisticRule* pull_back = nullptr;
};

namespace statistics {

using enum Statistic::Family;
using enum Domain::End;

constexpr DType same_dtype(DType elements) { return elements; }
template <DType Result>
constexpr DType always(DType /*elements*/) {
  return Result;
}

inline constexpr Statistic kSum{"The sum", Total, sum_dtype,
                                [](Domain& over, const Variables& v) { return over.sum(v.x); }, pull_back_sum};
inline constexpr Statistic kProduct{"The product", Total, sum_dtype,
                                    [](Domain& over, const Variables& v) { return over.product(v.x); },
                                    pull_back_product};
inline constexpr Statistic kMean{"The arithmetic mean", Mean, mean_dtype,
                                 [](Domain& over, const Variables& v) { return over.mean(v.x); }, pull_back_mean};
inline constexpr Statistic kVariance{"The variance", Spread, mean_dtype,
                                     [](Domain& over, const Variables& v) { return over.spread(v.x, false); },
                                     pull_back_variance};
inline constexpr Statistic kDeviation{"The standard deviation", Spread, mean_dtype,
                                      [](Domain& over, const Variables& v) { return over.spread(v.x, true); },
                                      pull_back_deviation};
inline constexpr Statistic kMin{"The smallest element", Extreme, same_dtype,
                                [](Domain& over, const Variables& v) { return over.extreme(v.x, Min); },
                                pull_back_extreme};
inline constexpr Statistic kMax{"The largest element", Extreme, same_dtype,
                                [](Domain& over, const Variables& v) { return over.extreme(v.x, Max); },
                                pull_back_extreme};
inline constexpr Statistic kArgMin{"The row-major index of the first smallest element", Position, always<DType::Int64>,
                                   [](Domain& over, const Variables& v) { return over.position_of_extreme(v.x, Min); }};
inline constexpr Statistic kArgMax{"The row-major index of the first largest element", Position, always<DType::Int64>,
                                   [](Domain& over, const Variables& v) { return over.position_of_extreme(v.x, Max); }};
inline constexpr Statistic kAny{"Whether any element is true", Other, always<DType::Bool>,
                                [](Domain& over, const Variables& v) { return over.fold_truths(v.x, Op::Or); }};
inline constexpr Statistic kAll{"Whether every element is true", Other, always<DType::Bool>,
                                [](Domain& over, const Variables& v) { return over.fold_truths(v.x, Op::And); }};
inline constexpr Statistic kCountNonzero{
    "The number of elements that are not zero", Count, always<DType::Int64>,
    [](Domain& over, const Variables& v) { return over.fold_truths(v.x, Op::Add); }};
inline constexpr Statistic kCount{"The number of elements", Count, always<DType::Int64>,
                                  [](Domain& over, const Variables& v) { return over.count(v.x); }};
inline constexpr Statistic kNorm{"The vector norm of order `ord`", Norm, mean_dtype,
                                 [](Domain& over, const Variables& v) { return over.norm(v.x); }};
inline constexpr Statistic kLogSumExp{"The logarithm of the sum of the exponentials", Other, mean_dtype,
                                      [](Domain& over, const Variables& v) { return over.log_sum_exp(v.x); }};
inline constexpr Statistic kFirst{"The first element", Other, same_dtype,
                                  [](Domain& over, const Variables& v) { return over.element_at(v.x, Min); },
                                  pull_back_first_or_last};
inline constexpr Statistic kLast{"The last element", Other, same_dtype,
                                 [](Domain& over, const Variables& v) { return over.element_at(v.x, Max); },
                                 pull_back_first_or_last};
inline constexpr Statistic kMedian{"The median", Other, mean_dtype, median_over, pull_back_quantile};
inline constexpr Statistic kQuantile{"The quantiles `q`, from 0 to 1,", Quantile, mean_dtype,
                                     [](Domain& over, const Variables& v) { return quantile_over(over, v, 1); },
                                     pull_back_quantile};
inline constexpr Statistic kPercentile{"The percentiles `q`, from 0 to 100,", Quantile, mean_dtype,
                                       [](Domain& over, const Variables& v) { return quantile_over(over, v, 100); },
                                       pull_back_quantile};
inline constexpr Statistic kRank{"The rank, from -1 to 1,", Other, mean_dtype,
                                 [](Domain& over, const Variables& v) { return over.standing(v.x); }};
inline constexpr Statistic kSkew{"The skewness", Other, mean_dtype, skew_over, pull_back_skew};
inline constexpr Statistic kKurtosis{"The kurtosis", Other, mean_dtype, kurtosis_over, pull_back_kurtosis};
inline constexpr Statistic kCovariance{"The covariance with `y`", Joint, mean_dtype, covariance_over,
                                       pull_back_covariance};
inline constexpr Statistic kCorrelation{"Pearson's correlation with `y`", Joint, mean_dtype, correlation_over,
                                        pull_back_correlation};

}  // namespace statistics

/// A statistic under one of its public names.
template <class Key>
struct NamedStatistic {
  using enum Statistic::Family;

  constexpr bool is_total() const { return statistic.family == Total; }
  constexpr bool is_extreme() const { return statistic.family == Extreme; }
  constexpr bool is_position() const { return statistic.family == Position; }
  constexpr bool is_count() const { return statistic.family == Count; }

  constexpr bool takes_correction() const { return statistic.family == Spread; }
  constexpr bool takes_dtype() const { return is_total() || statistic.family == Mean || takes_correction(); }
  constexpr bool takes_initial() const { return is_total() || is_extreme(); }
  constexpr bool takes_min_count() const { return is_total() && skips_nan; }
  constexpr bool takes_ord() const { return statistic.family == Norm; }

  Key key;
  std::string_view name;
  Statistic statistic;
  bool skips_nan = false;
};
using ReductionInfo = NamedStatistic<Reduction>;

inline constexpr auto kReductions = std::to_array<ReductionInfo>({
    {Reduction::Sum, "sum", statistics::kSum},
    {Reduction::Prod, "prod", statistics::kProduct},
    {Reduction::Mean, "mean", statistics::kMean},
    {Reduction::Var, "var", statistics::kVariance},
    {Reduction::Std, "std", statistics::kDeviation},
    {Reduction::Min, "min", statistics::kMin},
    {Reduction::Max, "max", statistics::kMax},
    {Reduction::ArgMin, "argmin", statistics::kArgMin},
    {Reduction::ArgMax, "argmax", statistics::kArgMax},
    {Reduction::NanSum, "nansum", statistics::kSum, true},
    {Reduction::NanProd, "nanprod", statistics::kProduct, true},
    {Reduction::NanMean, "nanmean", statistics::kMean, true},
    {Reduction::NanVar, "nanvar", statistics::kVariance, true},
    {Reduction::NanStd, "nanstd", statistics::kDeviation, true},
    {Reduction::NanMin, "nanmin", statistics::kMin, true},
    {Reduction::NanMax, "nanmax", statistics::kMax, true},
    {Reduction::NanArgMin, "nanargmin", statistics::kArgMin, true},
    {Reduction::NanArgMax, "nanargmax", statistics::kArgMax, true},
    {Reduction::Any, "any", statistics::kAny},
    {Reduction::All, "all", statistics::kAll},
    {Reduction::CountNonzero, "count_nonzero", statistics::kCountNonzero},
    {Reduction::VectorNorm, "vector_norm", statistics::kNorm},
    {Reduction::LogSumExp, "logsumexp", statistics::kLogSumExp},
});

inline constexpr auto kCumulatives = std::to_array<NamedStatistic<Cumulative>>({
    {Cumulative::Sum, "cumsum", statistics::kSum},
    {Cumulative::Prod, "cumprod", statistics::kProduct},
    {Cumulative::Max, "cummax", statistics::kMax},
    {Cumulative::Min, "cummin", statistics::kMin},
    {Cumulative::LogSumExp, "logcumsumexp", statistics::kLogSumExp},
    {Cumulative::NanSum, "nancumsum", statistics::kSum, true},
    {Cumulative::NanProd, "nancumprod", statistics::kProduct, true},
    {Cumulative::NanMax, "nancummax", statistics::kMax, true},
    {Cumulative::NanMin, "nancummin", statistics::kMin, true},
});

/// For windows and groups, which always skip NaN, and for `summarize`. "sum" gives `move_sum` and `group_sum`.
inline constexpr auto kSummaries = std::to_array<NamedStatistic<Summary>>({
    {Summary::Sum, "sum", statistics::kSum},
    {Summary::Mean, "mean", statistics::kMean},
    {Summary::Var, "var", statistics::kVariance},
    {Summary::Std, "std", statistics::kDeviation},
    {Summary::Min, "min", statistics::kMin},
    {Summary::Max, "max", statistics::kMax},
    {Summary::Count, "count", statistics::kCount},
    {Summary::Prod, "prod", statistics::kProduct},
    {Summary::ArgMin, "argmin", statistics::kArgMin},
    {Summary::ArgMax, "argmax", statistics::kArgMax},
    {Summary::First, "first", statistics::kFirst},
    {Summary::Last, "last", statistics::kLast},
    {Summary::Any, "any", statistics::kAny},
    {Summary::All, "all", statistics::kAll},
    {Summary::Median, "median", statistics::kMedian},
    {Summary::Quantile, "quantile", statistics::kQuantile},
    {Summary::Percentile, "percentile", statistics::kPercentile},
    {Summary::Rank, "rank", statistics::kRank},
    {Summary::Skew, "skew", statistics::kSkew},
    {Summary::Kurtosis, "kurtosis", statistics::kKurtosis},
    {Summary::Cov, "cov", statistics::kCovariance},
    {Summary::Corr, "corr", statistics::kCorrelation},
});

static_assert(is_in_enum_order(kReductions, &ReductionInfo::key) &&
              is_in_enum_order(kCumulatives, &NamedStatistic<Cumulative>::key) &&
              is_in_enum_order(kSummaries, &NamedStatistic<Summary>::key));

constexpr const auto& info_of(Reduction key) { return kReductions.at(static_cast<size_t>(key)); }
constexpr const auto& info_of(Cumulative key) { return kCumulatives.at(static_cast<size_t>(key)); }
constexpr const auto& info_of(Summary key) { return kSummaries.at(static_cast<size_t>(key)); }

}  // namespace tilefold
