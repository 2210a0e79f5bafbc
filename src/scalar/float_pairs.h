#pragma once

#include <optional>
#include <span>

#include "scalar/float_parts.h"

namespace tilefold {

/// Exactly what rounding took from `sum = a + b`: Knuth's two-sum.
Value sum_error(Value a, Value b, Value sum);

/// The same sum as its rounded value, and what that misses.
Pair nearest_and_rest(const Pair& x);

/// A 64-bit integer as two float64 that add up to it exactly: a multiple of 2^32, and a whole number below that.
Pair split_integer(Value x);

/// A float64 with the lower half of its digits cleared.
Value leading_digits(Value x);

/// A sum in two parts, divided by a count. It is exact if the quotient can be.
Value mean_of(const Pair& sum, Value count);

/// Arithmetic with twice the digits and the same range. `high` is always the pair's value, rounded. Nothing for an
/// operation that has no such form.
std::optional<Pair> apply_to_pairs(Op op, std::span<const Pair> x);

}  // namespace tilefold
