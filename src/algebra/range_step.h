#pragma once

#include <cstdint>

#include "scalar/function.h"

// A statistic may fit its dtype although the sums, squares or products behind it do not: the float32 norm of
// [1e30, 1e30] is 1.4e30, but the squares overflow. The graph therefore marks the steps that belong to a statistic,
// here the square (Inner) and the square root (Value). They first run in ordinary arithmetic. If that overflows or
// underflows, a CPU runs them again with unbounded exponents (kernel/rescue.h). Unmarked steps are the user's own, and
// always run as written.

namespace tilefold {

/// How a statistic can overflow or underflow, which decides how its ordinary result is checked. Later enumerators need
/// stricter checks.
enum class Hazard : uint8_t {
  Sum,         ///< Additions lose nothing to underflow, so a finite result is correct.
  Recurrence,  ///< A product of gains may underflow, which matters only if the state is huge.
  Squares,     ///< Squares may underflow too, which matters if the result is tiny.
  Product,     ///< A partial product may underflow and then come back into range, which the result does not show.
};

struct RangeStep {
  enum class Role : uint8_t {
    Inner,        ///< Its result feeds a statistic, and keeps its unbounded exponent.
    Join,         ///< Like Inner, but it rebuilds a value from a Significand and an Exponent.
    Value,        ///< The statistic, rounded to its dtype.
    Significand,  ///< With Exponent, the statistic as two numbers, to be passed to another stage or chunk.
    Exponent,     ///< It is 0 wherever the ordinary result is correct.
  };

  bool ends_statistic() const { return role != Role::Inner && role != Role::Join; }

  Role role = Role::Inner;
  Hazard hazard = Hazard::Sum;
  /// (operands) -> the step's value. An optional second result is checked for the hazard in place of the first.
  Function function;
};

/// Only a product needs 64 bits, because its exponent grows with the number of elements.
constexpr DType exponent_dtype(Hazard hazard) { return hazard == Hazard::Product ? DType::Int64 : DType::Int32; }

}  // namespace tilefold
