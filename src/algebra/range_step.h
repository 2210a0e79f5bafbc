#pragma once

#include <cstdint>

#include "scalar/function.h"

// A statistic may fit its dtype although the sums, squares or products behind it do not. The graph therefore marks the
// steps that belong to a statistic. They first run in plain arithmetic. If that leaves the range, a CPU runs them again
// with unbounded exponents (kernel/rescue.h). Steps without a mark are the user's own, and always run as written.

namespace tilefold {

/// How a statistic can leave the range, and so how to tell that its plain value is right. Later ones are stricter.
enum class Hazard : uint8_t {
  Sum,         ///< Additions lose nothing to underflow, so a finite value is right.
  Recurrence,  ///< A product of gains may underflow, which matters only to a huge state.
  Squares,     ///< Squares may underflow too, which matters to a tiny value.
  Product,     ///< A partial product may lose digits and then come back into range, which no value shows.
};

struct RangeStep {
  enum class Role : uint8_t {
    Inner,        ///< Its result feeds a statistic, and keeps its unbounded exponent.
    Join,         ///< The same, for a value that arrives as a significand and an exponent.
    Value,        ///< The statistic, rounded to its dtype.
    Significand,  ///< With the next, the statistic as two numbers, for another stage or another chunk to join.
    Exponent,     ///< 0 wherever the plain value is right.
  };

  bool ends_statistic() const { return role != Role::Inner && role != Role::Join; }

  Role role = Role::Inner;
  Hazard hazard = Hazard::Sum;
  /// From the step's operands to its value, and then to the value that the hazard is judged by, if that is another.
  Function function;
};

/// Only a product's exponent grows with the number of elements.
constexpr DType exponent_dtype(Hazard hazard) { return hazard == Hazard::Product ? DType::Int64 : DType::Int32; }

}  // namespace tilefold
