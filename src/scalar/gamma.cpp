#include "scalar/gamma.h"

#include "scalar/exponentials.h"
#include "scalar/float_parts.h"
#include "scalar/long_polynomial.h"
#include "scalar/polynomials.h"

namespace tilefold::maths {
namespace {

using namespace polynomials;

/// gammaln(x) from 1 to 3, and gammaln(x + 1) below 1. The zeros at 1 and 2 are factors, so results near them keep
/// their digits.
Value gammaln_near_zeros(Value x) {
  const Value t = select(x < 1, x - 1, x - 2);
  const Value u = select(x < 1, x, x - 1);
  const Pair zeros = product(t, {u, x.like(0)});
  const Value rest = long_polynomial(t, kGammaln32, kGammaln64);
  return fma(zeros.high, rest, zeros.low * rest);
}

/// Stirling's formula, from 3 up: (x - 1/2) (log x - 1) + (log(2 pi) - 1) / 2, and a rest of about 1 / (12 x).
Value gammaln_of_large(Value x, const Pair& logarithm) {
  const Value r = x.like(1) / x;
  const Value rest = fma(r, polynomial(r * r, kStirling32, kStirling64), x.like(0.41893853320467274178));
  return fma(x - 0.5, logarithm.high - 1, fma(x - 0.5, logarithm.low, rest));
}

}  // namespace

Value gammaln(Value x) {
  const Value size = abs(x);
  const Pair logarithm = careful_log(size);
  const Value upper = select(size < 3, gammaln_near_zeros(size), gammaln_of_large(size, logarithm));
  // Adding 0 makes gammaln(1) a positive zero.
  const Value positive = select(size < 1, (upper - logarithm.low) - logarithm.high, upper + 0.0);

  // The reflection: |gamma(-a)| = 1 / (gamma(a + 1) |sin(pi a)| / pi).
  const Value offset = abs(size - apply(Op::Round, {size}));
  const Value z = offset * offset;
  const Value sine = fma(offset * z, polynomial(z, kSinPi32, kSinPi64), offset);
  const Value negative = -(apply(Op::Log, {sine * at_least(size, 1)}) + upper);

  const Value finite = select(x > 0, positive, select(offset == 0, x.like(kInfinity), negative));
  return select(size < kInfinity, finite, x);
}

}  // namespace tilefold::maths
