#include "transforms/graph_copy.h"

namespace tilefold {

Graph GraphCopy::with(const Rule& rule) {
  for (const Node& node : old_.nodes()) copies_.push_back(copy_of(node, rule));
  for (Requirement requirement : old_.requirements()) {
    requirement.holds = at(requirement.holds);
    if (requirement.culprit) requirement.culprit = at(*requirement.culprit);
    new_.require(std::move(requirement));
  }
  for (const Term& output : old_.outputs()) new_.output(at(output));
  return std::move(new_);
}

const RangeStep* GraphCopy::step_of(const Node& node) {
  const auto* map = node.as<MapNode>();
  return map != nullptr && map->step ? &*map->step : nullptr;
}

Terms GraphCopy::operands_of(const Node& node) const {
  Terms operands;
  for (const Term& operand : node.operands) operands.push_back(at(operand));
  return operands;
}

Terms GraphCopy::copy_of(const Node& node, const Rule& rule) {
  const Term& result = node.result;
  if (const auto* input = node.as<InputNode>()) return {new_.input(input->name, result.dtype, result.rank)};
  if (node.as<ScalarNode>() != nullptr) return {new_.scalar(result.dtype)};
  if (const auto* state = node.as<StateNode>()) return {copies_[node.operands[0].node][state->index]};
  const RangeStep* const step = step_of(node);
  if (const auto statistic = step != nullptr && step->ends_statistic() ? rule(node, *step) : std::nullopt) {
    rewritten_.insert(result.node);
    return {*statistic};
  }
  Node copy = node;
  // What corrects for an exponent is no longer idle.
  auto* const map = std::get_if<MapNode>(&copy.kind);
  if (map != nullptr && map->neutral && !map->step && rewritten_.contains(node.operands[0].node)) map->neutral.reset();
  return new_.adopt(std::move(copy), operands_of(node));
}

}  // namespace tilefold
