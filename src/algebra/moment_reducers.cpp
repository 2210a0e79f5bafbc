#include "algebra/passes.h"
#include "algebra/reducers.h"
#include "scalar/float_pairs.h"

namespace tilefold {
namespace {

/// (count, mean, error of that mean, squared deviations), from sums of the deviations from a rough mean.
Values corrected_moments(Value count, Value rough_mean, Value deviations, Value squares) {
  // A true division, unlike a reciprocal, is exact for equal elements, whose variance must be 0.
  const Value error = deviations / at_least(count, 1);
  return {count, rough_mean, error, at_least(squares - error * deviations, 0)};
}

/// It divides, because a reciprocal is inexact even for equal elements, and the square of that error can overflow.
Value rough_mean(Value sum, Value count) { return sum / at_least(count, 1); }

/// The squared deviation is `x - x` so that it is NaN for an infinity.
Values moments_of_one(Value x) { return {x.like(1), x, x.like(0), x - x}; }

}  // namespace

Reducer moments_reducer(DType dtype, bool is_masked) {
  Reducer reducer{"moments", {dtype}, {}, moments_monoid(dtype)};
  add_pass(
      reducer, op_monoid(Op::Add, dtype, is_masked ? 2 : 1),
      [&](const LiftParams& v) { return is_masked ? Values{v.x, v.x.like(1)} : Values{v.x}; },
      [&](const FinishParams& v) {
        const Value count = is_masked ? v.state[1] : cast(v.steps, dtype);
        return Values{count, rough_mean(v.state[0], count)};
      });
  // Deviations from the rough mean sum to its error, which corrects both the mean and the squares.
  add_pass(
      reducer, op_monoid(Op::Add, dtype, 2),
      [](const LiftParams& v) {
        const Value deviation = v.x - v.carried[1];
        return Values{deviation, deviation * deviation};
      },
      [](const FinishParams& v) { return corrected_moments(v.carried[0], v.carried[1], v.state[0], v.state[1]); });
  set_single(reducer, [](Value x, Value) { return moments_of_one(x); });
  reducer.kind = Reducer::Kind::Moments;
  return reducer;
}

Reducer integer_moments_reducer(DType element, bool is_masked) {
  static_assert(kMaxLeafSteps <= 1 << 15, "a leaf's squares of bytes fit in an int32");
  constexpr DType kWide = DType::Float64;
  const DType exact = bytes_of(element) == 1 ? DType::Int32 : kWide;
  Reducer reducer{"integer moments", {element}, {}, moments_monoid(kWide)};
  add_pass(
      reducer, op_monoid(Op::Add, exact, is_masked ? 3 : 2),
      [&](const LiftParams& v) {
        const Value x = cast(v.x, exact);
        return is_masked ? Values{x, x * x, x.like(1)} : Values{x, x * x};
      },
      [&](const FinishParams& v) {
        const Value count = cast(is_masked ? v.state[2] : v.steps, kWide);
        const Value sum = cast(v.state[0], kWide);
        // With the mean rounded to a whole number, the deviations are exact too.
        const Value mean = apply(Op::Round, {rough_mean(sum, count)});
        const Value deviations = sum - mean * count;
        return corrected_moments(count, mean, deviations, cast(v.state[1], kWide) - mean * (sum + deviations));
      });
  set_single(reducer, [&](Value x, Value) { return moments_of_one(cast(x, kWide)); });
  return reducer;
}

Reducer split_moments_reducer(bool is_masked) {
  constexpr DType kWide = DType::Float64;
  Reducer reducer{"moments", {kWide, kWide}, {}, moments_monoid(kWide)};
  // The sums of the parts are exact, and give the integer that is nearest to the mean, in two parts as well.
  add_pass(
      reducer, op_monoid(Op::Add, kWide, is_masked ? 3 : 2),
      [&](const LiftParams& v) {
        return is_masked ? Values{v.x, v.further[0], v.x.like(1)} : Values{v.x, v.further[0]};
      },
      [&](const FinishParams& v) {
        const Value count = is_masked ? v.state[2] : cast(v.steps, kWide);
        const Value high = apply(Op::Round, {rough_mean(v.state[0], count) * 0x1p-32}) * 0x1p32;
        return Values{count, high, apply(Op::Round, {rough_mean((v.state[0] - count * high) + v.state[1], count)})};
      });
  add_pass(
      reducer, op_monoid(Op::Add, kWide, 2),
      [](const LiftParams& v) {
        const Value deviation = (v.x - v.carried[1]) + (v.further[0] - v.carried[2]);
        return Values{deviation, deviation * deviation};
      },
      [](const FinishParams& v) {
        const Pair mean = nearest_and_rest({v.carried[1], v.carried[2]});
        Values moments = corrected_moments(v.carried[0], mean.high, v.state[0], v.state[1]);
        moments[2] = moments[2] + mean.low;
        return moments;
      });
  reducer.single = build_function(std::array{kWide, kWide, DType::Int64}, [](const Values& v) {
    const Pair x = nearest_and_rest({v[0], v[1]});
    return Values{v[0].like(1), x.high, x.low, v[0].like(0)};
  });
  return reducer;
}

}  // namespace tilefold
