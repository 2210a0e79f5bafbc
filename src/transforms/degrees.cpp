#include "transforms/degrees.h"

#include <algorithm>

namespace tilefold {
namespace {

/// The degrees of a tuple's first scalars. The last one stands for all that follow.
using Pattern = std::vector<int>;

struct Patterns {
  Pattern elements;
  Pattern carry;
  Pattern states;
};

/// The count, an origin, deviations from it, their squares, and the rest of a long origin.
Pattern of_moments() { return {0, 1, 1, 2, 1}; }

std::optional<Patterns> patterns_of(const Reducer& reducer) {
  const Monoid& monoid = reducer.monoid;
  const DType dtype = monoid.dtypes()[0];
  if (!is_float(dtype) || reducer.elements[0] != dtype) return std::nullopt;
  if (monoid.combine == moments_monoid(dtype).combine)
    return Patterns{reducer.elements.size() == monoid.identity.size() ? of_moments() : Pattern{1}, {}, of_moments()};
  if (monoid.op == Op::Add || monoid.combine == compensated_sum_monoid(dtype).combine) return Patterns{{1}, {}, {1}};
  return std::nullopt;
}

/// Those of algebra/scanners.h.
std::optional<Patterns> patterns_of(const Scanner& scanner) {
  if (scanner.name == "sum") return Patterns{{1}, {1}, {1}};
  if (scanner.name == "moments") return Patterns{of_moments(), of_moments(), of_moments()};
  // The state of a narrower recurrence is a float64 already.
  if (scanner.name == "recurrence" && scanner.finish.result_dtypes()[0] == DType::Float64)
    return Patterns{{0, 1}, {1}, {1}};
  if (scanner.name == "decaying sums") return Patterns{{0, 0, 0, 1}, {0, 0, 1}, {0, 0, 1}};
  return std::nullopt;
}

void append(std::vector<int>& degrees, const Pattern& pattern, const std::vector<DType>& dtypes) {
  for (size_t i = 0; i < dtypes.size(); ++i)
    degrees.push_back(is_float(dtypes[i]) ? pattern[std::min(i, pattern.size() - 1)] : 0);
}

bool is_never_negative(const Graph& graph, const Node& node, const Function& function, int value) {
  const Instruction& instruction = function.instructions[value];
  const auto holds_for = [&](int operand) { return is_never_negative(graph, node, function, operand); };
  const auto operands = instruction.operands();
  if (instruction.dtype == DType::Bool) return true;
  if (instruction.op == Op::Constant) return Number{instruction.dtype, instruction.immediate}.as_double() >= 0;
  if (instruction.op == Op::Param) return is_never_negative(graph, node.operands[instruction.immediate]);
  if (!is_float(instruction.dtype)) return false;
  if (instruction.op == Op::Select) return holds_for(operands[1]) && holds_for(operands[2]);
  if (instruction.op == Op::Cast) return holds_for(operands[0]);
  return instruction.op == Op::Abs || instruction.op == Op::Exp || instruction.op == Op::ExpNonpositive ||
         (instruction.op == Op::Mul && operands[0] == operands[1]);
}

}  // namespace

std::optional<SweepDegrees> degrees_of(const Node& sweep) {
  const auto* const reduce = sweep.as<ReduceNode>();
  const auto* const scan = sweep.as<ScanNode>();
  if (reduce == nullptr && scan == nullptr) return std::nullopt;
  const std::optional<Patterns> patterns =
      reduce != nullptr ? patterns_of(reduce->reducer) : patterns_of(scan->scanner);
  if (!patterns) return std::nullopt;
  SweepDegrees degrees{.operands = {0}, .states = {}};
  append(degrees.operands, patterns->elements,
         reduce != nullptr ? reduce->reducer.elements : scan->scanner.monoid.dtypes());
  if (scan != nullptr) append(degrees.operands, patterns->carry, scan->scanner.carry_dtypes());
  degrees.operands.resize(sweep.operands.size());
  append(degrees.states, patterns->states, sweep.state_dtypes());
  return degrees;
}

bool is_never_negative(const Graph& graph, Term x) {
  const Node& node = graph[x];
  const auto* const map = node.as<MapNode>();
  return map != nullptr && is_never_negative(graph, node, map->function, map->function.results[0]);
}

}  // namespace tilefold
