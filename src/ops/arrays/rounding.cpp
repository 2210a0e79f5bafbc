// NumPy's `round`. It keeps the digits of 64-bit integers, and does not overflow on the way.

#include <algorithm>
#include <cmath>
#include <limits>

#include "scalar/promotion.h"
#include "tilefold/building.h"
#include "tilefold/elementwise.h"
#include "tilefold/numerics.h"

namespace tilefold {
namespace {

double power_of_ten(int64_t exponent) { return std::pow(10.0, static_cast<double>(exponent)); }

template <class Float>
Tensor after_the_point(const Tensor& x, int64_t places) {
  using Limits = std::numeric_limits<Float>;
  if (static_cast<double>(places) > -std::log10(double{Limits::denorm_min()}) + 1) return x;
  // The digits of subnormal numbers need a scale that the dtype cannot hold, so it is applied in two steps.
  const double scale = power_of_ten(std::min<int64_t>(places, Limits::max_exponent10));
  const double rest = power_of_ten(std::max<int64_t>(places - Limits::max_exponent10, 0));
  const Tensor scaled = rest == 1 ? x * scale : x * scale * rest;
  const Tensor rounded = rest == 1 ? rint(scaled) / scale : rint(scaled) / rest / scale;
  // An element stays as it is if it is a whole number, or if the places reach beyond its last digit. For the usual
  // few places only the first is tested, so that fractions get the same bits as from NumPy.
  const double whole = std::ldexp(1.0, Limits::digits - 1);
  return where(abs(scaled) < whole * (scale < whole ? scale : 2), rounded, x);
}

template <class Float>
Tensor before_the_point(const Tensor& x, int64_t places) {
  using Limits = std::numeric_limits<Float>;
  if (places > Limits::max_exponent10) return where(isinf(x), x, x * 0);
  const Tensor scaled = x / power_of_ten(places);
  return where(abs(scaled) < std::ldexp(1.0, Limits::digits), rint(scaled) * power_of_ten(places), x);
}

template <class Float>
Tensor rounded_as(const Tensor& x, int64_t decimals) {
  const Tensor wide = astype(x, dtype_of<Float>());
  return decimals > 0 ? after_the_point<Float>(wide, decimals) : before_the_point<Float>(wide, -decimals);
}

/// Ties go to the even multiple. One that the dtype cannot hold saturates, as in a cast.
template <class Integer>
Tensor to_multiple(const Tensor& x, int64_t places) {
  using Limits = std::numeric_limits<Integer>;
  if (places > std::numeric_limits<uint64_t>::digits10) return zeros_like(x);
  uint64_t step = 1;
  for (int64_t i = 0; i < places; ++i) step *= 10;
  const Tensor size = astype(abs(x), DType::UInt64);
  const Tensor below = floor_divide(size, step);
  const Tensor count = below + (size - below * step + (below & 1) > step / 2);
  const Tensor fits = count <= Limits::max() / step;
  const Tensor nearest = astype(count * step, x.dtype());
  const Tensor if_positive = where(fits, nearest, Limits::max());
  return Limits::is_signed ? where(x < 0, where(fits, -nearest, Limits::min()), if_positive) : if_positive;
}

}  // namespace

Tensor round(const Tensor& x, int64_t decimals) {
  // No float64 has a digit this far from the point, on either side.
  constexpr int64_t kMaxDecimals = 400;
  decimals = std::clamp(decimals, -kMaxDecimals, kMaxDecimals);
  const DType dtype = x.dtype();
  if (is_integer(dtype) && decimals >= 0) return x;
  if (decimals == 0) return rint(x);
  if (dtype == DType::Int64) return to_multiple<int64_t>(x, -decimals);
  if (dtype == DType::UInt64) return to_multiple<uint64_t>(x, -decimals);
  // float64 holds narrower integers exactly.
  const Tensor rounded =
      compute_dtype(dtype) == DType::Float32 ? rounded_as<float>(x, decimals) : rounded_as<double>(x, decimals);
  return dtype == DType::Bool ? rounded : astype(rounded, dtype);
}

}  // namespace tilefold
