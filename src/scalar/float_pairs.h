#pragma once

#include <optional>
#include <span>

#include "scalar/float_parts.h"

namespace tilefold {

/// The exact rounding error of `sum = a + b`, by Knuth's two-sum.
Value sum_error(Value a, Value b, Value sum);

/// Renormalises a pair: `high` becomes the rounded sum, and `low` its rounding error.
Pair nearest_and_rest(const Pair& x);

/// Splits a 64-bit integer into two float64 that add up to it exactly: a multiple of 2^32, and the remainder.
Pair split_integer(Value x);

/// Clears the lower half of a float64's significand.
Value leading_digits(Value x);

/// Divides a pair by a count. The result is exact if the quotient is representable.
Value mean_of(const Pair& sum, Value count);

/// Double-word arithmetic: twice the precision, in the same range. In the result, `high` is the pair's value rounded.
/// Returns nothing unless `op` is Neg, Add, Sub, Mul, Div or Fma.
std::optional<Pair> apply_to_pairs(Op op, std::span<const Pair> x);

}  // namespace tilefold
