#pragma once

#include <optional>
#include <string_view>

#include "ops/lowering.h"
#include "ops/statistics/steps.h"
#include "tilefold/series.h"

namespace tilefold {

/// Sums over windows and groups are kept in this dtype.
inline constexpr DType kWide = DType::Float64;

/// The elements of an array that windows and groups count: those that are not NaN, and that `where` does not leave out.
/// What it gives is computed where it is used, so at most the array itself is ever stored.
class Observations {
 public:
  Observations(Graph& graph, Term x, std::optional<Term> where);

  Term array() const { return x_; }
  /// 1 for each, and 0 for the other elements.
  Term ones(DType dtype) const;
  /// In the dtype of `otherwise`, which the other elements become.
  Term values(Number otherwise) const;
  /// Whether they are 64-bit integers, which lose digits as float64.
  bool has_long_digits() const;
  /// What `values` in float64 loses of each. Negative zero for the other elements, and for other dtypes.
  Term rests() const;
  /// For statistics that are computed in float64.
  StatisticSteps steps() const { return {graph_, x_.dtype, kWide}; }

 private:
  Graph& graph_;
  Term x_;
  Term counts_;
};

/// Throws a TypeError if it is given, and is no number or the summary takes none.
void check_ddof(Summary summary, const std::optional<Tensor>& ddof);
/// As a float64, which is 0 unless given.
Term lowered_ddof(const Lowering& to, const std::optional<Tensor>& ddof);

}  // namespace tilefold
