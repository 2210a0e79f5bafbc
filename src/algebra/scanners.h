#pragma once

#include "algebra/scanner.h"

namespace tilefold {

// Except for moments, the first scalar of each carry is the result so far, which a caller may replace with an initial
// value. No dtype here may be float16 or bfloat16.

/// Prefixes are summed in `element`, and results have the dtype `total`. The two may differ only for integers of up to
/// 16 bits, where `element` may be int32. A float's carry is compensated.
Scanner sum_scanner(DType element, DType total);

/// Floats are multiplied one by one in float64, so that zeros, infinities and overflow act as in a plain loop.
Scanner product_scanner(DType dtype);

/// Elements and results are (value, position: int64), and a position of -1 is no element. The first Max or Min wins,
/// and a NaN beats any number.
Scanner arg_extreme_scanner(Op op, DType dtype);

/// Elements are (x, 0).
Scanner log_sum_exp_scanner(DType dtype);

/// The linear recurrence h = a * h + b, with elements (a, b). Float elements are float64, and h is rounded to `result`.
Scanner recurrence_scanner(DType result);

/// Elements and results are (count, origin, sum of deviations from it, sum of their squares), which merge without a
/// division. The origin is one of the elements, or their mean. With `has_long_origin`, the origin is the sum of two
/// floats, and the second is a fifth scalar.
Scanner moments_scanner(DType dtype, bool has_long_origin);

/// Exponentially weighted sums. Elements are (decay before the observation, decay after it, weight, `count` values); a
/// missing observation has a weight of 0 and a first decay of 1. Results are (decay since the last observation, sum of
/// weights, `count` sums), where the sums are as they were at that observation. A decay of 0 erases even an infinity.
/// With `tracks_equality`, one more scalar holds the observations' value if all so far are equal, and otherwise NaN.
Scanner decaying_sums_scanner(DType dtype, size_t count, bool tracks_equality);

/// Forward fill: gives the last element that is not NaN. With `has_age`, each element also has an int64 that is 1 for a
/// NaN, and each result the number of NaNs since its value.
Scanner last_value_scanner(DType dtype, bool has_age);

/// Forward fill for a dtype without NaN. Elements and results are (value, age: int64). A present element has the age 0,
/// and a missing one -2. A result's age is negative if no element so far was present.
Scanner last_present_scanner(DType dtype);

}  // namespace tilefold
