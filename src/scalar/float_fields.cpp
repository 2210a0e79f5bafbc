#include "scalar/float_fields.h"

#include "scalar/float_parts.h"
#include "scalar/promotion.h"

namespace tilefold::maths {
namespace {

Value computable(Value x) { return cast(x, compute_dtype(x.dtype)); }

}  // namespace

Factored frexp(Value x) {
  const int fraction = fraction_bits(x.dtype);
  const int bias = exponent_bias(x.dtype);
  const Value is_subnormal = abs(x) < std::ldexp(1, 1 - bias);
  const Value bits = bits_of(select(is_subnormal, x * std::ldexp(1, fraction), x));
  const Value field = bits & bits_of(x.like(kInfinity));
  const Value mantissa = bitcast((bits ^ field) | bits_of(x.like(0.5)), x.dtype);
  const Value shift = x.like(rounding_shift(x.dtype));
  const Value origin = shift + (bias - 1);
  const Value exponent =
      bitcast((field >> fraction) | bits_of(shift), x.dtype) - select(is_subnormal, origin + fraction, origin);
  const Value is_ordinary = (x != 0) & (abs(x) < kInfinity);
  return {select(is_ordinary, mantissa, x), select(is_ordinary, exponent, x.like(0))};
}

Value two_to_the(Value exponent) {
  const DType dtype = exponent.dtype;
  return bitcast(bits_of(exponent + (rounding_shift(dtype) + exponent_bias(dtype))) << fraction_bits(dtype), dtype);
}

/// The first product is exact, so a subnormal result is rounded once.
Value ldexp(Value x, Value exponent) {
  const int bias = exponent_bias(x.dtype);
  const Factored parts = frexp(x);
  const Value total = at_most(at_least(parts.exponent + exponent, -bias - fraction_bits(x.dtype) - 2), bias + 2);
  const Value half = apply(Op::Trunc, {total * 0.5});
  return parts.mantissa * two_to_the(half) * two_to_the(total - half);
}

Value fraction_of(Value x) { return copy_sign(select(abs(x) == kInfinity, x.like(0), x - apply(Op::Trunc, {x})), x); }

Value nextafter(Value from, Value towards) {
  const Value a = computable(from);
  const Value b = computable(towards);
  const Value bits = bits_of(from);
  const Value stepped = select((a < b) ^ (a < 0), bits + 1, bits - 1);
  const Value smallest = computable(bitcast(bits.like(1), from.dtype));
  const Value next = select(a == 0, copy_sign(smallest, b), computable(bitcast(stepped, from.dtype)));
  return select(is_nan(a) | is_nan(b), a + b, select(a == b, b, next));
}

/// NumPy steps away from zero, except that it steps upwards in float16.
Value spacing(Value x) {
  const Value wide = computable(x);
  const Value bits = bits_of(x);
  const Value stepped = x.dtype == DType::Float16 ? select(wide < 0, bits - 1, bits + 1) : bits + 1;
  const Value next = computable(bitcast(select(wide == 0, bits.like(1), stepped), x.dtype));
  return select(abs(wide) < kInfinity, next - wide, wide.like(kNaN));
}

}  // namespace tilefold::maths
