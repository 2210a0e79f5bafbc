#pragma once

#include <optional>
#include <string_view>

#include "ops/lowering.h"
#include "ops/statistics/steps.h"

namespace tilefold {

/// Sums over windows and groups are kept in this dtype.
inline constexpr DType kWide = DType::Float64;

/// The elements of an array that windows and groups count: those that are not NaN, and that `where` does not leave out.
/// What it gives is computed where it is used, so at most the array itself is ever stored.
class Observations {
 public:
  /// Without `skips_nan`, a NaN counts too.
  Observations(Graph& graph, Term x, std::optional<Term> where, bool skips_nan = true);

  Term array() const { return x_; }
  /// 1 for each, and 0 for the other elements.
  Term ones(DType dtype) const;
  /// In the dtype of `otherwise`, which the other elements become.
  Term values(Number otherwise) const;
  /// Whether they are 64-bit integers, which lose digits as float64.
  bool has_long_digits() const;
  /// What `values` in float64 loses of each. Negative zero for the other elements, and for other dtypes.
  Term rests() const;
  /// Each one's row-major position along these axes, times `sign`. It is the highest int64 for the other elements.
  Term positions(AxisSet axes, int64_t sign) const;
  /// Their keys (scalar/sort_keys.h), among which the other elements are gaps. With `ties_zeros`, -0.0 has the key of
  /// 0.0.
  Term keys(bool ties_zeros = false) const;
  /// The labels of those keys: -1 for the other elements.
  Term labels(Term given) const;
  /// Labels that only tell the gaps, if the keys cannot.
  std::optional<Term> gap_labels() const;
  /// For statistics that are computed in float64.
  StatisticSteps steps() const { return {graph_, x_.dtype, kWide}; }

 private:
  /// Takes `x_` and `counts_`. A float is tested in the dtype that it is wanted in, so that the mask has lanes of the
  /// right size.
  Value is_present(const Values& v, DType wanted) const;

  Graph& graph_;
  bool skips_nan_;
  Term x_;
  Term counts_;
};

/// 0, 1, ... along one of the axes of `x`, in a shape that broadcasts with it.
Term indices_along(Graph& graph, Term x, int64_t axis);

}  // namespace tilefold
