#include "scalar/exponentials.h"

#include <numbers>

#include "scalar/float_parts.h"
#include "scalar/polynomials.h"

namespace tilefold::maths {
namespace {

using namespace polynomials;

// NOLINTBEGIN(modernize-use-std-numbers): each first term belongs with its second.
constexpr LongConstant kLn2 = {{0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56}};
constexpr LongConstant kLog2OfE = {{0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56}};
constexpr LongConstant kLog10OfE = {{0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57}};
// NOLINTEND(modernize-use-std-numbers)
constexpr LongConstant kLog10Of2 = {{0x1.34413509f79ffp-2, -0x1.9dc1da994fd21p-59}};
constexpr LongConstant kTwoThirds = {{0x1.5555555555555p-1, 0x1.5555555555555p-55}};

/// The argument reduction of an exponential: finds the integer n nearest to x * factor, and multiplies results by 2^n.
class Octaves {
 public:
  /// Clamps x so that n fits the exponent fields. At the low end the scale is exactly 0, which avoids the processor's
  /// slow path for underflow on very negative inputs, such as masked attention scores.
  static Value clamped(Value x, double per_octave) {
    const int bias = exponent_bias(x.dtype);
    return at_most(at_least(x, -2 * bias * per_octave), (bias + 2) * per_octave);
  }

  Octaves(Value x, double factor) : Octaves(x, factor, 2 * exponent_bias(x.dtype)) {}

  /// Holds n + `offset`, which must be even so that ties round alike.
  Octaves(Value x, double factor, int offset) {
    const Value shift = x.like(rounding_shift(x.dtype) + offset);
    shifted_ = factor == 1 ? x + shift : fma(x, x.like(factor), shift);
    count_ = shifted_ - shift;
  }

  Value count() const { return count_; }

  /// y * 2^n. It multiplies in two steps, so that the result may be subnormal.
  Value scale(Value y) const {
    const Value exponents = bits_of(shifted_);
    const Value first = (exponents >> 1) << fraction_bits(y.dtype);
    return y * bitcast(first, y.dtype) * bitcast((exponents << fraction_bits(y.dtype)) - first, y.dtype);
  }

  /// 2^(n + offset - bias), or 0 where n is -offset.
  Value offset_power() const { return bitcast(bits_of(shifted_) << fraction_bits(count_.dtype), count_.dtype); }

  /// 2^(n - 1), which must be normal.
  Value half_power() const {
    const Value exponent = bits_of(shifted_) - (exponent_bias(count_.dtype) + 1);
    return bitcast(exponent << fraction_bits(count_.dtype), count_.dtype);
  }

  /// x - n ln 2.
  Pair rest_of(Value x) const { return {fma(count_, -kLn2.part(x, 0), x), count_ * -kLn2.part(x, 1)}; }
  Value rounded_rest_of(Value x) const { return fma(count_, -kLn2.part(x, 1), rest_of(x).high); }

 private:
  Value shifted_;
  Value count_;
};

/// For x from -40 up to overflow, and not subnormal.
Value unguarded_expm1(Value x) {
  const Octaves octaves(x, std::numbers::log2e);
  const Pair rest = octaves.rest_of(x);
  const Value r = rest.high + rest.low;
  const Value tail = fma(r * r, polynomial(r, kExpm132, kExpm164), rest.low);
  const Value half = octaves.half_power();
  const Value result = fma(half, tail, fma(half, rest.high, half - 0.5));
  return result + result;
}

/// exp(x.high + x.low). The error before the last rounding is small enough that exact powers stay exact.
Value careful_exp(const Pair& x) {
  const Value high = Octaves::clamped(x.high, std::numbers::ln2);
  const Octaves octaves(high, std::numbers::log2e);
  const Pair rest = octaves.rest_of(high);
  const Pair r = exact_sum(rest.high, rest.low + select(high == x.high, x.low, high.like(0)));
  const Pair lead = exact_sum(high.like(1), r.high);
  const Value tail = fma(r.high * r.high, polynomial(r.high, kExpm132, kExpm164), fma(r.low, lead.high, lead.low));
  return octaves.scale(lead.high + tail);
}

/// A positive x as 2^octaves * (1 + f), where 1 + f lies between the square roots of 1/2 and 2.
struct Mantissa {
  explicit Mantissa(Value x) {
    const DType dtype = x.dtype;
    const int fraction = fraction_bits(dtype);
    const Value is_subnormal = x < std::ldexp(1, 1 - exponent_bias(dtype));
    const Value normal = bits_of(select(is_subnormal, x * std::ldexp(1, fraction), x));
    const Value lower_bound = bits_of(x.like(std::numbers::sqrt2 / 2));
    const Value moved = normal + (bits_of(x.like(1)) - lower_bound);
    f = bitcast((moved & (std::ldexp(1, fraction) - 1)) + lower_bound, dtype) - 1;

    const Value shift = x.like(rounding_shift(dtype));
    const Value origin = shift + exponent_bias(dtype);
    octaves = bitcast((moved >> fraction) | bits_of(shift), dtype) - select(is_subnormal, origin + fraction, origin);
  }

  /// ln(1 + f) - f, from ln(1 + f) = 2 atanh(f / (2 + f)).
  Value tail() const {
    const Value s = f / (f + 2);
    const Value z = s * s;
    const Value half_square = f * 0.5 * f;
    return fma(s, fma(z, polynomial(z, kLog32, kLog64), half_square), -half_square);
  }

  Value natural_log(Value with_tail) const {
    return fma(octaves, kLn2.part(f, 0), f + fma(octaves, kLn2.part(f, 1), with_tail));
  }

  Value octaves;
  Value f;
};

/// `logarithm` if x is positive and finite, and otherwise the special value that a logarithm has there.
Value guarded(Value x, Value logarithm) {
  const Value otherwise = select(x == 0, x.like(-kInfinity), select(x < 0, x.like(kNaN), x));
  return select((x > 0) & (x < kInfinity), logarithm, otherwise);
}

/// The leading terms are summed exactly, so that powers of the base give whole numbers.
Value log_to_base(Value x, const LongConstant& per_octave, const LongConstant& per_nat) {
  const Mantissa mantissa(x);
  const Pair whole = product(mantissa.octaves, per_octave.pair(x));
  const Pair part = product({mantissa.f, mantissa.tail()}, per_nat.pair(x));
  const Pair lead = exact_sum(whole.high, part.high);
  return guarded(x, lead.high + ((lead.low + whole.low) + part.low));
}

Value careful_power(Value x, Value y) {
  const Pair logarithm = careful_log(x);
  return careful_exp(product(y, {guarded(x, logarithm.high), logarithm.low}));
}

Value widened_power(Value x, Value y) {
  const Value logarithm = log(cast(x, DType::Float64));
  return cast(exp(cast(y, DType::Float64) * logarithm), DType::Float32);
}

/// x^y for an x of any sign, from `of_size`, which computes it for a non-negative x.
Value signed_power(Value x, Value y, Value (*of_size)(Value, Value)) {
  const auto is_whole = [](Value v) { return apply(Op::Trunc, {v}) == v; };
  const Value is_one = (y == 0) | (x == 1) | ((x == -1) & is_whole(y));
  const Value size = select(is_one, x.like(1), of_size(abs(x), y));
  const Value is_odd = is_whole(y) & ~is_whole(y * 0.5);
  const Value is_complex = (x < 0) & (x > -kInfinity) & ~is_whole(y);
  return select(is_complex, x.like(kNaN), select(is_odd, copy_sign(size, x), size));
}

}  // namespace

Value exp(Value x) {
  x = Octaves::clamped(x, std::numbers::ln2);
  const Octaves octaves(x, std::numbers::log2e);
  const Value r = octaves.rounded_rest_of(x);
  return octaves.scale(fma(fma(polynomial(r, kExp32, kExp64), r, x.like(1)), r, x.like(1)));
}

/// The result is at most 1, so the first of the two scaling steps can be a constant, folded into the coefficients.
Value exp_nonpositive(Value x) {
  constexpr int kLift = 63;
  const int offset = exponent_bias(x.dtype) + kLift;
  x = at_least(x, -offset * std::numbers::ln2);
  const Octaves octaves(x, std::numbers::log2e, offset);
  const Value r = octaves.rounded_rest_of(x);
  const double unit = std::ldexp(1, -kLift);
  return fma(fma(polynomial(r, kExp32, kExp64, unit), r, x.like(unit)), r, x.like(unit)) * octaves.offset_power();
}

Value exp2(Value x) {
  x = Octaves::clamped(x, 1);
  const Octaves octaves(x, 1);
  const Value r = x - octaves.count();
  return octaves.scale(fma(polynomial(r, kExp232, kExp264), r, x.like(1)));
}

Value expm1(Value x) {
  const double overflows = (exponent_bias(x.dtype) + 1.25) * std::numbers::ln2;
  return select(abs(x) < 0x1p-60, x, unguarded_expm1(at_most(at_least(x, -40), overflows)));
}

Value log(Value x) {
  const Mantissa mantissa(x);
  return guarded(x, mantissa.natural_log(mantissa.tail()));
}

Value log2(Value x) { return log_to_base(x, {{1}}, kLog2OfE); }
Value log10(Value x) { return log_to_base(x, kLog10Of2, kLog10OfE); }

Value log1p(Value x) {
  const Value sum = x + 1;
  const Value lost = select(sum < 2, x - (sum - 1), x.like(1) - (sum - x));
  const Mantissa mantissa(sum);
  return select(x == 0, x, guarded(sum, mantissa.natural_log(mantissa.tail() + lost / sum)));
}

Value pow(Value x, Value y) { return signed_power(x, y, x.dtype == DType::Float32 ? widened_power : careful_power); }
Value pow_in_own_dtype(Value x, Value y) { return signed_power(x, y, careful_power); }

Value tanh(Value x) {
  const Value size = abs(x);
  const Value grown = unguarded_expm1(at_most(size + size, 40));
  return copy_sign(grown / (grown + 2), x);
}

namespace {

Value erf_with(Value x, Value (*exponential)(Value)) {
  const Value near = fma(x, polynomial(x * x, kErf32, kErf64), x);
  const Value beyond = at_most(at_least(abs(x) - 1, 0), x.dtype == DType::Float64 ? 5 : 3);
  const Value far = x.like(1) - exponential(polynomial(beyond, kLogErfc32, kLogErfc64));
  return select(abs(x) < 1, near, copy_sign(far, x));
}

}  // namespace

Value erf(Value x) { return erf_with(x, exp_nonpositive); }

Value erf_by_exp_instruction(Value x) {
  return erf_with(x, [](Value y) { return apply(Op::Exp, {y}); });
}

Value sigmoid(Value x) {
  const Value small = exp_nonpositive(-abs(x));
  return select(x < 0, small, x.like(1)) / (small + 1);
}

Value tanh_by_exp_instruction(Value x) {
  const Value size = abs(x);
  const Value square = x * x;
  const Value near = fma(polynomial(square, kTanh32, kTanh64) * square, size, size);
  const Value far = x.like(1) - x.like(2) / (apply(Op::Exp, {size + size}) + 1);
  const Value sign = bitcast(x, DType::UInt32) & 0x80000000U;
  return bitcast(bitcast(select(size < 0.625, near, far), DType::UInt32) | sign, x.dtype);
}

Value sigmoid_by_exp_instruction(Value x) {
  const Value small = apply(Op::Exp, {-abs(x)});
  // The product keeps a subnormal result, which the division would flush.
  return select(x < 0, small, x.like(1)) * (x.like(1) / (small + 1));
}

Value exp_times(const Pair& x, Value factor) {
  // The upper limit is a little above that of `Octaves::clamped`, so that half of its exponential still overflows.
  const double bias = exponent_bias(factor.dtype);
  const Value high = at_most(at_least(x.high, -2 * bias * std::numbers::ln2), (bias + 2.25) * std::numbers::ln2);
  const Octaves octaves(high, std::numbers::log2e);
  const Pair rest = octaves.rest_of(high);
  const Value low = rest.low + x.low;
  const Value r = rest.high + low;
  const Value grown = rest.high + fma(r * r, polynomial(r, kExpm132, kExpm164), low);
  return octaves.scale(fma(factor, grown, factor));
}

Value log_of_pair(const Pair& x, Value octaves) {
  Mantissa mantissa(x.high);
  mantissa.octaves = mantissa.octaves + octaves;
  const Value lost = x.low / x.high;
  // The second term of ln(1 + lost) counts where the whole logarithm is of the size of a rounding error.
  return guarded(x.high, mantissa.natural_log(mantissa.tail() + fma(lost * -0.5, lost, lost)));
}

Pair careful_log(Value x) {
  const Mantissa mantissa(x);
  const Value f = mantissa.f;
  const Pair divisor = exact_sum(f.like(2), f);
  const Value reciprocal = f.like(1) / divisor.high;
  const Value ratio = f * reciprocal;
  const Pair s = {ratio, fma(-ratio, divisor.low, fma(-ratio, divisor.high, f)) * reciprocal};
  const Pair z = product(s, s);
  Pair series =
      exact_sum(kTwoThirds.part(x, 0), z.high * polynomial(z.high, std::span(kLogRest64).first(4), kLogRest64));
  series.low = series.low + kTwoThirds.part(x, 1);
  const Pair cubic = product(product(z, s), series);

  const Pair whole = product(mantissa.octaves, kLn2.pair(x));
  const Pair part = exact_sum(s.high + s.high, cubic.high);
  const Pair lead = exact_sum(whole.high, part.high);
  return exact_sum(lead.high, (fma(s.low, x.like(2), cubic.low) + part.low) + (lead.low + whole.low));
}

}  // namespace tilefold::maths
