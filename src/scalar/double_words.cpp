#include "scalar/double_words.h"

namespace tilefold {
namespace {

Value one_if(Value condition, Value like) { return select(condition, like.like(1), like.like(0)); }

Value high_product(Value a, Value b) {
  const auto low = [](Value word) { return word & 0xFFFF; };
  const Value first = (a >> 16) * low(b) + ((low(a) * low(b)) >> 16);
  const Value second = low(a) * (b >> 16) + low(first);
  return (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16);
}

DoubleWord constant_words(Value like, double low, double high) { return {like.like(low), like.like(high)}; }

}  // namespace

DoubleWord operator+(const DoubleWord& a, const DoubleWord& b) {
  const Value low = a.low + b.low;
  return {low, (a.high + b.high) + one_if(low < a.low, low)};
}

DoubleWord operator-(const DoubleWord& a, const DoubleWord& b) {
  return {a.low - b.low, (a.high - b.high) - one_if(a.low < b.low, a.low)};
}

DoubleWord operator-(const DoubleWord& x) { return constant_words(x.low, 0, 0) - x; }

DoubleWord operator*(const DoubleWord& a, const DoubleWord& b) {
  return {a.low * b.low, high_product(a.low, b.low) + a.low * b.high + a.high * b.low};
}

DoubleWord select(Value condition, const DoubleWord& a, const DoubleWord& b) {
  return {select(condition, a.low, b.low), select(condition, a.high, b.high)};
}

Value are_equal(const DoubleWord& a, const DoubleWord& b) { return (a.low == b.low) & (a.high == b.high); }

Value is_less(const DoubleWord& a, const DoubleWord& b, bool is_signed) {
  const DType top = is_signed ? DType::Int32 : DType::UInt32;
  return select(a.high == b.high, a.low < b.low, bitcast(a.high, top) < bitcast(b.high, top));
}

Value unsigned_to_float(Value x) {
  const auto real = [](Value digit) { return cast(bitcast(digit, DType::Int32), DType::Float32); };
  return real(x >> 16) * 0x1p16 + real(x & 0xFFFF);
}

Value to_float(const DoubleWord& x, bool is_signed) {
  if (!is_signed) return unsigned_to_float(x.high) * 0x1p32 + unsigned_to_float(x.low);
  const Value is_below = bitcast(x.high, DType::Int32) < 0;
  const Value size = to_float(select(is_below, -x, x), false);
  return select(is_below, -size, size);
}

DoubleWord from_float(Value x, bool is_signed) {
  const double limit = is_signed ? 0x1p63 : 0x1p64;
  Value rest = select(abs(x) < limit, abs(x), x.like(0));
  // Splits off one 16-bit digit at a time. Both the digit and the remainder are exact in float32.
  const auto digit = [&](double unit) {
    const Value whole = apply(Op::Trunc, {rest * (1 / unit)});
    rest = rest - whole * unit;
    return bitcast(cast(whole, DType::Int32), DType::UInt32);
  };
  const auto word = [&](double unit) {
    const Value upper = digit(unit * 0x1p16);
    return (upper << 16) | digit(unit);
  };
  const Value high = word(0x1p32);
  const DoubleWord size{word(1), high};
  const DoubleWord highest = constant_words(high, 0x1p32 - 1, limit / 0x1p32 - 1);
  const DoubleWord lowest = constant_words(high, 0, is_signed ? 0x1p31 : 0);
  const DoubleWord below = is_signed ? select(x <= x.like(-limit), lowest, -size) : lowest;
  return select(x < 0, below, select(x >= x.like(limit), highest, size));
}

}  // namespace tilefold
