#pragma once

#include "scalar/float_parts.h"

namespace tilefold::maths {

/// a / b. The result's `high` is the quotient of the highs, so it has the special values of a plain division.
inline Pair quotient(const Pair& a, const Pair& b) {
  const Value high = a.high / b.high;
  return {high, fma(-high, b.low, fma(-high, b.high, a.high) + a.low) / b.high};
}

}  // namespace tilefold::maths
