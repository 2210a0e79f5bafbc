#include "tilefold/normalize.h"

#include <limits>

#include "graph/operands.h"
#include "layout/axes.h"
#include "scalar/reducers.h"
#include "support/fail.h"
#include "tilefold/elementwise.h"

namespace tilefold {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

Tensor floating(const Tensor& x) { return kind_of(x.dtype()) == DTypeKind::Float ? x : astype(x, DType::Float64); }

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

Tensor scaled(const Tensor& x, const NormArgs<Tensor, Tensor>& args) {
  const Tensor weighted = args.weight ? x * spread_over(x, *args.weight, "weight") : x;
  return args.bias ? weighted + spread_over(x, *args.bias, "bias") : weighted;
}

}  // namespace

Tensor softmax(const Tensor& x, const SoftmaxArgs<Tensor>& args) {
  const std::optional<Tensor> mask = mask_of(x, args);
  const Tensor low = lowered(floating(x), args.axis, mask);
  const Tensor weights = exp_nonpositive(mask ? where(*mask, low, kMinusInfinity) : low);
  // The largest weight is 1, so only a row that the mask empties sums to less.
  return weights * (1 / maximum(sum(weights, {.axis = args.axis, .keepdims = true}), 1));
}

Tensor log_softmax(const Tensor& x, const SoftmaxArgs<Tensor>& args) {
  const std::optional<Tensor> mask = mask_of(x, args);
  const Tensor low = lowered(floating(x), args.axis, mask);
  const Tensor result = low - logsumexp(low, {.axis = args.axis, .keepdims = true, .where = mask});
  return mask ? where(*mask, result, kMinusInfinity) : result;
}

Tensor layer_norm(const Tensor& x, const NormArgs<Tensor, Tensor>& args) {
  const TensorReduceArgs rows = {.axis = args.axis, .keepdims = true};
  const Tensor deviation = x - mean(x, rows);
  // What rounding took from the mean, which is all there is to a row that lies far from zero.
  const Tensor error = mean(deviation, rows);
  const Tensor variance = maximum(mean(square(deviation), rows) - square(error), 0);
  return scaled((deviation - error) * rsqrt(variance + args.eps.value_or(kLayerNormEps)), args);
}

Tensor rms_norm(const Tensor& x, const NormArgs<Tensor, Tensor>& args) {
  const Tensor mean_square = mean(square(floating(x)), {.axis = args.axis, .keepdims = true});
  return scaled(x * rsqrt(mean_square + args.eps.value_or(kRmsNormEps)), args);
}

}  // namespace tilefold
