#include "ops/statistics/steps.h"

#include "scalar/promotion.h"

namespace tilefold {
namespace {

bool spans_the_range(DType elements, DType arithmetic) {
  // The square of a 64-bit integer is at the end of float32's range.
  if (!is_float(elements)) return bytes_of(elements) == 8 && compute_dtype(arithmetic) == DType::Float32;
  return elements != DType::Float16 && bytes_of(compute_dtype(elements)) >= bytes_of(compute_dtype(arithmetic));
}

}  // namespace

StatisticSteps::StatisticSteps(Graph& graph, DType elements, DType arithmetic)
    : graph_(graph), is_float_(is_float(arithmetic)), is_as_wide_(is_float_ && spans_the_range(elements, arithmetic)) {}

Term StatisticSteps::inner(const Terms& operands, const std::function<Value(const Values&)>& body) const {
  if (!is_as_wide_) return graph_.inlined_map(operands, body);
  return graph_.range_step(RangeStep::Role::Inner, Hazard::Sum, operands,
                           [&](const Values& v) { return Values{body(v)}; });
}

Term StatisticSteps::last(Hazard hazard, const Terms& operands, const Body& body) const {
  if (may_meet(hazard)) return graph_.range_step(RangeStep::Role::Value, hazard, operands, body);
  return graph_.map(operands, [&](const Values& v) { return body(v)[0]; });
}

}  // namespace tilefold
