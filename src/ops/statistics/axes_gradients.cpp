// The gradients of the named reductions along axes.

#include <algorithm>

#include "algebra/reducers.h"
#include "graph/shape_rules.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "ops/statistics/axes.h"
#include "ops/statistics/members.h"
#include "scalar/float_parts.h"

namespace tilefold {
namespace {

/// The largest element along the axes, and the sum of `exp(x - largest)`. Their logarithm of a sum, far from zero, has
/// lost the digits that tell the elements' shares apart. Those shares do not depend on what is taken off the elements,
/// so the largest counts as a constant.
struct ExponentialSum {
  static constexpr std::string_view kName = "sum of exponentials";
  static constexpr OperationKind kKind = OperationKind::Summary;

  TensorTypes infer() const { return {2, {x.dtype(), reduced_shape(shape_of(x), axes, {})}}; }
  Terms lower(Lowering& to) const {
    Graph& graph = to.graph();
    const Terms state = graph.reduce({"logsumexp", log_sum_exp_reducer(x.dtype()), axes}, to[x], {to[x]});
    return {state[0], graph.map({state[1]}, [](const Values& v) { return v[0] + 1; })};
  }
  void pull_back(Pullback& back) const { back.add(x, back.cotangent(1) * exp(x - back.result(0))); }

  Tensor x;
  AxisSet axes;
};

Tensor log_sum_exp_gradient(const Members& members, const Tensor& x, AxisSet axes, const std::optional<Tensor>& kept,
                            const Tensor& cotangent) {
  const Tensor exponents = masked(x, kept, -kInfinity);
  const Tensors sums = record_all(ExponentialSum{exponents, axes});
  const Tensor shares = exp_of_nonpositive(exponents - stop_gradient(sums[0])) * (1 / sums[1]);
  return members.sum_for_elements({shares}, {cotangent},
                                  [](const Tensors& e, const Tensors& r) { return e[0] * r[0]; });
}

// As in PyTorch, the gradient is 0 wherever an element or the norm is.
Tensor norm_gradient(const Members& members, const Reduce& norm, const Pullback& back) {
  const Tensor x = members.cleaned(back.working(norm.x));
  const Tensor g = back.cotangent();
  if (norm.signature.norm == Norm::One) return members.sum_of_weights(x, g) * sign(x);
  if (norm.signature.norm == Norm::Largest || norm.signature.norm == Norm::Smallest) {
    const Tensor extreme =
        members.statistic({norm.signature.norm == Norm::Largest ? Summary::Max : Summary::Min, abs(x)});
    return members.shared_among_equals(abs(x), extreme, g) * sign(x);
  }
  const Tensor is_zero = back.result() == 0;
  return members.sum_for_elements({x}, {where(is_zero, 1, back.result()), where(is_zero, 0, g)},
                                  [&](const Tensors& e, const Tensors& r) {
                                    if (norm.signature.norm == Norm::Two) return r[1] * (e[0] / r[0]);
                                    const Tensor exponent = back.working(norm.ord.value_or(2)) - 1;
                                    return r[1] * sign(e[0]) * power(where(e[0] == 0, 1, abs(e[0]) / r[0]), exponent);
                                  });
}

/// The `initial` that changes nothing, and the function that takes any other in.
std::pair<double, Elementwise> neutral_and_join(Summary summary, bool skips_nan) {
  if (summary == Summary::Sum) return {0, Elementwise::Add};
  if (summary == Summary::Prod) return {1, Elementwise::Multiply};
  if (summary == Summary::Max) return {-kInfinity, skips_nan ? Elementwise::Fmax : Elementwise::Maximum};
  return {kInfinity, skips_nan ? Elementwise::Fmin : Elementwise::Minimum};
}

}  // namespace

void Reduce::pull_back(Pullback& back) const {
  const ReductionInfo& info = info_of(signature.reduction);
  const auto* same = std::ranges::find(kSummaries, info.statistic.description,
                                       [](const auto& row) { return row.statistic.description; });
  const SummaryCall call{
      .summary = same == kSummaries.end() ? Summary::Sum : same->key, .x = x, .where = where, .ddof = correction};
  if (initial) {
    const auto [neutral, join] = neutral_and_join(call.summary, info.skips_nan);
    if (!type_of(*initial).is_constant || guarded_value(*initial).as_double() != neutral) {
      Reduce rest = *this;
      rest.initial = neutral;
      return back.through({apply(join, {record(rest), back.working(*initial)})});
    }
  }
  if (!back.wants(x) || signature.norm == Norm::Zero) return;
  const std::optional<Tensor> kept = kept_elements(call, info.skips_nan);
  const auto members =
      members_along_axes(signature.axes, signature.keepdims ? AxisSet() : AxisSet(signature.axes), kept);
  if (signature.reduction == Reduction::LogSumExp)
    return back.add(x, log_sum_exp_gradient(*members, back.working(x), signature.axes, kept, back.cotangent()));
  if (signature.reduction == Reduction::VectorNorm) return back.add(x, norm_gradient(*members, *this, back));
  members->pull_back(back, call);
}

}  // namespace tilefold
