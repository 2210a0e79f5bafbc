#include "tilefold/times.h"

#include <numeric>

#include "ops/numbers.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "shape/axes.h"
#include "support/fail.h"
#include "tilefold/scan.h"

namespace tilefold::times {
namespace {

// The calendar repeats every 400 years, an *era*. With years that start in March, a leap day is a year's last.
constexpr int64_t kDaysInEra = 146'097;
constexpr int64_t kDaysFromEraTo1970 = 719'468;
constexpr int64_t kMonthsFromEraTo1970 = 1970 * 12 - 2;

Tensor keeping_nat(const Tensor& x, const Tensor& result) { return where(isnat(x), kNaT, result); }

Tensor days_before_year(const Tensor& year_of_era) {
  return year_of_era * 365 + floor_divide(year_of_era, 4) - floor_divide(year_of_era, 100);
}

Tensor count_from_float(const Tensor& x) { return where(abs(x) < 0x1p63, astype(x, DType::Int64), kNaT); }

Tensor truncated_quotient(const Tensor& x, const Tensor& divisor) {
  return floor_divide(x - fmod(x, divisor), divisor);
}

}  // namespace

Tensor rescaled(const Tensor& x, int64_t from, int64_t to) {
  if (from < 1 || to < 1) fail<ValueError>("the units are in the ratio {} to {}; expected positive numbers", from, to);
  const int64_t common = std::gcd(from, to);
  return from == to ? x : keeping_nat(x, floor_divide(x * (to / common), from / common));
}

Tensor month_of_day(const Tensor& days) {
  const Tensor era = floor_divide(days + kDaysFromEraTo1970, kDaysInEra);
  const Tensor day = days + kDaysFromEraTo1970 - era * kDaysInEra;
  // Without its leap days, every year has 365.
  const Tensor year =
      floor_divide(day - floor_divide(day, 1460) + floor_divide(day, 36'524) - (day == kDaysInEra - 1), 365);
  // Every five months from March on have 153 days.
  const Tensor month = floor_divide(5 * (day - days_before_year(year)) + 2, 153);
  return keeping_nat(days, (era * 400 + year) * 12 + month - kMonthsFromEraTo1970);
}

Tensor first_day_of_month(const Tensor& months) {
  const Tensor since_era = months + kMonthsFromEraTo1970;
  const Tensor year = floor_divide(since_era, 12);
  const Tensor day = days_before_year(year % 400) + floor_divide(153 * (since_era % 12) + 2, 5);
  return keeping_nat(months, floor_divide(year, 400) * kDaysInEra + day - kDaysFromEraTo1970);
}

Tensor apply(Elementwise function, const Tensors& operands) {
  using enum Elementwise;
  Tensor plain = tilefold::apply(function, operands);
  const Tensor& a = operands.front();
  const Tensor& b = operands.back();
  const Tensor has_nat = isnat(a) || isnat(b);
  switch (function) {
    // For these, being the lowest int64 gives NaT its meaning.
    case Negative:
    case Positive:
    case Abs:
    case Sign:
    case Minimum:
    case Fmax: return plain;
    case Add:
    case Subtract:
    case Maximum: return where(has_nat, kNaT, plain);
    case Fmin: return minimum(a - 1, b - 1) + 1;
    case Remainder: return where(has_nat || b == 0, kNaT, plain);
    case Divide: return where(has_nat, kNaN, plain);
    case FloorDivide: return where(has_nat, 0, plain);
    case NotEqual: return plain || has_nat;
    case Equal:
    case Less:
    case LessEqual:
    case Greater:
    case GreaterEqual: return plain && !has_nat;
    default: throw TypeError("this function does not take times");
  }
}

Tensor multiplied(const Tensor& x, const Tensor& factor) {
  if (!is_float(factor.dtype())) return keeping_nat(x, x * astype(factor, DType::Int64));
  return keeping_nat(x, count_from_float(x * astype(factor, DType::Float64)));
}

Tensor divided(const Tensor& x, const Tensor& divisor) {
  if (is_float(divisor.dtype())) return keeping_nat(x, count_from_float(x / astype(divisor, DType::Float64)));
  return where(isnat(x) || divisor == 0, kNaT, truncated_quotient(x, astype(divisor, DType::Int64)));
}

// Subtracting 1 wraps NaT round, from the lowest count to the highest.
Tensor apply(Reduction reduction, const Tensor& x, const Axes& axis, bool keepdims) {
  const TensorReduceArgs args{.axis = axis, .keepdims = keepdims};
  switch (reduction) {
    case Reduction::Sum: return keeping_nat(min(x, {.axis = axis, .keepdims = keepdims, .initial = 0}), sum(x, args));
    case Reduction::Mean: {
      Tensor count = 1;
      for (const int64_t each : list_of(normalize_axes(axis, x.rank()))) count = count * x.extent(each);
      return divided(times::apply(Reduction::Sum, x, axis, keepdims), count);
    }
    case Reduction::Min: return min(x, args);
    case Reduction::Max: return max(x - 1, args) + 1;
    case Reduction::NanMin: return min(x - 1, args) + 1;
    case Reduction::NanMax: return max(x, args);
    case Reduction::ArgMin: return argmin(x, args);
    case Reduction::ArgMax: return argmax(x - 1, args);
    default: throw TypeError("this reduction does not take times");
  }
}

Tensor cumulative_sum(const Tensor& x, int64_t axis) { return keeping_nat(cummin(x, {axis}), cumsum(x, {axis})); }

}  // namespace tilefold::times
