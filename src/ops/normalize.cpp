#include "tilefold/normalize.h"

#include <limits>

#include "algebra/reducers.h"
#include "algebra/unbounded.h"
#include "ops/operands.h"
#include "ops/statistic_steps.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "shape/axes.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "tilefold/elementwise.h"

namespace tilefold {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

Tensor floating(const Tensor& x) { return kind_of(x.dtype()) == DTypeKind::Float ? x : astype(x, DType::Float64); }

bool has_long_digits(const Tensor& x) { return is_integer(x.dtype()) && bytes_of(x.dtype()) == 8; }

/// As floats, with the same differences along the axes. 64-bit integers are counted from the largest that `mask` keeps,
/// which leaves them the digits that tell them apart.
Tensor floating_differences(const Tensor& x, const Axes& axis, const std::optional<Tensor>& mask = {}) {
  if (!has_long_digits(x)) return floating(x);
  const Tensor lowest = x.dtype() == DType::Int64 ? std::numeric_limits<int64_t>::min() : 0;
  const Tensor largest = max(x, {.axis = axis, .keepdims = true, .where = mask, .initial = lowest});
  return -astype(astype(largest - x, DType::UInt64), DType::Float64);
}

Tensor spread_over(const Tensor& x, const Tensor& operand, const std::string& name) {
  // A number must stay weak.
  if (operand.rank() == 0) return operand;
  Tensors shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) shape.push_back(x.extent(axis));
  return broadcast_to(operand, shape, name);
}

std::optional<Tensor> mask_of(const Tensor& x, const SoftmaxArgs<Tensor>& args) {
  if (!args.where) return std::nullopt;
  if (args.where->dtype() != DType::Bool)
    fail<TypeError>("where has dtype {}; expected bool", name_of(args.where->dtype()));
  return spread_over(x, *args.where, "where");
}

/// Less the row's largest, so that no exponential overflows. A NaN spoils the row's sum.
Tensor lowered(const Tensor& x, const Axes& axis, const std::optional<Tensor>& mask) {
  Trace& trace = Trace::current();
  const Term kept = operand_as(mask ? where(*mask, x, kMinusInfinity) : x, x.dtype());
  const ReduceNode largest{"max", monoid_reducer("max", larger_monoid(kept.dtype)), normalize_axes(axis, x.rank())};
  return x - trace.result(trace.graph().reduce(largest, kept, {kept})[0], x.dtype());
}

Tensor exp_nonpositive(const Tensor& x) {
  Trace& trace = Trace::current();
  const auto body = [](const Values& v) { return apply(Op::ExpNonpositive, {v[0]}); };
  return trace.result(trace.graph().map({operand_as(x, x.dtype())}, body), x.dtype());
}

Tensor weighted_and_shifted(const Tensor& x, const NormArgs<Tensor, Tensor>& args) {
  const Tensor weighted = args.weight ? x * spread_over(x, *args.weight, "weight") : x;
  return args.bias ? weighted + spread_over(x, *args.bias, "bias") : weighted;
}

/// Divides rows by the root of their mean square plus `eps`. Where that sum is out of range, each element is first
/// multiplied by a power of two, the *scale*, which is 1 for ordinary rows.
class RowNormaliser {
 public:
  RowNormaliser(const Tensor& x, const Axes& axis, const Tensor& eps)
      : trace_(Trace::current()),
        graph_(trace_.graph()),
        dtype_(common_dtype({x, eps})),
        x_(operand_as(x, dtype_)),
        eps_(graph_.cast(trace_.term(eps), x_.dtype)),
        axes_(normalize_axes(axis, x.rank())),
        count_(graph_.cast(graph_.count(x_, axes_), x_.dtype)),
        steps_(graph_, trace_.term(x).dtype, dtype_) {}

  Tensor about_zero() {
    const auto mean_square = [](const Values& v) { return Values{v[0] / v[1] + v[2]}; };
    const Divisor divisor =
        divisor_for({sum_of_squares(x_), count_, eps_}, mean_square, graph_.constant({x_.dtype, 0}));
    return result({x_, divisor.scale, divisor.reciprocal}, [](const Values& v) { return v[0] * v[1] * v[2]; });
  }

  Tensor about_the_mean() {
    const Term mean = steps_.last(Hazard::Sum, {sum(x_), count_}, [](const Values& v) { return Values{v[0] / v[1]}; });
    const Term deviation = steps_.inner({x_, mean}, [](const Values& v) { return v[0] - v[1]; });
    // The deviations' mean is what rounding took from the row's, and all there is to a row that lies far from zero.
    const Terms sums = {sum(deviation), sum_of_squares(deviation), count_, eps_};
    const auto variance = [](const Values& v) {
      const Value error = v[0] / v[2];
      return Values{at_least(v[1] / v[2] - error * error, 0) + v[3]};
    };
    const Divisor divisor = divisor_for(sums, variance, mean);
    const Term error = steps_.last(Hazard::Squares, concat(sums, Terms{divisor.scale}),
                                   [&](const Values& v) { return concat(Values{v[0] / v[2] * v[4]}, variance(v)); });
    return result({x_, mean, divisor.scale, error, divisor.reciprocal},
                  [](const Values& v) { return ((v[0] * v[2] - v[1] * v[2]) - v[3]) * v[4]; });
  }

 private:
  struct Divisor {
    Term scale;
    Term reciprocal;  ///< Of the root, for scaled elements.
  };

  Term sum(Term x) { return graph_.reduce({"mean", op_reducer(Op::Add, x.dtype), axes_}, x_, {x})[0]; }
  Term sum_of_squares(Term x) {
    return sum(steps_.inner({x}, [](const Values& v) { return v[0] * v[0]; }));
  }

  Divisor divisor_for(const Terms& operands, const StatisticSteps::Body& square, Term centre) {
    const auto inverse_root = [](Value x) { return x.like(1) / sqrt(x); };
    const Number one = Number::from_double(x_.dtype, 1);
    if (!steps_.may_meet(Hazard::Squares))
      return {graph_.constant(one), graph_.map(operands, [&](const Values& v) { return inverse_root(square(v)[0]); })};

    const Term significand = graph_.range_step(RangeStep::Role::Significand, Hazard::Squares, operands, square);
    const Term exponent = graph_.range_step(RangeStep::Role::Exponent, Hazard::Squares, operands, square);
    // Tiny deviations about a centre that is not tiny are all zero, and scaling the centre up could overflow.
    const auto shift = [limit = exponent_bias(x_.dtype) - 1](Value of_square, Value middle) {
      const Value half = at_most(at_least(of_square >> 1, -limit), limit);
      return select(abs(middle) < 0x1p-10, half, at_least(half, 0));
    };
    return {graph_.correction({exponent, centre}, one,
                              [&](const Values& v) { return scaled(v[1].like(1), -shift(v[0], v[1])); }),
            graph_.map({significand, exponent, centre},
                       [&](const Values& v) { return inverse_root(scaled(v[0], v[1] - shift(v[1], v[2]) * 2)); })};
  }

  Tensor result(const Terms& operands, const std::function<Value(const Values&)>& body) {
    return trace_.result(graph_.map(operands, body), dtype_);
  }

  Trace& trace_;
  Graph& graph_;
  DType dtype_;
  Term x_;
  Term eps_;
  AxisSet axes_;
  Term count_;
  StatisticSteps steps_;
};

}  // namespace

Tensor softmax(const Tensor& x, const SoftmaxArgs<Tensor>& args) {
  const std::optional<Tensor> mask = mask_of(x, args);
  const Tensor low = lowered(floating_differences(x, args.axis, mask), args.axis, mask);
  const Tensor weights = exp_nonpositive(mask ? where(*mask, low, kMinusInfinity) : low);
  // The largest weight is 1, so only a row that the mask empties sums to less.
  return weights * (1 / maximum(sum(weights, {.axis = args.axis, .keepdims = true}), 1));
}

Tensor log_softmax(const Tensor& x, const SoftmaxArgs<Tensor>& args) {
  const std::optional<Tensor> mask = mask_of(x, args);
  const Tensor low = lowered(floating_differences(x, args.axis, mask), args.axis, mask);
  const Tensor result = low - logsumexp(low, {.axis = args.axis, .keepdims = true, .where = mask});
  return mask ? where(*mask, result, kMinusInfinity) : result;
}

Tensor layer_norm(const Tensor& x, const NormArgs<Tensor, Tensor>& args) {
  RowNormaliser rows(floating_differences(x, args.axis), args.axis, args.eps.value_or(kLayerNormEps));
  return weighted_and_shifted(rows.about_the_mean(), args);
}

Tensor rms_norm(const Tensor& x, const NormArgs<Tensor, Tensor>& args) {
  return weighted_and_shifted(RowNormaliser(floating(x), args.axis, args.eps.value_or(kRmsNormEps)).about_zero(), args);
}

}  // namespace tilefold
