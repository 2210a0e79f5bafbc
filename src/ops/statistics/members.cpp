#include "ops/statistics/members.h"

#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "ops/views.h"
#include "scalar/float_parts.h"
#include "tilefold/scan.h"

namespace tilefold {
namespace {

class AxisMembers final : public Members {
 public:
  AxisMembers(AxisSet axes, AxisSet dropped, std::optional<Tensor> kept)
      : Members(std::move(kept)), axes_(axes), dropped_(dropped) {}

  Tensor count(const Tensor& x) const override {
    return kept() ? Members::count(x) : astype(element_count_of(x, axes_), x.dtype());
  }

  Tensor sum_for_results(const Tensors& elements, const Tensors& results, const PairTerm& term) const override {
    const int64_t rank = elements[0].rank();
    const Tensor terms = masked(term(elements, lined_up(results, rank)), kept());
    const int64_t levels = terms.rank() - rank;
    return squeeze(sum(terms, {.axis = list_of(axes_ << levels), .keepdims = true}), list_of(dropped_ << levels));
  }

  Tensor sum_for_elements(const Tensors& elements, const Tensors& results, const PairTerm& term) const override {
    const Tensor terms = masked(term(elements, lined_up(results, elements[0].rank())), kept());
    return terms.rank() > elements[0].rank() ? terms : broadcast_like(terms, elements[0], "a gradient");
  }

  /// Multiplies the products before and after each element, one axis at a time. With no division, zeros and a product
  /// that underflows need no care.
  Tensor sum_of_cofactors(const Tensor& x, const Tensor& weight) const override {
    Tensor factors = masked(x, kept(), 1);
    Tensor others = 1;
    for (const int64_t axis : list_of(axes_)) {
      others = others * cumprod(factors, {.axis = axis, .exclusive = true}) *
               cumprod(factors, {.axis = axis, .reverse = true, .exclusive = true});
      factors = prod(factors, {.axis = axis, .keepdims = true});
    }
    return sum_for_elements({x, others}, {weight}, [](const Tensors& e, const Tensors& r) { return e[1] * r[0]; });
  }

 private:
  Tensor statistic_with_mask(const SummaryCall& call) const override {
    TensorReduceArgs args{.axis = list_of(axes_), .keepdims = dropped_.none(), .where = call.where};
    switch (call.summary) {
      case Summary::Mean: return mean(call.x, args);
      case Summary::Std: return stddev(call.x, args);
      case Summary::Min: args.initial = kInfinity; return min(call.x, args);
      case Summary::Max: args.initial = -kInfinity; return max(call.x, args);
      default: return summarized(call, axes_, dropped_.none());
    }
  }

  Tensors lined_up(Tensors results, int64_t rank) const {
    for (Tensor& result : results) {
      const int64_t levels = result.rank() + static_cast<int64_t>(dropped_.count()) - rank;
      if (dropped_.any() && levels >= 0) result = expand_dims(result, list_of(dropped_ << levels));
    }
    return results;
  }

  AxisSet axes_;
  AxisSet dropped_;
};

}  // namespace

void Members::pull_back(Pullback& back, const SummaryCall& call) const {
  if (const auto rule = call.statistic().pull_back) rule(back, *this, call);
}

Tensor Members::statistic(SummaryCall call) const {
  call.where = kept_;
  return where_defined(statistic_with_mask(call));
}

Tensor Members::count(const Tensor& x) const {
  return sum_for_results({x}, {}, [](const Tensors& e, const Tensors& /*r*/) { return working_zeros(e[0]) + 1; });
}

Tensor Members::sum_of_weights(const Tensor& x, const Tensor& weight) const {
  return sum_for_elements({x}, {weight}, [](const Tensors& /*e*/, const Tensors& r) { return r[0]; });
}

Tensor Members::sum_of_deviations(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& scale) const {
  const Tensors results = concat(centre_of(x), Tensors{weight}, scale ? Tensors{*scale} : Tensors());
  return sum_for_elements({cleaned(x)}, results, [&](const Tensors& e, const Tensors& r) {
    const Tensor deviation = e[0] - r[0] - r[1];
    return r[2] * (scale ? deviation / r[3] : deviation);
  });
}

// The zeros are counted apart. Their sum is 0, but has the slope that second derivatives need.
Tensor Members::sum_of_cofactors(const Tensor& x, const Tensor& weight) const {
  const Tensor wide = astype(cleaned(x), DType::Float64);
  const Tensor zeros = sum_for_results(
      {wide}, {}, [](const Tensors& e, const Tensors& /*r*/) { return astype(e[0] == 0, DType::Float64); });
  const Tensor zero_sum =
      sum_for_results({wide}, {}, [](const Tensors& e, const Tensors& /*r*/) { return where(e[0] == 0, e[0], 0); });
  const Tensor rest = statistic({Summary::Prod, where(wide == 0, 1, wide)});
  return sum_for_elements({wide}, {zeros, zero_sum, rest, weight}, [](const Tensors& e, const Tensors& r) {
    const Tensor is_zero = e[0] == 0;
    const Tensor other_zeros = r[0] - is_zero;
    const Tensor from_zeros = where(other_zeros == 0, 1, where(other_zeros == 1, r[1] - where(is_zero, e[0], 0), 0));
    return r[3] * from_zeros * (r[2] / where(is_zero, 1, e[0]));
  });
}

Tensors Members::centre_of(const Tensor& x) const {
  const Tensor rounded = stop_gradient(statistic({Summary::Mean, x}));
  const Tensor rest =
      sum_for_results({cleaned(x)}, {rounded}, [](const Tensors& e, const Tensors& r) { return e[0] - r[0]; });
  return {rounded, rest / maximum(count(x), 1)};
}

Tensor Members::shared_among_equals(const Tensor& x, const Tensor& target, const Tensor& weight) const {
  const auto is_equal = [](const Tensors& e, const Tensors& r) { return e[0] == r[0] || (isnan(e[0]) && isnan(r[0])); };
  const Tensor ties = sum_for_results(
      {x}, {target}, [&](const Tensors& e, const Tensors& r) { return astype(is_equal(e, r), weight.dtype()); });
  return sum_for_elements({x}, {target, weight / maximum(ties, 1)},
                          [&](const Tensors& e, const Tensors& r) { return where(is_equal(e, r), r[1], 0); });
}

std::optional<Tensor> kept_elements(const SummaryCall& call, bool skips_nan) {
  std::optional<Tensor> kept = call.where;
  for (const std::optional<Tensor>& variable : {std::optional(call.x), call.y}) {
    if (variable && skips_nan) kept = kept ? *kept && !isnan(*variable) : !isnan(*variable);
  }
  return kept;
}

std::unique_ptr<Members> members_along_axes(AxisSet axes, AxisSet dropped, std::optional<Tensor> kept) {
  return std::make_unique<AxisMembers>(axes, dropped, std::move(kept));
}

}  // namespace tilefold
