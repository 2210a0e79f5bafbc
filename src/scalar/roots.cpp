#include "scalar/roots.h"

#include "scalar/float_fields.h"
#include "scalar/float_parts.h"
#include "scalar/polynomials.h"

namespace tilefold::maths {

/// A polynomial gives half the digits. One step of Newton's method on an exact residual gives the rest, so the roots of
/// cubes are exact.
Value cbrt(Value x) {
  const auto [mantissa, exponent] = frexp(abs(x));
  const Value third = apply(Op::Round, {exponent * (1.0 / 3)});
  const Value left = fma(third, x.like(-3), exponent);
  const Value root_of_left =
      select(left == 0, x.like(1), select(left < 0, x.like(0.7937005259841), x.like(1.2599210498949)));
  const Value guess = polynomial(mantissa, polynomials::kCbrt32, polynomials::kCbrt64) * root_of_left;
  const Value square = guess * guess;
  const Value excess = fma(fma(guess, guess, -square), guess, fma(square, guess, -(mantissa * two_to_the(left))));
  const Value root = (guess - excess / (square * 3)) * two_to_the(third);
  return select((x != 0) & (abs(x) < kInfinity), copy_sign(root, x), x);
}

/// It is a * (a * b)^(-1/2). Halving the exponent's bits guesses that power within 3.5%, and the binomial series of
/// (1 - error)^(-1/2) corrects the guess.
Value rough_root_of_ratio(Value a, Value b) {
  constexpr uint64_t kGuessBits = 0x5FE6'EB50'C7B5'37A9;  // About 1.5 times the bits of 1.0.
  constexpr std::array kSeries = {1.0, 1.0 / 2, 3.0 / 8, 5.0 / 16, 35.0 / 128, 63.0 / 256, 231.0 / 1024};
  const Value both = a * b;
  const Value guess = bitcast(a.builder->constant({DType::UInt64, kGuessBits}) - (bits_of(both) >> 1), a.dtype);
  const Value error = fma(-(both * guess), guess, a.like(1));
  return a * guess * polynomial(error, {}, kSeries);
}

Value hypot(Value a, Value b) {
  const bool is_wide = a.dtype == DType::Float64;
  const double limit = is_wide ? 0x1p400 : 0x1p40;
  const double step = is_wide ? 0x1p700 : 0x1p90;
  const Value is_swapped = abs(a) < abs(b);
  const Value larger = select(is_swapped, abs(b), abs(a));
  const auto scale = [&](double if_large) {
    return select(larger > limit, a.like(if_large), select(larger < 1 / limit, a.like(1 / if_large), a.like(1)));
  };
  const Value x = larger * scale(1 / step);
  const Value y = select(is_swapped, a, b) * scale(1 / step);
  const Value length = sqrt(fma(x, x, y * y)) * scale(step);
  return select((abs(a) == kInfinity) | (abs(b) == kInfinity), a.like(kInfinity), length);
}

}  // namespace tilefold::maths
