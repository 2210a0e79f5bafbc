#pragma once

#include "scalar/scanner.h"

namespace tilefold {

// Except for moments, the first scalar of each carry is the result so far, which a caller may replace with an initial
// value. No dtype is a half.

/// Elements of `element`, which for values of 16 bits may be an int32 under wider results. A float's carry is
/// compensated.
Scanner sum_scanner(DType element, DType total);

/// Floats are multiplied one by one in float64, so that zeros, infinities and overflow act as in a plain loop.
Scanner product_scanner(DType dtype);

/// Elements and results are (value, position: int64), and a position of -1 is no element. The first Max or Min wins,
/// and a NaN beats any number.
Scanner arg_extreme_scanner(Op op, DType dtype);

/// Elements are (x, 0).
Scanner log_sum_exp_scanner(DType dtype);

/// Elements are (a, b), which take h to a * h + b. Floats are float64, and `result` is what they are rounded to.
Scanner recurrence_scanner(DType result);

/// Elements and results are (count, origin, sum of deviations from it, sum of their squares), which merge without a
/// division. The origin is one of the elements, or their mean.
Scanner moments_scanner(DType dtype);

/// Elements are a gain and `count` values, and results are the sums of those, which each gain scales. A gain of 0
/// forgets even an infinity.
Scanner decaying_sums_scanner(DType dtype, size_t count);

/// The last element that is not NaN. With an age, elements also have an int64 that is 1 for a NaN, and results the
/// number of those since.
Scanner last_value_scanner(DType dtype, bool has_age);

}  // namespace tilefold
