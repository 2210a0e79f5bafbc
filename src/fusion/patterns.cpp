#include "fusion/patterns.h"

#include <algorithm>
#include <utility>

#include "scalar/float_parts.h"

namespace tilefold {

bool applies(const Node& node, Op op) {
  const auto* map = node.as<MapNode>();
  if (map == nullptr || map->step) return false;
  const Function& function = map->function;
  const Instruction& last = function.instructions[function.results[0]];
  int64_t params = 0;
  for (const int operand : last.operands()) {
    const Instruction& own = function.instructions[operand];
    if (own.op != Op::Constant && (own.op != Op::Param || std::cmp_not_equal(own.immediate, params++))) return false;
  }
  return last.op == op && params == info_of(op).arity - (op == Op::Select ? 1 : 0);
}

bool is_masked_exponent(const Node& node) {
  if (!applies(node, Op::Select)) return false;
  const Function& function = node.as<MapNode>()->function;
  const Instruction& otherwise = function.instructions[function.instructions[function.results[0]].slots[2]];
  return otherwise.op == Op::Constant && Number{otherwise.dtype, otherwise.immediate}.as_double() == -kInfinity;
}

bool takes_a_sweep(const Graph& graph, Term term) {
  const std::vector<bool> is_needed = graph.needed_by({term});
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return is_needed[node.result.node] && !node.is_host_scalar && node.sweeps();
  });
}

}  // namespace tilefold
