#include "scalar/normal_distribution.h"

#include "scalar/exponentials.h"
#include "scalar/float_parts.h"
#include "scalar/long_polynomial.h"
#include "scalar/polynomials.h"

namespace tilefold::maths {
namespace {

using namespace polynomials;

// NOLINTNEXTLINE(modernize-use-std-numbers): the first term belongs with the second.
constexpr LongConstant kRootOf2 = {{0x1.6a09e667f3bcdp+0, -0x1.bdd3413b26456p-54}};
/// Every tail has underflowed by here.
constexpr double kEndOfTails = 40;

/// exp(x^2) erfc(x), for a finite x >= 0. Times 1 + 2x, it stays between 1 and 1.3, so one polynomial serves all x.
Value scaled_erfc(const Pair& x) {
  const Value rest = long_polynomial(x.high / (x.high + 4) - 0.5, kScaledErfc32, kScaledErfc64);
  const Value one = rest.like(1);
  const Value divisor = fma(x.high, one.like(2), one);
  const Value lost = fma(x.high, one.like(2), one - divisor) + (x.low + x.low);
  const Value reciprocal = one / divisor;
  const Value guess = fma(rest, reciprocal, reciprocal);
  return fma(fma(-guess, lost, fma(-guess, divisor, one) + rest), reciprocal, guess);
}

/// -scale * x^2, exactly. The exponential would magnify its rounding error by x^2.
Pair gaussian_exponent(Value x, double scale) {
  const Value factor = x * -scale;
  const Value high = factor * x;
  return {high, fma(factor, x, -high)};
}

/// exp(x^2 / 2) ndtr(-|x|).
Value scaled_normal_tail(Value x) {
  return scaled_erfc(product(at_most(abs(x), 0x1p60) * 0.5, kRootOf2.pair(x))) * 0.5;
}

/// ndtr(-|x|).
Value normal_tail(Value x) {
  return exp_times(gaussian_exponent(at_most(abs(x), kEndOfTails), 0.5), scaled_normal_tail(x));
}

/// erfinv(y) as a leading term and a smaller one, for y >= 0. `gap` is 1 - y^2, which callers know more exactly than y.
Pair inverse_erf_terms(Value y, Value gap) {
  const Value w = -apply(Op::Log, {gap});
  const Value s = sqrt(w);
  const Value r = y.like(1) / s;
  const Value central = y * long_polynomial(w, kErfinv32, kErfinv64);
  const Value tail = long_polynomial(r - 5.0 / 16, kErfinvTail32, kErfinvTail64);
  const Value far_tail = long_polynomial(r - 3.0 / 32, kErfinvFarTail32, kErfinvFarTail64);
  return {select(w < 4, y, s), select(w < 4, central, select(w > 37.3, far_tail, tail))};
}

}  // namespace

Value erfc(Value x) {
  const Value size = at_most(abs(x), kEndOfTails);
  const Value tail = exp_times(gaussian_exponent(size, 1), scaled_erfc({size, x.like(0)}));
  return select(x < 0, x.like(2) - tail, tail);
}

Value ndtr(Value x) { return select(x > 0, x.like(1) - normal_tail(x), normal_tail(x)); }

Value log_ndtr(Value x) {
  const Value zero = x.like(0);
  const Pair upper = exact_sum(x.like(1), -normal_tail(x));
  const Value logarithm =
      log_of_pair({select(x > 0, upper.high, scaled_normal_tail(x)), select(x > 0, upper.low, zero)}, zero);
  return select(x > 0, -abs(logarithm), fma(x * -0.5, x, logarithm));
}

Value erfinv(Value y) {
  const Pair terms = inverse_erf_terms(abs(y), fma(-y, y, y.like(1)));
  const Value size = terms.high + terms.low;
  // SciPy gives 0 for -0.
  return select(y < 0, -size, size);
}

Value ndtri(Value p) {
  const Value tails = select(p < 0.5, p, p.like(1) - p) * 2;
  const Pair terms = inverse_erf_terms(p.like(1) - tails, fma(-tails, tails, tails + tails));
  const Pair root = kRootOf2.pair(p);
  const Value size = fma(terms.high, root.high, fma(terms.high, root.low, terms.low * root.high));
  return copy_sign(select(tails == 0, p.like(kInfinity), size), p - 0.5);
}

}  // namespace tilefold::maths
