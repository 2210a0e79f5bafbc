#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tilefold/reduce.h"

namespace tilefold {

/// What a reduction computes, apart from its treatment of NaN.
enum class Statistic : uint8_t {
  Sum,
  Product,
  Mean,
  Variance,
  Deviation,
  Min,
  Max,
  ArgMin,
  ArgMax,
  Any,
  All,
  Count,
  Norm,
  LogSumExp,
};

struct ReductionInfo {
  constexpr bool is_total() const { return statistic == Statistic::Sum || statistic == Statistic::Product; }
  constexpr bool is_extreme() const { return statistic == Statistic::Min || statistic == Statistic::Max; }
  constexpr bool is_position() const { return statistic == Statistic::ArgMin || statistic == Statistic::ArgMax; }

  constexpr bool takes_correction() const {
    return statistic == Statistic::Variance || statistic == Statistic::Deviation;
  }
  constexpr bool takes_dtype() const { return is_total() || statistic == Statistic::Mean || takes_correction(); }
  constexpr bool takes_initial() const { return is_total() || is_extreme(); }
  constexpr bool takes_min_count() const { return is_total() && skips_nan; }
  constexpr bool takes_ord() const { return statistic == Statistic::Norm; }

  std::string_view name;
  Statistic statistic;
  bool skips_nan = false;
};

/// One row per Reduction, in its order.
inline constexpr std::array<ReductionInfo, 23> kReductions = {{
    {"sum", Statistic::Sum},
    {"prod", Statistic::Product},
    {"mean", Statistic::Mean},
    {"var", Statistic::Variance},
    {"std", Statistic::Deviation},
    {"min", Statistic::Min},
    {"max", Statistic::Max},
    {"argmin", Statistic::ArgMin},
    {"argmax", Statistic::ArgMax},
    {"nansum", Statistic::Sum, true},
    {"nanprod", Statistic::Product, true},
    {"nanmean", Statistic::Mean, true},
    {"nanvar", Statistic::Variance, true},
    {"nanstd", Statistic::Deviation, true},
    {"nanmin", Statistic::Min, true},
    {"nanmax", Statistic::Max, true},
    {"nanargmin", Statistic::ArgMin, true},
    {"nanargmax", Statistic::ArgMax, true},
    {"any", Statistic::Any},
    {"all", Statistic::All},
    {"count_nonzero", Statistic::Count},
    {"vector_norm", Statistic::Norm},
    {"logsumexp", Statistic::LogSumExp},
}};
static_assert(kReductions.size() == static_cast<size_t>(Reduction::LogSumExp) + 1);

constexpr const ReductionInfo& info_of(Reduction reduction) { return kReductions[static_cast<size_t>(reduction)]; }

}  // namespace tilefold
