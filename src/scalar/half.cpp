#include "scalar/half.h"

#include "scalar/builder.h"

namespace tilefold {
namespace {

Value widened_bits(Value x) { return cast(bitcast(x, integer_dtype(false, bytes_of(x.dtype))), DType::UInt32); }
Value as_float(Value bits) { return bitcast(bits, DType::Float32); }

/// Drops the low `count` bits, rounding to nearest even.
Value round_off(Value bits, int count) {
  return (bits + bits.like((1 << (count - 1)) - 1) + ((bits >> count) & bits.like(1))) >> count;
}

Value widen_float16(Value x) {
  const Value bits = widened_bits(x);
  const Value magnitude = bits & bits.like(0x7FFF);
  const Value rebias = select(magnitude < bits.like(0x7C00), bits.like(127 - 15), bits.like(255 - 31));
  const Value normal = (magnitude << 13) + (rebias << 23);
  const Value units = cast(bitcast(magnitude, DType::Int32), DType::Float32);
  const Value subnormal = widened_bits(units * units.like(0x1p-24));
  return as_float(select(magnitude < bits.like(0x0400), subnormal, normal) | ((bits >> 15) << 31));
}

Value float16_bits(Value x) {
  const Value size = abs(x);
  const Value bits = widened_bits(size);
  const Value normal = round_off(bits - bits.like((127 - 15) << 23), 13);
  // The ULP of 0.5 is float16's smallest subnormal, so the addition does the rounding.
  const Value subnormal = widened_bits(size + x.like(0.5)) - widened_bits(x.like(0.5));
  const Value beyond = select(is_nan(x), bits.like(0x7E00), bits.like(0x7C00));
  const Value magnitude = select(size < x.like(0x1p-14), subnormal, select(size < x.like(0x1p16), normal, beyond));
  return magnitude | ((widened_bits(x) >> 31) << 15);
}

Value bfloat16_bits(Value x) {
  const Value bits = widened_bits(x);
  return select(is_nan(x), bits.like(0x7FC0), round_off(bits, 16));
}

}  // namespace

Function expand_half_cast(DType from, DType to) {
  return build_function({&from, 1}, [&](const Values& params) -> Values {
    const Value x = params[0];
    if (from == DType::Float16) return {widen_float16(x)};
    if (from == DType::BFloat16) return {as_float(widened_bits(x) << 16)};
    return {bitcast(cast(to == DType::Float16 ? float16_bits(x) : bfloat16_bits(x), DType::UInt16), to)};
  });
}

}  // namespace tilefold
