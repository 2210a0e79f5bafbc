#include "algebra/scanners.h"

#include "scalar/builder.h"
#include "scalar/float_pairs.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

constexpr DType kWide = DType::Float64;

Scanner make_scanner(std::string name, Monoid monoid, std::vector<Number> fresh, const Pairwise& advance,
                     const Pairwise& finish) {
  const std::vector<DType> carry = dtypes_of(fresh);
  const std::vector<DType> prefix = monoid.dtypes();
  return {std::move(name), std::move(monoid), std::move(fresh), build_pairwise(carry, prefix, advance),
          build_pairwise(carry, prefix, finish)};
}

Monoid in_order(Monoid monoid) {
  monoid.is_commutative = false;
  return monoid;
}

/// The rounding error of an infinite sum is NaN. This replaces it by -0.0, the identity of addition.
Value if_finite(Value error) { return select(abs(error) > 0, error, error.like(-0.0)); }

/// Over thousands of elements a product of gains underflows. It must not become 0, which would lose an infinite state.
Value lasting_product(Value a, Value b) {
  const Value product = a * b;
  const Value smallest = copy_sign(product.like(std::numeric_limits<double>::denorm_min()), product);
  return select((product == 0) & (a != 0) & (b != 0), smallest, product);
}

/// A long product of gains can leave float64's range even though no state does. If it overflows, a state of zero must
/// stay zero rather than become NaN.
Scanner with_guarded_gains(Scanner recurrence) {
  recurrence.long_combine = build_pairwise({kWide, kWide}, {kWide, kWide}, [](const Values& a, const Values& b) {
    const Value gain = select((a[1] == 0) & (abs(b[0]) == kInfinity), b[0].like(0), b[0]);
    return Values{lasting_product(a[0], b[0]), fma(gain, a[1], b[1])};
  });
  return recurrence;
}

}  // namespace

Scanner sum_scanner(DType element, DType total) {
  if (!is_float(total)) {
    const auto add = [&](const Values& carry, const Values& sum) { return Values{carry[0] + cast(sum[0], total)}; };
    Scanner scanner = make_scanner("sum", op_monoid(Op::Add, element), {{total, 0}}, add, add);
    if (element != total) scanner.longest_interval = int64_t{1} << 15;
    return scanner;
  }
  // The new carry equals the interval's last result, and its error term is too small to lower it. So a cumulative sum
  // of non-negative values never decreases from one interval to the next.
  const auto advance = [](const Values& carry, const Values& sum) {
    const Value step = carry[1] + sum[0];
    return Values{carry[0] + step, if_finite(sum_error(carry[0], step, carry[0] + step))};
  };
  const auto finish = [](const Values& carry, const Values& sum) { return Values{carry[0] + (carry[1] + sum[0])}; };
  return make_scanner("sum", op_monoid(Op::Add, total), {{total, 0}, Number::from_double(total, -0.0)}, advance,
                      finish);
}

Scanner product_scanner(DType dtype) {
  if (!is_float(dtype)) return monoid_scanner("product", op_monoid(Op::Mul, dtype));
  std::vector<Number> fresh = {Number::from_double(kWide, 1)};
  if (dtype == kWide) fresh.push_back({kWide, 0});
  const auto advance = [](const Values& carry, const Values& x) {
    const Value product = carry[0] * cast(x[0], kWide);
    if (carry.size() == 1) return Values{product};
    return Values{product, fma(carry[1], x[0], fma(carry[0], x[0], -product))};
  };
  const auto finish = [&](const Values& carry, const Values& x) {
    const Values next = advance(carry, x);
    if (next.size() == 1) return Values{cast(next[0], dtype)};
    return Values{select(abs(next[1]) < abs(next[0]), next[0] + next[1], next[0])};
  };
  Scanner scanner = make_scanner("product", op_monoid(Op::Mul, dtype), fresh, advance, finish);
  scanner.is_sequential = true;
  return scanner;
}

Scanner arg_extreme_scanner(Op op, DType dtype) {
  const Number worst = op_monoid(op, dtype).identity[0];
  const auto combine = [&](const Values& a, const Values& b) {
    const Value is_better = (op == Op::Max ? b[0] > a[0] : b[0] < a[0]) | (is_nan(b[0]) & ~is_nan(a[0]));
    const Value takes_b = is_better | ((a[1] < 0) & (a[0] == a[0].builder->constant(worst)));
    return Values{select(takes_b, b[0], a[0]), select(takes_b, b[1], a[1])};
  };
  const Number nowhere = Number::from_signed(DType::Int64, -1);
  return monoid_scanner("extreme", in_order(make_monoid({worst, nowhere}, combine)));
}

Scanner log_sum_exp_scanner(DType dtype) {
  const Monoid monoid = log_sum_exp_monoid(dtype);
  // The carry is a state of the monoid, plus the rounding error of its sum. Its maximum is updated only when it would
  // rise by more than 1, because each rescaling rounds the whole sum.
  const auto advance = [](const Values& carry, const Values& next) {
    const Value leaps = next[0] > carry[0] + 1;
    const Value gap = select(leaps, carry[0] - next[0], next[0] - carry[0]);
    const Value ratio = select(carry[0] == next[0], gap.like(1), apply(Op::Exp, {gap}));
    const Value kept = select(leaps, next[1], carry[1]);
    const Value step = fma(select(leaps, carry[1], next[1]) + 1, ratio, select(leaps, gap.like(0), carry[2]));
    return Values{select(leaps, next[0], carry[0]), kept + step, sum_error(kept, step, kept + step)};
  };
  const auto finish = [&](const Values& carry, const Values& prefix) {
    const Values all = carry[0].builder->call(monoid.combine, concat(slice(carry, 0, 2), prefix));
    return Values{all[0] + apply(Op::Log1p, {all[1]})};
  };
  return make_scanner("logsumexp", monoid, {Number::lowest(dtype), {dtype, 0}, {dtype, 0}}, advance, finish);
}

Scanner recurrence_scanner(DType result) {
  if (!is_float(result)) {
    const auto compose = [](const Values& a, const Values& b) { return Values{a[0] * b[0], b[0] * a[1] + b[1]}; };
    const auto step = [](const Values& h, const Values& map) { return Values{map[0] * h[0] + map[1]}; };
    return make_scanner("recurrence", in_order(make_monoid({{result, 1}, {result, 0}}, compose)), {{result, 0}}, step,
                        step);
  }
  const Monoid monoid = in_order(
      make_monoid({Number::from_double(kWide, 1), Number::from_double(kWide, -0.0)},
                  [](const Values& a, const Values& b) { return Values{a[0] * b[0], fma(b[0], a[1], b[1])}; }));
  // A product of many a's may overflow, where a state of zero, taken step by step, would stay zero.
  const auto gain = [](Value h, Value product) { return select(h == 0, h.like(0), product); };
  const auto step = [&](const Values& h, const Values& map) { return Values{fma(gain(h[0], map[0]), h[0], map[1])}; };
  const auto finish = [&](const Values& h, const Values& map) { return Values{cast(step(h, map)[0], result)}; };
  if (result != kWide) return with_guarded_gains(make_scanner("recurrence", monoid, {{kWide, 0}}, step, finish));

  const auto advance = [&](const Values& h, const Values& map) {
    const Value a = gain(h[0], map[0]);
    const Value product = a * h[0];
    const Value rest = if_finite(fma(a, h[1], fma(a, h[0], -product))) + map[1];
    return Values{product + rest, if_finite(sum_error(product, rest, product + rest))};
  };
  return with_guarded_gains(make_scanner("recurrence", monoid, {{kWide, 0}, {kWide, 0}}, advance, finish));
}

Scanner moments_scanner(DType dtype, bool has_long_origin) {
  const Monoid shifted =
      make_monoid(op_monoid(Op::Add, dtype, has_long_origin ? 5 : 4).identity, [&](const Values& a, const Values& b) {
        const Value origin = select(a[0] > 0, a[1], b[1]);
        const Values rest = has_long_origin ? Values{select(a[0] > 0, a[4], b[4])} : Values();
        const Value shift = has_long_origin ? (b[1] - origin) + (b[4] - rest[0]) : b[1] - origin;
        const Value deviations = b[2] + b[0] * shift;
        return concat(Values{a[0] + b[0], origin, a[2] + deviations, fma(shift, b[2] + deviations, a[3] + b[3])}, rest);
      });
  // The carry moves its origin to the mean, since over many elements one outlier would cost digits.
  const Monoid centred = moments_monoid(dtype);
  const auto advance = [&](const Values& carry, const Values& next) {
    const Value offset = next[2] / at_least(next[0], 1);
    const Values own = {next[0], next[1], has_long_origin ? offset + next[4] : offset,
                        at_least(next[3] - offset * next[2], 0)};
    return offset.builder->call(centred.combine, concat(carry, own));
  };
  const auto finish = [&](const Values& carry, const Values& prefix) {
    const Value deviations = carry[0] * carry[2];
    const Values own = has_long_origin ? Values{carry[0], carry[1], carry[0].like(0), carry[3], carry[2]}
                                       : Values{carry[0], carry[1], deviations, fma(deviations, carry[2], carry[3])};
    return deviations.builder->call(shifted.combine, concat(own, prefix));
  };
  return make_scanner("moments", shifted, centred.identity, advance, finish);
}

Scanner decaying_sums_scanner(DType dtype, size_t count, bool tracks_equality) {
  using Multiply = Value (*)(Value, Value);
  // The decay over missing values is kept separately until the next observation, or a long gap would zero the sums.
  const auto gain_between = [](Value decay_since, const Values& next, Multiply times) {
    return select(next[2] > 0, times(decay_since, next[0]), decay_since.like(1));
  };
  const auto step = [&](const Values& so_far, const Values& next, Multiply times) {
    const Value gain = gain_between(so_far[0], next, times);
    const Value has_observation = next[2] > 0;
    Values after = {select(has_observation, next[1], times(so_far[0], next[1])), fma(gain, so_far[1], next[2])};
    for (size_t i = 2; i < count + 2; ++i)
      after.push_back(select(gain == 0, next[i + 1], fma(gain, so_far[i], next[i + 1])));
    if (!tracks_equality) return after;
    const Value agrees = (so_far[1] == 0) | (so_far.back() == next.back());
    after.push_back(select(has_observation, select(agrees, next.back(), gain.like(kNaN)), so_far.back()));
    return after;
  };
  const std::vector<Number> one = {Number::from_double(dtype, 1)};
  const std::vector<Number> fresh = concat(one, std::vector(count + (tracks_equality ? 2 : 1), Number{dtype, 0}));
  const auto monoid_with = [&](Multiply times) {
    return make_monoid(concat(one, fresh), [&](const Values& a, const Values& b) {
      const Value first_decay = times(a[0], gain_between(a[1], b, times));
      return concat(Values{first_decay}, step(slice(a, 1, std::ssize(fresh)), b, times));
    });
  };
  const Multiply plain = [](Value a, Value b) { return a * b; };
  const auto plain_step = [&](const Values& carry, const Values& prefix) { return step(carry, prefix, plain); };
  Scanner scanner = make_scanner("decaying sums", in_order(monoid_with(plain)), fresh, plain_step, plain_step);
  scanner.long_combine = monoid_with(lasting_product).combine;
  return scanner;
}

Scanner last_value_scanner(DType dtype, bool has_age) {
  std::vector<Number> nothing = {Number::from_double(dtype, kNaN)};
  if (has_age) nothing.push_back({DType::Int64, 0});
  const Monoid monoid = make_monoid(nothing, [&](const Values& a, const Values& b) {
    Values last = {select(is_nan(b[0]), a[0], b[0])};
    if (has_age) last.push_back(select(is_nan(b[0]), a[1] + b[1], b[1]));
    return last;
  });
  return monoid_scanner("last value", in_order(monoid));
}

Scanner last_present_scanner(DType dtype) {
  // An age of -1 - n stands for n missing elements, so that the identity differs from a value that is present.
  const Monoid monoid =
      make_monoid({{dtype, 0}, Number::from_signed(DType::Int64, -1)}, [](const Values& a, const Values& b) {
        const Value missing = ~b[1];
        const Value older = select(a[1] < 0, a[1] - missing, a[1] + missing);
        return Values{select(b[1] < 0, a[0], b[0]), select(b[1] < 0, older, b[1])};
      });
  return monoid_scanner("last present", in_order(monoid));
}

}  // namespace tilefold
