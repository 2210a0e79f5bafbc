// Times and durations, inside a fused function. As in NumPy's datetime64 and timedelta64, each is an int64 count of
// some unit, and the lowest int64 is NaT, "not a time", which behaves as NaN does.

#pragma once

#include <cstdint>
#include <limits>

#include "tilefold/elementwise.h"
#include "tilefold/reduce.h"

namespace tilefold::times {

inline constexpr int64_t kNaT = std::numeric_limits<int64_t>::min();

inline Tensor isnat(const Tensor& x) { return x == kNaT; }

/// Converts to a unit of which `to` are as long as `from` of the present one. It rounds down.
TILEFOLD_API Tensor rescaled(const Tensor& x, int64_t from, int64_t to);
/// Between days and months since the start of 1970, in the Gregorian calendar.
TILEFOLD_API Tensor month_of_day(const Tensor& days);
TILEFOLD_API Tensor first_day_of_month(const Tensor& months);

/// For counts of one unit. It takes Negative, Abs, Sign, Add, Subtract, Remainder, the extremes and the comparisons;
/// and Divide and FloorDivide, which give a float64 and an int64.
TILEFOLD_API Tensor apply(Elementwise function, const Tensors& operands);
/// A duration times a number, or divided by one. It rounds towards zero.
TILEFOLD_API Tensor multiplied(const Tensor& x, const Tensor& factor);
TILEFOLD_API Tensor divided(const Tensor& x, const Tensor& divisor);

/// It takes Sum, Mean, Min, Max, NanMin, NanMax, ArgMin and ArgMax.
TILEFOLD_API Tensor apply(Reduction reduction, const Tensor& x, const Axes& axis = {}, bool keepdims = false);
TILEFOLD_API Tensor cumulative_sum(const Tensor& x, int64_t axis);

}  // namespace tilefold::times
