#include "scalar/hyperbolic.h"

#include "scalar/exponentials.h"
#include "scalar/float_pairs.h"
#include "scalar/float_parts.h"
#include "scalar/pair_quotient.h"
#include "scalar/polynomials.h"

namespace tilefold::maths {
namespace {

/// e^|x| / 2, which is finite for a little longer than e^|x|.
Value half_exp_of_size(Value x) { return exp_times({abs(x), x.like(0)}, x.like(0.5)); }

/// Below this size, x^3 vanishes beside x. Above its reciprocal, 1 vanishes beside x^2.
double negligible_size(Value x) { return x.dtype == DType::Float64 ? 0x1p-27 : 0x1p-12; }

/// log(x + sqrt(x^2 + offset)), for x >= 0. The argument is a pair, since the logarithm magnifies errors near 1.
Value log_of_sum_with_root(Value x, double offset) {
  const Value square = x * x;
  const Value sum = square + offset;
  const Pair radicand = exact_sum(sum, sum_error(square, x.like(offset), sum) + fma(x, x, -square));
  const Value root = sqrt(radicand.high);
  const Value root_rest = (fma(-root, root, radicand.high) + radicand.low) / at_least(root + root, negligible_size(x));
  const Pair total = offset > 0 ? exact_sum(root, x) : exact_sum(x, root);
  const Value is_large = x > 1 / negligible_size(x);
  return log_of_pair({select(is_large, x, total.high), select(is_large, x.like(0), total.low + root_rest)},
                     select(is_large, x.like(1), x.like(0)));
}

}  // namespace

Value sinh(Value x) {
  const Value z = x * x;
  const Value near = fma(abs(x) * z, polynomial(z, polynomials::kSinh32, polynomials::kSinh64), abs(x));
  const Value half = half_exp_of_size(x);
  return copy_sign(select(z < 1, near, half - x.like(0.25) / half), x);
}

Value cosh(Value x) {
  const Value half = half_exp_of_size(x);
  return half + x.like(0.25) / half;
}

Value arcsinh(Value x) { return select(abs(x) < negligible_size(x), x, copy_sign(log_of_sum_with_root(abs(x), 1), x)); }

Value arccosh(Value x) { return select(x < 1, x.like(kNaN), log_of_sum_with_root(x, -1)); }

Value arctanh(Value x) {
  const Pair odds = quotient(exact_sum(x.like(1), abs(x)), exact_sum(x.like(1), -abs(x)));
  return select(abs(x) < negligible_size(x), x, copy_sign(log_of_pair(odds, x.like(0)) * 0.5, x));
}

}  // namespace tilefold::maths
