#pragma once

#include <map>

#include "backend/ascend/plan/vector_calls.h"
#include "scalar/builder.h"

namespace tilefold {

/// A function of values in local memory that is being built, and that will become one or more vector calls.
class PendingStep {
 public:
  explicit PendingStep(Level level) : level_(level) {}

  Level level() const { return level_; }
  Builder& builder() { return builder_; }
  bool has_results() const { return !results_.empty(); }

  /// A parameter that takes one place for each of its words, or one for both of a 64-bit integer's. For a place
  /// that this step writes, it is the value that is written.
  Value read(const Places& words, DType dtype);
  Value read(const Place& place);
  /// `reducer` names what folds the value. Such values come last.
  void write(const Places& words, Value value, std::string reducer = {});

  /// The call, with its body not yet legalised. With `contracts`, a product that only one sum uses is not rounded.
  VectorCall finish(bool contracts) const;

 private:
  Level level_;
  Builder builder_;
  Places params_;
  Places results_;
  Values values_;
  StepFormula formula_;
  std::map<std::pair<Area, int64_t>, Value> known_;
};

}  // namespace tilefold
