#include "scalar/float_pairs.h"

namespace tilefold {
namespace {

/// The rounding error of an infinite value is meaningless. This replaces it by -0.0, the identity of addition.
Value if_usable(Value error) { return select((abs(error) > 0) & (abs(error) < kInfinity), error, error.like(-0.0)); }

Pair normalised(const Pair& x) {
  const Pair sum = exact_sum(x.high, if_usable(x.low));
  return {sum.high, if_usable(sum.low)};
}

Pair negated(const Pair& x) { return {-x.high, -x.low}; }

Pair sum_of(const Pair& a, const Pair& b) {
  const Value high = a.high + b.high;
  return normalised({high, sum_error(a.high, b.high, high) + (a.low + b.low)});
}

Pair quotient_of(const Pair& a, const Pair& b) {
  const Value high = a.high / b.high;
  return normalised({high, fma(-high, b.low, fma(-high, b.high, a.high) + a.low) / b.high});
}

}  // namespace

Value sum_error(Value a, Value b, Value sum) {
  const Value b_part = sum - a;
  return (a - (sum - b_part)) + (b - b_part);
}

Pair nearest_and_rest(const Pair& x) {
  const Value sum = x.high + x.low;
  return {sum, sum_error(x.high, x.low, sum)};
}

Pair split_integer(Value x) {
  // Vectors convert 32-bit integers quickly, and 64-bit ones only with AVX-512.
  const DType upper = x.dtype == DType::Int64 ? DType::Int32 : DType::UInt32;
  return {cast(cast(x >> 32, upper), DType::Float64) * 0x1p32, cast(cast(x, DType::UInt32), DType::Float64)};
}

Value leading_digits(Value x) { return bitcast(bitcast(x, DType::Int64) & -0x1p26, x.dtype); }

Value mean_of(const Pair& sum, Value count) {
  const Value share = count.like(1) / count;
  const Value rough = sum.high * share;
  const Value mean = fma(fma(-rough, count, sum.high) + sum.low, share, rough);
  // If the sum is infinite, its rounding error is NaN.
  return select(is_nan(mean), rough, mean);
}

std::optional<Pair> apply_to_pairs(Op op, std::span<const Pair> x) {
  switch (op) {
    case Op::Neg: return negated(x[0]);
    case Op::Add: return sum_of(x[0], x[1]);
    case Op::Sub: return sum_of(x[0], negated(x[1]));
    case Op::Mul: return normalised(product(x[0], x[1]));
    case Op::Div: return quotient_of(x[0], x[1]);
    case Op::Fma: return sum_of(product(x[0], x[1]), x[2]);
    default: return std::nullopt;
  }
}

}  // namespace tilefold
