#include "scalar/entropy.h"

#include "scalar/exponentials.h"
#include "scalar/float_fields.h"
#include "scalar/float_parts.h"
#include "scalar/pair_quotient.h"

namespace tilefold::maths {
namespace {

/// x * logarithm(y), where an x of 0 beats anything but a y of NaN.
Value weighted_logarithm(Op logarithm, Value x, Value y) {
  return select((x == 0) & ~is_nan(y), x.like(0), x * apply(logarithm, {y}));
}

}  // namespace

/// The odds are a pair, since their logarithm is near 0 where p is near 1/2.
Value logit(Value p) { return log_of_pair(quotient({p, p.like(0)}, exact_sum(p.like(1), -p)), p.like(0)); }

Value log_expit(Value x) {
  const Value rest = apply(Op::Log1p, {apply(Op::ExpNonpositive, {-abs(x)})});
  return select(x < 0, x - rest, -rest);
}

Value xlogy(Value x, Value y) { return weighted_logarithm(Op::Log, x, y); }
Value xlog1py(Value x, Value y) { return weighted_logarithm(Op::Log1p, x, y); }

Value entr(Value x) { return select(x < 0, x.like(-kInfinity), select(x == 0, x.like(0), -x * apply(Op::Log, {x}))); }

/// Only the mantissas are divided, so the ratio neither overflows nor underflows.
Value rel_entr(Value x, Value y) {
  const Value zero = x.like(0);
  const Factored above = frexp(x);
  const Factored below = frexp(y);
  const Value logarithm =
      log_of_pair(quotient({above.mantissa, zero}, {below.mantissa, zero}), above.exponent - below.exponent);
  const Value outside = select((x == 0) & (y >= zero), zero, x.like(kInfinity));
  return select(is_nan(x) | is_nan(y), x + y, select((x > 0) & (y > 0), x * logarithm, outside));
}

}  // namespace tilefold::maths
