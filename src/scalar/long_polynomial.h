#pragma once

#include <span>

#include "scalar/builder.h"

namespace tilefold::maths {

/// As `polynomial`, for so many terms that Horner's rule would keep the processor waiting for each step. The higher
/// terms form four independent chains in x^4. The lowest three, whose rounding errors count most, follow Horner's rule.
inline Value long_polynomial(Value x, std::span<const double> narrow, std::span<const double> wide) {
  constexpr size_t kLowest = 3;
  constexpr size_t kChains = 4;
  const std::span<const double> coefficients = x.dtype == DType::Float64 ? wide : narrow;
  const Value square = x * x;
  Values sums;
  for (const double coefficient : coefficients) sums.push_back(x.like(coefficient));
  for (size_t i = sums.size() - kChains; i-- > kLowest;) sums[i] = fma(sums[i + kChains], square * square, sums[i]);
  Value sum = fma(fma(sums[kLowest + 3], x, sums[kLowest + 2]), square, fma(sums[kLowest + 1], x, sums[kLowest]));
  for (size_t i = kLowest; i-- > 0;) sum = fma(sum, x, sums[i]);
  return sum;
}

}  // namespace tilefold::maths
