#pragma once

#include <optional>

#include "ops/lowering.h"
#include "ops/statistics/statistics.h"

namespace tilefold {

/// A statistic with its operands, which is the part that the operations of all domains have in common.
struct SummaryCall {
  static constexpr bool kHoldsOperands = true;

  /// Checks that the statistic takes what is given. Broadcasts `x` with `y`, and flattens `q`.
  static SummaryCall of(Summary summary, const Tensor& x, const std::optional<Tensor>& where,
                        const std::optional<Tensor>& ddof, const BasicParameters<Tensor>& with);
  /// Gives the result of an operation the dimensions of the `q` that was flattened.
  static Tensor unflattened(const Tensor& result, const BasicParameters<Tensor>& with);

  /// That of the elements, or of both variables.
  DType common_dtype() const;
  /// NumPy's.
  DType dtype() const;
  /// Checks the mask, and puts the dimension of `q` first.
  Dims result_shape(const Dims& of_one_level) const;
  /// `ddof` is `default_ddof` unless it is given, or the statistic is a covariance.
  Variables variables(const Lowering& to, DType result, double default_ddof = 0) const;
  const Statistic& statistic() const { return info_of(summary).statistic; }

  Summary summary = {};
  Tensor x;
  std::optional<Tensor> y = {};
  std::optional<Tensor> q = {};
  std::optional<Tensor> where = {};
  std::optional<Tensor> ddof = {};
  QuantileMethod method = {};
  bool is_biased = true;
  bool is_excess = true;
  QuantilePart part = QuantilePart::Whole;
};

/// Records the call along axes, without skipping NaN.
Tensor summarized(const SummaryCall& call, AxisSet axes, bool keepdims);

}  // namespace tilefold
