#pragma once

#include <functional>

#include "graph/graph.h"

namespace tilefold {

/// Writes the steps of a statistic as range steps, or as plain maps if its elements are too narrow to leave the range.
class StatisticSteps {
 public:
  using Body = std::function<Values(const Values&)>;

  /// The statistic takes elements of one dtype, and computes in another.
  StatisticSteps(Graph& graph, DType elements, DType arithmetic);

  /// Whether a statistic with this hazard gets range steps.
  bool may_meet(Hazard hazard) const { return hazard == Hazard::Product ? is_float_ : is_as_wide_; }

  /// A step between the elements and their fold, such as a square.
  Term inner(const Terms& operands, const std::function<Value(const Values&)>& body) const;
  /// From states to the statistic, in one step. `body` gives the results of RangeStep::function.
  Term last(Hazard hazard, const Terms& operands, const Body& body) const;

 private:
  Graph& graph_;
  bool is_float_;
  bool is_as_wide_;  ///< The elements have the range of the arithmetic.
};

}  // namespace tilefold
