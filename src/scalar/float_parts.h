#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "scalar/builder.h"

namespace tilefold {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

constexpr int fraction_bits(DType dtype) { return dtype == DType::Float64 ? 52 : 23; }
constexpr int exponent_bias(DType dtype) { return dtype == DType::Float64 ? 1023 : 127; }

/// Adding this to a small number leaves the nearest integer in the low bits of the sum.
constexpr double rounding_shift(DType dtype) { return dtype == DType::Float64 ? 0x1.8p52 : 0x1.8p23; }

inline Value bits_of(Value x) { return bitcast(x, integer_dtype(false, bytes_of(x.dtype))); }
inline Value sign_bit(Value x) { return bits_of(x) & bits_of(x.like(-0.0)); }
inline Value is_negative(Value x) { return bitcast(x, integer_dtype(true, bytes_of(x.dtype))) < 0; }
inline Value copy_sign(Value size, Value sign) { return bitcast(bits_of(abs(size)) | sign_bit(sign), size.dtype); }

/// Horner's rule, with the `narrow` coefficients for float32 and the `wide` ones for float64. The constant comes first.
inline Value polynomial(Value x, std::span<const double> narrow, std::span<const double> wide, double scale = 1) {
  const std::span<const double> coefficients = x.dtype == DType::Float64 ? wide : narrow;
  Value sum = x.like(scale * coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, x.like(scale * coefficients[i]));
  return sum;
}

/// A number held as the unevaluated sum of two floats, which doubles its precision.
struct Pair {
  Value high;
  Value low;
};

/// Dekker's fast two-sum. `large` must be a multiple of the ULP of `small`, which holds if its magnitude is the larger.
inline Pair exact_sum(Value large, Value small) {
  const Value sum = large + small;
  return {sum, (large - sum) + small};
}

inline Pair product(const Pair& a, const Pair& b) {
  const Value high = a.high * b.high;
  return {high, fma(a.low, b.high, fma(a.high, b.low, fma(a.high, b.high, -high)))};
}

inline Pair product(Value a, const Pair& b) {
  const Value high = a * b.high;
  return {high, fma(a, b.low, fma(a, b.high, -high))};
}

/// A constant such as pi to more than float64's precision, as a sum of terms of decreasing magnitude.
struct LongConstant {
  /// Term `index` of the constant, when it is split into terms of the dtype of `like`.
  Value part(Value like, int index) const {
    if (like.dtype == DType::Float64) return like.like(terms[index]);
    double rest = terms[0];
    for (int i = 0; i < index; ++i) rest -= static_cast<float>(rest);
    return like.like(rest + terms[1]);
  }
  Pair pair(Value like) const { return {part(like, 0), part(like, 1)}; }

  std::array<double, 3> terms;
};

}  // namespace tilefold
