#pragma once

#include "algebra/scanner.h"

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
/// division. The origin is one of the elements, or their mean. If it `has_long_origin`, a fifth scalar is added to it.
Scanner moments_scanner(DType dtype, bool has_long_origin);

/// Sums in which earlier observations decay. Elements are (decay before the observation, decay after it, weight,
/// `count` values), and a missing observation has no weight and a first decay of 1. Results leave out the first of
/// those: the sums stand as they did at the last observation, beside the decay since. A decay of 0 forgets even an
/// infinity. With `tracks_equality`, one more scalar is the value that all observations so far share, or else NaN.
Scanner decaying_sums_scanner(DType dtype, size_t count, bool tracks_equality);

/// The last element that is not NaN. With an age, elements also have an int64 that is 1 for a NaN, and results the
/// number of those since.
Scanner last_value_scanner(DType dtype, bool has_age);

/// The same for a dtype without NaN. Elements and results are (value, age: int64). A present element has the age 0,
/// and a missing one -2. A result's age is negative if no element so far was present.
Scanner last_present_scanner(DType dtype);

}  // namespace tilefold
