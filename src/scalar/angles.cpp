#include "scalar/angles.h"

#include <numbers>

#include "scalar/float_parts.h"
#include "scalar/polynomials.h"
#include "scalar/trigonometry.h"

namespace tilefold::maths {
namespace {

using namespace polynomials;

/// quarters * pi / 2 + lead + lead * rest, for 0, 1 or 2 quarters. The first two terms are summed exactly.
Value after_quarter_turns(Value quarters, Value lead, Value rest) {
  const Pair sum = exact_sum(quarters * kQuarterTurn.part(lead, 0), lead);
  return sum.high + fma(lead, rest, fma(quarters, kQuarterTurn.part(lead, 1), sum.low));
}

/// The series serves sizes up to 1/2. Beyond that, arccos(size) = 2 arcsin(sqrt((1 - size) / 2)).
struct ArcsineSeries {
  explicit ArcsineSeries(Value x) : is_far(abs(x) > 0.5) {
    const Value z = select(is_far, fma(abs(x), x.like(-0.5), x.like(0.5)), x * x);
    lead = select(is_far, sqrt(z) * 2, abs(x));
    rest = z * polynomial(z, kAsin32, kAsin64);
  }

  /// Whether lead + lead * rest is the arccosine of |x|, and not its arcsine.
  Value is_far;
  Value lead;
  Value rest;
};

}  // namespace

/// The sine and the cosine have a slow path for huge arguments, which straight-line code could not skip.
Value tan(Value x) { return apply(Op::Sin, {x}) / apply(Op::Cos, {x}); }

Value sinc(Value x) {
  const Value angle = x * std::numbers::pi;
  return select(x == 0, x.like(1), apply(Op::Sin, {angle}) / angle);
}

Value arcsin(Value x) {
  const ArcsineSeries series(x);
  const Value quarters = select(series.is_far, x.like(1), x.like(0));
  return copy_sign(after_quarter_turns(quarters, select(series.is_far, -series.lead, series.lead), series.rest), x);
}

Value arccos(Value x) {
  const ArcsineSeries series(x);
  const Value quarters = select(series.is_far, select(x < 0, x.like(2), x.like(0)), x.like(1));
  return after_quarter_turns(quarters, copy_sign(series.lead, select(series.is_far, x, -x)), series.rest);
}

Value arctan(Value x) {
  const Value is_steep = abs(x) > 1;
  const Value slope = select(is_steep, x.like(-1) / abs(x), abs(x));
  const Value z = slope * slope;
  const Value quarters = select(is_steep, x.like(1), x.like(0));
  return copy_sign(after_quarter_turns(quarters, slope, z * polynomial(z, kAtan32, kAtan64)), x);
}

Value arctan2(Value y, Value x) {
  const Value is_steep = abs(y) > abs(x);
  const Value ratio = select(is_steep, abs(x), abs(y)) / select(is_steep, abs(y), abs(x));
  // Two zeros or two infinities have no ratio.
  const Value slope = select(abs(x) == abs(y), select(x == 0, x.like(0), x.like(1)), ratio);
  const Value z = slope * slope;
  const Value quarters = select(is_steep, x.like(1), select(is_negative(x), x.like(2), x.like(0)));
  const Value lead = copy_sign(slope, select(is_steep, -x, x));
  return copy_sign(after_quarter_turns(quarters, lead, z * polynomial(z, kAtan32, kAtan64)), y);
}

// NumPy divides the constants in the dtype of x, so that its pi is 180 degrees.
Value degrees(Value x) { return x * (x.like(180) / x.like(std::numbers::pi)); }
Value radians(Value x) { return x * (x.like(std::numbers::pi) / x.like(180)); }

}  // namespace tilefold::maths
