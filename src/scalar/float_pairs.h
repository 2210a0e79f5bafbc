#pragma once

#include <optional>
#include <span>

#include "scalar/float_parts.h"

namespace tilefold {

/// Exactly what rounding took from `sum = a + b`: Knuth's two-sum.
Value sum_error(Value a, Value b, Value sum);

/// Arithmetic with twice the digits and the same range. `high` is always the pair's value, rounded. Nothing for an
/// operation that has no such form.
std::optional<Pair> apply_to_pairs(Op op, std::span<const Pair> x);

}  // namespace tilefold
