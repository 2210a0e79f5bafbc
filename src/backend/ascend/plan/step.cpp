#include "backend/ascend/plan/step.h"

#include <cmath>

#include "support/sequence.h"

namespace tilefold {
namespace {

/// Drops factors of 1, and multiplies where a division is by a power of two.
Function simplified(const Function& function) {
  return rewritten(function, [&](size_t at, const Values& values) -> std::optional<Value> {
    const Instruction& instruction = function.instructions[at];
    if (instruction.dtype != DType::Float32 || (instruction.op != Op::Mul && instruction.op != Op::Div)) return {};
    const Value x = values[instruction.slots[0]];
    const std::optional<Number> constant = values[instruction.slots[1]].constant();
    int exponent = 0;
    if (!constant || std::frexp(constant->as_double(), &exponent) != 0.5 || std::abs(exponent) > 120) return {};
    if (exponent == 1) return x;
    return instruction.op == Op::Div ? std::optional(x * (1 / constant->as_double())) : std::nullopt;
  });
}

Function with_multiply_adds(const Function& function) {
  const std::vector<Instruction>& all = function.instructions;
  const std::vector<int> uses = use_counts(function);
  return rewritten(function, [&](size_t at, const Values& values) -> std::optional<Value> {
    for (int side = 0; side < 2 && all[at].op == Op::Add && all[at].dtype == DType::Float32; ++side) {
      const Instruction& product = all[all[at].slots[side]];
      if (product.op == Op::Mul && uses[all[at].slots[side]] == 1)
        return fma(values[product.slots[0]], values[product.slots[1]], values[all[at].slots[1 - side]]);
    }
    return {};
  });
}

}  // namespace

Value PendingStep::read(const Places& words, DType dtype) {
  const std::pair key(words[0].area, words[0].plane);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  params_ = concat(std::move(params_), words);
  formula_.params.push_back(words[0]);
  return known_[key] = builder_.param(dtype);
}

Value PendingStep::read(const Place& place) { return read({place}, place.dtype); }

void PendingStep::write(const Places& words, Value value, std::string reducer) {
  if (reducer.empty()) known_[{words[0].area, words[0].plane}] = value;
  results_ = concat(std::move(results_), words);
  values_.push_back(value);
  formula_.results.push_back(words[0]);
  formula_.reducers.push_back(std::move(reducer));
}

VectorCall PendingStep::finish(bool contracts) const {
  auto formula = std::make_shared<StepFormula>(formula_);
  formula->function = simplified(builder_.finish(values_));
  return {.level = level_,
          .params = params_,
          .results = results_,
          .body = contracts ? with_multiply_adds(formula->function) : formula->function,
          .formula = formula};
}

}  // namespace tilefold
