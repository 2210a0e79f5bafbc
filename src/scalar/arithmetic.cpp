#include "scalar/arithmetic.h"

#include <algorithm>
#include <numbers>

#include "scalar/float_parts.h"
#include "scalar/promotion.h"

namespace tilefold::numpy {
namespace {

/// Whether a truncated division that leaves `rest` was rounded up.
Value overshot(Value rest, Value divisor) { return (rest != 0) & ((rest < 0) ^ (divisor < 0)); }

/// Exponentiation by squaring. With a constant exponent, constant folding leaves only the multiplications needed.
///
/// Only a third of the exponent's bits need a step. After k squarings, an even x has wrapped to 0, and an odd one is
/// 1 + t, where 2^(k + 2) divides t. So t^3 wraps to 0, and (1 + t)^n is the first three terms of the binomial series.
Value integer_power(Value x, Value y) {
  const int steps = std::max(3, static_cast<int>(8 * bytes_of(x.dtype) + 2) / 3 - 2);
  Value result = select((y & 1) != 0, x, x.like(1));
  for (int bit = 1; bit < steps; ++bit) {
    x = x * x;
    result = select(((y >> bit) & 1) != 0, result * x, result);
  }
  const Value n = y >> steps;
  const Value t = x * x - 1;
  const Value series = (((n * (n - 1)) >> 1) * t + n) * t + 1;
  return select(n == 0, result, select((x & 1) == 0, x.like(0), result * series));
}

}  // namespace

Value absolute(Value x) {
  if (is_float(x.dtype)) return abs(x);
  return is_signed(x.dtype) ? select(x < 0, -x, x) : x;
}

Value gcd(Value a, Value b) { return bitcast(apply(Op::Gcd, {bits_of(absolute(a)), bits_of(absolute(b))}), a.dtype); }

Value lcm(Value a, Value b) { return bitcast(bits_of(absolute(a)) / bits_of(gcd(a, b)), a.dtype) * absolute(b); }

Value sign(Value x) { return select(x > 0, x.like(1), select(x < 0, x.like(-1), select(x == 0, x.like(0), x))); }

Value fmod(Value a, Value b) { return apply(is_float(a.dtype) ? Op::Fmod : Op::Rem, {a, b}); }

Value remainder(Value a, Value b) {
  const Value rest = fmod(a, b);
  const Value moved = select(overshot(rest, b), rest + b, rest);
  return is_float(a.dtype) ? select(rest == 0, copy_sign(rest, b), moved) : moved;
}

Value floor_divide(Value a, Value b) {
  const Value rest = fmod(a, b);
  const Value correction = cast(overshot(rest, b), a.dtype);
  if (!is_float(a.dtype)) return a / b - correction;
  const Value quotient = (a - rest) / b - correction;
  const Value floor = apply(Op::Floor, {quotient});
  const Value nearest = select(quotient - floor > 0.5, floor + 1, floor);
  return select(b == 0, a / b, select(quotient == 0, copy_sign(quotient, a / b), nearest));
}

Value power(Value x, Value y) {
  if (!is_float(x.dtype)) return integer_power(x, y);
  const double exponent = y.constant().value_or(Number::from_double(y.dtype, kNaN)).as_double();
  const Value one = x.like(1);
  if (exponent == 1) return x;
  if (is_multiplied_out(exponent)) return exponent == 2 ? x * x : (x * x) * (exponent == 3 ? x : x * x);
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return select(x == -kInfinity, x.like(0), one / abs(sqrt(x)));
  if (exponent == -1) return one / x;
  if (exponent == -2) return one / x / x;
  return apply(Op::Pow, {x, y});
}

Value logaddexp(Value a, Value b) {
  const Value sum = apply(Op::Max, {a, b}) + apply(Op::Log1p, {apply(Op::ExpNonpositive, {-abs(a - b)})});
  return select(a == b, a + std::numbers::ln2, sum);
}

Value logaddexp2(Value a, Value b) {
  const Value rest = apply(Op::Log1p, {apply(Op::Exp2, {-abs(a - b)})});
  return select(a == b, a + 1, fma(rest, a.like(std::numbers::log2e), apply(Op::Max, {a, b})));
}

Value heaviside(Value x, Value at_zero) {
  return select(x > 0, x.like(1), select(x < 0, x.like(0), select(x == 0, at_zero, x)));
}

/// Counts in fields of 2, 4 and 8 bits, and then adds up the bytes.
Value bitwise_count(Value x) {
  Value count = bits_of(absolute(x));
  const auto width = static_cast<int>(8 * bytes_of(x.dtype));
  const auto in_each_byte = [&](uint64_t byte) {
    return x.builder->constant({count.dtype, byte * 0x0101010101010101 >> (64 - width)});
  };
  count = count - ((count >> 1) & in_each_byte(0x55));
  count = (count & in_each_byte(0x33)) + ((count >> 2) & in_each_byte(0x33));
  count = (count + (count >> 4)) & in_each_byte(0x0F);
  for (int bits = 8; bits < width; bits *= 2) count = count + (count >> bits);
  return cast(count, DType::UInt8);
}

Value shift(Op op, Value x, Value count) {
  const auto width = static_cast<int>(8 * bytes_of(x.dtype));
  const Value emptied = op == Op::ShiftRight && is_signed(x.dtype) ? x >> (width - 1) : x.like(0);
  return select(bits_of(count) < width, apply(op, {x, count & (width - 1)}), emptied);
}

Value compare(Op op, Value a, Value b) {
  const DType common = a.dtype == DType::Bool && b.dtype == DType::Bool ? DType::UInt8 : promote(a.dtype, b.dtype);
  if (!is_float(common) || is_float(a.dtype)) return apply(op, {cast(a, common), cast(b, common)});
  // No dtype holds both a uint64 and a signed integer.
  const Value zero = cast(a.like(0), DType::Int8);
  return select((a < 0) | (b < 0), apply(op, {zero - cast(a < 0, zero.dtype), zero - cast(b < 0, zero.dtype)}),
                apply(op, {cast(a, DType::UInt64), cast(b, DType::UInt64)}));
}

Value combine(Op op, Value a, Value b) { return apply(op_for(op, a.dtype), {a, b}); }

}  // namespace tilefold::numpy
