#include "tilefold/normalize.h"

#include <limits>

#include "algebra/reducers.h"
#include "algebra/unbounded.h"
#include "graph/shape_rules.h"
#include "ops/elementwise.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "ops/statistics/steps.h"
#include "ops/views.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "shape/axes.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "tilefold/reduce.h"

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
  return operand.rank() == 0 ? operand : broadcast_like(operand, x, name);
}

/// The largest element along the axes, in one instruction each. It may pass over a NaN, which spoils a softmax anyway.
/// A softmax does not depend on what is taken off its elements, so this passes no gradient.
struct SoftmaxPeak {
  static constexpr std::string_view kName = "softmax peak";
  static constexpr OperationKind kKind = OperationKind::Summary;
  static constexpr bool kHasNoGradient = true;

  TensorType infer() const { return {x.dtype(), reduced_shape(shape_of(x), axes, {})}; }
  Term lower(Lowering& to) const {
    const Term elements = to.promoted(x, x.dtype());
    const ReduceNode largest{"max", monoid_reducer("max", larger_monoid(elements.dtype)), axes};
    return to.graph().reduce(largest, elements, {elements})[0];
  }

  Tensor x;
  AxisSet axes;
};

struct Softmax {
  static constexpr std::string_view kName = "softmax";

  TensorType infer() const {
    check_mask(where, x, "where");
    return {is_float(x.dtype()) ? x.dtype() : DType::Float64, shape_of(x)};
  }

  Tensor spell_out() const {
    const Axes axis = list_of(axes);
    const std::optional<Tensor> mask = where ? std::optional(spread_over(x, *where, "where")) : std::nullopt;
    const auto kept = [&](const Tensor& y) { return masked(y, mask, kMinusInfinity); };
    const Tensor floats = floating_differences(x, axis, mask);
    // With the largest element taken off, no exponential overflows.
    const Tensor shifted = floats - record(SoftmaxPeak{kept(floats), axes});
    if (takes_logarithm) return kept(shifted - logsumexp(shifted, {.axis = axis, .keepdims = true, .where = mask}));
    const Tensor weights = exp_of_nonpositive(kept(shifted));
    // The largest weight is 1, so only a row that the mask empties sums to less.
    return weights * (1 / clip(sum(weights, {.axis = axis, .keepdims = true}), 1, {}));
  }

  void pull_back(Pullback& back) const {
    const auto row_sum = [&](const Tensor& y) { return sum(y, {.axis = list_of(axes), .keepdims = true}); };
    const Tensor g = masked(back.cotangent(), where);
    const Tensor y = back.result();
    back.add(x, takes_logarithm ? g - exp_of_nonpositive(y) * row_sum(g) : y * (g - row_sum(g * y)));
  }

  Tensor x;
  std::optional<Tensor> where;
  AxisSet axes;
  bool takes_logarithm = false;
};

Tensor weighted_and_shifted(const Tensor& x, const NormArgs<Tensor, Tensor>& args) {
  const Tensor weighted = args.weight ? x * spread_over(x, *args.weight, "weight") : x;
  return args.bias ? weighted + spread_over(x, *args.bias, "bias") : weighted;
}

/// Rows are divided by the root of their mean square plus `eps`. Where that sum is out of range, each element is first
/// multiplied by a power of two, the *scale*, which is 1 for ordinary rows. Only a layer norm has the last two.
enum RowStatistic : uint8_t { Scale, Reciprocal, Mean, ErrorOfMean };

class RowMeasurer {
 public:
  RowMeasurer(const Lowering& to, const Tensor& x, AxisSet axes, const Tensor& eps)
      : graph_(to.graph()),
        x_(to.promoted(x, common_dtype({x, eps}))),
        eps_(graph_.cast(to[eps], x_.dtype)),
        axes_(axes),
        count_(graph_.cast(graph_.count(x_, axes_), x_.dtype)),
        steps_(graph_, to[x].dtype, common_dtype({x, eps})) {}

  /// These give each RowStatistic.
  Terms about_zero() {
    const auto mean_square = [](const Values& v) { return Values{v[0] / v[1] + v[2]}; };
    const Divisor divisor =
        divisor_for({sum_of_squares(x_), count_, eps_}, mean_square, graph_.constant({x_.dtype, 0}));
    return {divisor.scale, divisor.reciprocal};
  }

  Terms about_the_mean() {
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
    return {divisor.scale, divisor.reciprocal, mean, error};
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
    if (!steps_.may_meet(Hazard::Squares)) {
      const Term reciprocal = graph_.map(operands, [&](const Values& v) { return inverse_root(square(v)[0]); });
      return {graph_.inlined_map({reciprocal}, [](const Values& v) { return v[0].like(1); }), reciprocal};
    }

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

  Graph& graph_;
  Term x_;
  Term eps_;
  AxisSet axes_;
  Term count_;
  StatisticSteps steps_;
};

/// Each RowStatistic. They are an operation of their own so that a backward pass keeps them. Normalize's rule accounts
/// for how they depend on the rows.
struct RowStatistics {
  static constexpr std::string_view kName = "row statistics";
  static constexpr OperationKind kKind = OperationKind::Summary;
  static constexpr bool kHasNoGradient = true;

  TensorTypes infer() const {
    const TensorType of_rows{compute_dtype(common_dtype({x, eps})), reduced_shape(shape_of(x), axes, {})};
    const TensorType with_eps{of_rows.dtype, broadcast_shapes(of_rows.shape, shape_of(eps))};
    return subtracts_mean ? TensorTypes{with_eps, with_eps, of_rows, with_eps} : TensorTypes{with_eps, with_eps};
  }
  Terms lower(Lowering& to) const {
    RowMeasurer rows(to, x, axes, eps);
    return subtracts_mean ? rows.about_the_mean() : rows.about_zero();
  }

  Tensor x;
  Tensor eps;
  AxisSet axes;
  bool subtracts_mean = false;
};

/// `layer_norm` or `rms_norm`, without weight and bias; or the factor by which those multiply each row.
struct Normalize {
  static constexpr std::string_view kName = "normalize";
  static constexpr bool kHasUnreadOperands = true;

  bool subtracts_mean() const { return statistics.size() > Mean; }

  TensorType infer() const {
    const Dims& of_factor = shape_of(statistics[Reciprocal]);
    return {common_dtype({x, eps}), gives_factor ? of_factor : broadcast_shapes(shape_of(x), of_factor)};
  }
  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    const Term scale = to[statistics[Scale]];
    const Term reciprocal = to[statistics[Reciprocal]];
    if (gives_factor) return graph.map({scale, reciprocal}, [](const Values& v) { return v[0] * v[1]; });
    const Term rows = to.promoted(x, common_dtype({x, eps}));
    if (!subtracts_mean())
      return graph.map({rows, scale, reciprocal}, [](const Values& v) { return v[0] * v[1] * v[2]; });
    return graph.map({rows, to[statistics[Mean]], scale, to[statistics[ErrorOfMean]], reciprocal},
                     [](const Values& v) { return ((v[0] * v[2] - v[1] * v[2]) - v[3]) * v[4]; });
  }

  void pull_back(Pullback& back) const {
    const Tensor rows = back.working(record(Normalize{x, eps, axes, statistics, false}));
    const Tensor factor = back.working(record(Normalize{x, eps, axes, statistics, true}));
    const Tensor g = back.cotangent();
    const Tensor share = 1.0 / element_count_of(x, axes);
    const auto row_mean = [&](const Tensor& y) { return sum(y, {.axis = list_of(axes), .keepdims = true}) * share; };
    if (back.wants(eps)) back.add_summed(eps, -0.5 * g * back.result() * factor * factor);
    if (!back.wants(x)) return;
    if (gives_factor) return back.add_summed(x, rows * (-g * share * factor * factor));
    back.add_summed(x, ((subtracts_mean() ? g - row_mean(g) : g) - rows * row_mean(g * rows)) * factor);
  }

  Tensor x;
  Tensor eps;
  AxisSet axes;
  Tensors statistics;
  bool gives_factor = false;
};

Tensor normalized(const Tensor& x, const Tensor& eps, AxisSet axes, bool subtracts_mean) {
  return record(Normalize{x, eps, axes, record_all(RowStatistics{x, eps, axes, subtracts_mean})});
}

}  // namespace

Tensor softmax(const Tensor& x, const SoftmaxArgs<Tensor>& args) {
  return record(Softmax{x, args.where, normalize_axes(args.axis, x.rank()), false});
}

Tensor log_softmax(const Tensor& x, const SoftmaxArgs<Tensor>& args) {
  return record(Softmax{x, args.where, normalize_axes(args.axis, x.rank()), true});
}

Tensor layer_norm(const Tensor& x, const NormArgs<Tensor, Tensor>& args) {
  const Tensor floats = floating_differences(x, args.axis);
  const AxisSet axes = normalize_axes(args.axis, x.rank());
  return weighted_and_shifted(normalized(floats, args.eps.value_or(kLayerNormEps), axes, true), args);
}

Tensor rms_norm(const Tensor& x, const NormArgs<Tensor, Tensor>& args) {
  const AxisSet axes = normalize_axes(args.axis, x.rank());
  return weighted_and_shifted(normalized(floating(x), args.eps.value_or(kRmsNormEps), axes, false), args);
}

}  // namespace tilefold
