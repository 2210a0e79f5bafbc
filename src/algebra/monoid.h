#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scalar/builder.h"

namespace tilefold {

/// The operation that `combine` applies to every scalar of the state, if it is a function that `op_monoid` would build.
std::optional<Op> single_op_of(const Function& combine);

/// An associative way to merge states, each a tuple of scalars. To change `combine`, construct a new monoid, so that
/// `op` follows.
struct Monoid {
  std::vector<DType> dtypes() const { return combine.result_dtypes(); }
  /// Throws an InternalError unless the identity and the function fit together.
  void verify() const;
  /// Stored partial states identify their function by a hash of this text (engine/function_identity.cpp).
  std::string to_string() const;

  std::vector<Number> identity;
  Function combine;  ///< (earlier state, later state) -> state
  bool is_commutative = true;
  /// Set if each scalar is merged by this one operation alone: Add for a sum, whether ours or a user's `a + b`.
  std::optional<Op> op = single_op_of(combine);
};

std::vector<DType> dtypes_of(const std::vector<Number>& numbers);

/// Builds the body of a function that takes two tuples of scalars.
using Pairwise = std::function<Values(const Values&, const Values&)>;
Function build_pairwise(const std::vector<DType>& first, const std::vector<DType>& second, const Pairwise& body);

Monoid make_monoid(std::vector<Number> identity, const Pairwise& combine);

/// The product of several monoids. Its state is the concatenation of theirs.
Monoid side_by_side(const std::vector<Monoid>& monoids);

/// `count` scalars, each folded with Add, Mul, Max, Min, MaxNum, MinNum, And or Or.
Monoid op_monoid(Op op, DType dtype, size_t count = 1);

/// A float maximum in one machine instruction. It may ignore a NaN, so use it only where the NaN reaches the result
/// by another way, as in softmax.
Monoid larger_monoid(DType dtype);

/// The state is (value, position: int64). The best value wins, and among equals the lowest position. No value is NaN.
Monoid best_value_monoid(Op op, DType dtype);

/// The state is (position: int64, value). The lowest position wins.
Monoid earliest_value_monoid(Number if_none);

/// The state is (largest, rest), where the sum of exponentials is e^largest * (1 + rest).
Monoid log_sum_exp_monoid(DType dtype);

/// The state is (sum, its rounding error). The error is NaN if the sum is infinite.
Monoid compensated_sum_monoid(DType dtype);

/// The state is (count, mean, rounding error of the mean, sum of squared deviations).
Monoid moments_monoid(DType dtype);

}  // namespace tilefold
