#include "ops/statistics/gradients.h"

#include "ops/arrays/shapes.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "ops/statistics/members.h"
#include "ops/views.h"

namespace tilefold {
namespace {

/// The cotangent for each degree of freedom. Without any, it is NaN or infinite, as the statistic is.
Tensor per_freedom(const Pullback& back, const Members& members, const SummaryCall& call) {
  const Tensor ddof = back.working(call.ddof.value_or(call.summary == Summary::Cov ? 1 : 0));
  const Tensor count = members.count(back.working(call.x));
  return back.cotangent() / members.where_defined(where(count > 0, maximum(count - ddof, 0), 1));
}

/// `polynomial` takes an element's standard score and the `coefficients` of its result.
void pull_back_standard_moment(Pullback& back, const Members& members, const Tensor& operand, const Tensor& weight,
                               const Tensors& coefficients, Tensor (*polynomial)(const Tensor&, const Tensors&)) {
  const Tensor x = back.working(operand);
  const Tensor spread = members.statistic({Summary::Std, x});
  const Tensors results =
      concat(members.centre_of(x), Tensors{spread, weight / (members.count(x) * spread)}, coefficients);
  back.add(operand, members.sum_for_elements({members.cleaned(x)}, results, [&](const Tensors& e, const Tensors& r) {
    return r[3] * polynomial((e[0] - r[0] - r[1]) / r[2], slice(r, 4, std::ssize(coefficients)));
  }));
}

}  // namespace

void pull_back_sum(Pullback& back, const Members& members, const SummaryCall& call) {
  back.add(call.x, members.sum_of_weights(call.x, back.cotangent()));
}

void pull_back_product(Pullback& back, const Members& members, const SummaryCall& call) {
  back.add(call.x, members.sum_of_cofactors(back.working(call.x), back.cotangent()));
}

void pull_back_mean(Pullback& back, const Members& members, const SummaryCall& call) {
  back.add(call.x, members.sum_of_weights(call.x, back.cotangent() / maximum(members.count(back.working(call.x)), 1)));
}

void pull_back_variance(Pullback& back, const Members& members, const SummaryCall& call) {
  back.add(call.x, members.sum_of_deviations(back.working(call.x), 2 * per_freedom(back, members, call), {}));
}

// As in PyTorch, equal elements have a gradient of 0.
void pull_back_deviation(Pullback& back, const Members& members, const SummaryCall& call) {
  const Tensor is_flat = back.result() == 0;
  back.add(call.x, members.sum_of_deviations(back.working(call.x), where(is_flat, 0, per_freedom(back, members, call)),
                                             where(is_flat, 1, back.result())));
}

// The extreme is found again, since a stored one may have been rounded and equal no element.
void pull_back_extreme(Pullback& back, const Members& members, const SummaryCall& call) {
  const Tensor x = back.working(call.x);
  back.add(call.x, members.shared_among_equals(x, members.statistic({call.summary, x}), back.cotangent()));
}

void pull_back_first_or_last(Pullback& back, const Members& members, const SummaryCall& call) {
  const Tensor size = element_count_of(call.x, normalize_axes({}, call.x.rank()));
  const Tensor places = reshape(astype(arange(size), DType::Float64), extents_of(call.x));
  back.add(call.x, members.shared_among_equals(places, members.statistic({call.summary, places}), back.cotangent()));
}

void pull_back_quantile(Pullback& back, const Members& members, const SummaryCall& call) {
  const Tensor x = back.working(call.x);
  const auto part = [&](QuantilePart which) {
    SummaryCall own = call;
    own.x = x;
    own.part = which;
    return members.statistic(own);
  };
  const Tensor g = back.cotangent();
  const Tensor lower = part(QuantilePart::Lower);
  const Tensor upper = part(QuantilePart::Upper);
  const Tensor weight = part(QuantilePart::Weight);
  if (back.wants(call.x) && call.part != QuantilePart::Weight) {
    const Tensor share = call.part == QuantilePart::Whole ? weight : Tensor(call.part == QuantilePart::Upper ? 1 : 0);
    const Tensor gradient =
        members.shared_among_equals(x, lower, g * (1 - share)) + members.shared_among_equals(x, upper, g * share);
    back.add(call.x, gradient.rank() > x.rank() ? sum(gradient, {.axis = 0}) : gradient);
  }
  const std::optional<double> offset = rank_slope_offset(call.method);
  if (!call.q || !back.wants(*call.q) || !offset || call.part == QuantilePart::Lower ||
      call.part == QuantilePart::Upper)
    return;
  const Tensor slope = (members.count(x) + *offset) / (call.summary == Summary::Percentile ? 100 : 1);
  const Tensor gradient =
      where(weight > 0, g * slope * (call.part == QuantilePart::Whole ? upper - lower : Tensor(1)), 0);
  back.add(*call.q,
           sum(gradient, {.axis = list_of(normalize_axes({}, g.rank()) & ~normalize_axes({}, call.q->rank()))}));
}

void pull_back_skew(Pullback& back, const Members& members, const SummaryCall& call) {
  const Tensor x = back.working(call.x);
  const Tensor n = members.count(x);
  const Tensor correction = call.is_biased ? Tensor(1) : where(n > 2, sqrt(n * (n - 1)) / (n - 2), 1);
  pull_back_standard_moment(back, members, call.x, 3 * back.cotangent() * correction,
                            {members.statistic({Summary::Skew, x})},
                            [](const Tensor& z, const Tensors& skew) { return z * (z - skew[0]) - 1; });
}

void pull_back_kurtosis(Pullback& back, const Members& members, const SummaryCall& call) {
  const Tensor x = back.working(call.x);
  const Tensor n = members.count(x);
  const Tensor correction = call.is_biased ? Tensor(1) : where(n > 3, (n + 1) * (n - 1) / ((n - 2) * (n - 3)), 1);
  const Tensors moments = {members.statistic({Summary::Skew, x}),
                           members.statistic({.summary = Summary::Kurtosis, .x = x, .is_excess = false})};
  pull_back_standard_moment(back, members, call.x, 4 * back.cotangent() * correction, moments,
                            [](const Tensor& z, const Tensors& m) { return z * (square(z) - m[1]) - m[0]; });
}

void pull_back_covariance(Pullback& back, const Members& members, const SummaryCall& call) {
  const Tensor weight = per_freedom(back, members, call);
  const Tensor y = call.y.value_or(call.x);
  for (const auto& [own, other] : {std::pair(call.x, y), std::pair(y, call.x)}) {
    if (back.wants(own)) back.add(own, members.sum_of_deviations(back.working(other), weight, {}));
  }
}

void pull_back_correlation(Pullback& back, const Members& members, const SummaryCall& call) {
  const auto spread_of = [&](const Tensor& x) { return members.statistic({Summary::Std, back.working(x)}); };
  const Tensor y = call.y.value_or(call.x);
  for (const auto& [own, other] : {std::pair(call.x, y), std::pair(y, call.x)}) {
    if (!back.wants(own)) continue;
    const Tensor weight = back.cotangent() / (members.count(back.working(own)) * spread_of(own));
    back.add(own, members.sum_of_deviations(back.working(other), weight, spread_of(other)) -
                      members.sum_of_deviations(back.working(own), weight * members.where_defined(back.result()),
                                                spread_of(own)));
  }
}

}  // namespace tilefold
