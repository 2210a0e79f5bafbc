#include "graph/statistic_steps.h"

#include "scalar/promotion.h"

namespace tilefold {

StatisticSteps::StatisticSteps(Graph& graph, DType elements, DType arithmetic)
    : graph_(graph),
      is_float_(is_float(arithmetic)),
      is_as_wide_(is_float_ && is_float(elements) && elements != DType::Float16 &&
                  bytes_of(compute_dtype(elements)) >= bytes_of(compute_dtype(arithmetic))) {}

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
