#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scalar/builder.h"

namespace tilefold {

/// An associative way to merge states, each a tuple of scalars.
struct Monoid {
  std::vector<DType> dtypes() const { return combine.result_dtypes(); }
  /// Throws an InternalError unless the identity and the function fit together.
  void verify() const;
  std::string to_string() const;

  std::vector<Number> identity;
  Function combine;  ///< (earlier state, later state) -> state
  bool is_commutative = true;
};

std::vector<DType> dtypes_of(const std::vector<Number>& numbers);

/// The body of a function of two tuples.
using Pairwise = std::function<Values(const Values&, const Values&)>;
Function build_pairwise(const std::vector<DType>& first, const std::vector<DType>& second, const Pairwise& body);

Monoid make_monoid(std::vector<Number> identity, const Pairwise& combine);

/// Several monoids as one, with their states end to end.
Monoid side_by_side(const std::vector<Monoid>& monoids);

/// `count` scalars, each folded with Add, Mul, Max, Min, MaxNum, MinNum, And or Or.
Monoid op_monoid(Op op, DType dtype, size_t count = 1);

/// The largest float, in one instruction. It may pass over a NaN, so it is for formulas that a NaN spoils anyway.
Monoid larger_monoid(DType dtype);

/// The state is (largest, rest), where the sum of exponentials is e^largest * (1 + rest).
Monoid log_sum_exp_monoid(DType dtype);

/// The state is (sum, what rounding took from it). The second is NaN beside an infinity.
Monoid compensated_sum_monoid(DType dtype);

/// The state is (count, mean, what rounding took from the mean, sum of squared deviations).
Monoid moments_monoid(DType dtype);

}  // namespace tilefold
