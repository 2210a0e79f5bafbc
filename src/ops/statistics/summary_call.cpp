#include "ops/statistics/summary_call.h"

#include "ops/numbers.h"
#include "ops/views.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "tilefold/elementwise.h"

namespace tilefold {

std::string_view name_of(Summary summary) { return info_of(summary).name; }

Summary summary_named(std::string_view name) { return row_named(kSummaries, name, "summary").key; }

SummaryCall SummaryCall::of(Summary summary, const Tensor& x, const std::optional<Tensor>& where,
                            const std::optional<Tensor>& ddof, const BasicParameters<Tensor>& with) {
  const Statistic::Family family = info_of(summary).statistic.family;
  const auto check = [&](std::string_view name, bool is_given, bool is_taken) {
    if (is_given != is_taken) fail<TypeError>("a {} {} {}", name_of(summary), is_given ? "takes no" : "needs", name);
  };
  check("y", with.y.has_value(), family == Statistic::Family::Joint);
  check("q", with.q.has_value(), family == Statistic::Family::Quantile);
  if (ddof) check("ddof", true, info_of(summary).takes_correction() || summary == Summary::Cov);
  check_is_number(ddof, "ddof");

  SummaryCall call{summary, x, with.y, with.q, where, ddof, with.method, with.bias, with.fisher};
  if (with.y) {
    const Tensor like = x == *with.y;
    call.x = broadcast_like(x, like, "x");
    call.y = broadcast_like(*with.y, like, "y");
  }
  if (with.q && with.q->rank() > 1) call.q = reshape(*with.q, {-1});
  // For the integers 0 and 1, NumPy does not interpolate.
  if (summary == Summary::Quantile && with.q && !is_float(with.q->dtype()) && with.method == QuantileMethod::Linear)
    call.method = QuantileMethod::Lower;
  return call;
}

Tensor SummaryCall::unflattened(const Tensor& result, const BasicParameters<Tensor>& with) {
  if (!with.q || with.q->rank() < 2) return result;
  return reshape(result, concat(extents_of(*with.q), slice(extents_of(result), 1, result.rank() - 1)));
}

DType SummaryCall::common_dtype() const { return y && !y->is_weak() ? promote(x.dtype(), y->dtype()) : x.dtype(); }

DType SummaryCall::dtype() const {
  if (q && is_discrete(method)) return x.dtype();
  if (q && !q->is_weak()) return promote(x.dtype(), mean_dtype(q->dtype()));
  return statistic().result_dtype(common_dtype());
}

Dims SummaryCall::result_shape(const Dims& of_one_level) const {
  check_mask(where, x, "where");
  if (!q || q->rank() == 0) return of_one_level;
  Dims shape = shape_of(*q);
  for (const int64_t extent : of_one_level) shape.push_back(extent);
  return shape;
}

Variables SummaryCall::variables(const Lowering& to, DType result, double default_ddof) const {
  const Number unless_given = Number::from_double(DType::Float64, summary == Summary::Cov ? 1 : default_ddof);
  const Term degrees = ddof ? to.graph().cast(to[*ddof], DType::Float64) : to.graph().constant(unless_given);
  return {to[x], to[y], to[q], degrees, result, method, is_biased, is_excess, part};
}

}  // namespace tilefold
