#include "fusion/fallback.h"

#include <algorithm>
#include <set>

#include "graph/custom_definition.h"

namespace tilefold {
namespace {

std::string reason_in_options(const CustomArgs& args) {
  if (args.side_effects) return "it has side effects, which must happen once";
  if (args.scratch_bytes > 0) return "it has a scratch buffer, which its parts could not share";
  if (args.sync_slots > 0) return "it has synchronisation slots, which its parts could not share";
  if (!args.in_place.empty()) return "it updates an operand in place";
  return args.bind ? "" : "binding is switched off for it";
}

/// By node: whether it is a host scalar that depends on one of the call's numbers.
std::vector<bool> run_time_numbers(const Graph& graph) {
  std::vector<bool> varies(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    varies[node.result.node] = node.as<ScalarNode>() != nullptr ||
                               (node.as<MapNode>() != nullptr && node.is_host_scalar &&
                                std::ranges::any_of(node.operands, [&](Term x) { return varies[x.node]; }));
  }
  return varies;
}

/// Follows the operation's results through views and element-wise steps. A tile must know which part of the final
/// store is its own, which it cannot if a slice on the way depends on the call's numbers.
std::string reason_in_consumers(const Graph& graph, const std::vector<int>& live, int custom) {
  const std::vector<bool> varies = run_time_numbers(graph);
  std::set<int> reached = {custom};
  for (const int index : live) {
    const Node& node = graph.nodes()[index];
    const bool follows = std::ranges::any_of(node.operands, [&](Term x) { return reached.contains(x.node); });
    if (!follows || node.is_host_scalar || node.sweeps() || node.as<CustomNode>() != nullptr) continue;
    const bool is_slice = node.as<SliceNode>() != nullptr || node.as<PickNode>() != nullptr;
    if (is_slice && std::ranges::any_of(node.operands, [&](Term x) { return varies[x.node]; }))
      return "its result is stored through a run-time slice";
    reached.insert(index);
  }
  return reached.size() > 1 ? "" : "it is a leaf with no store whose range its parts could follow";
}

std::string reason_in_shape(const CustomUse& use, const Dims& space) {
  bool can_split = false;
  bool is_empty = false;
  for (int64_t axis = 0; axis < space.size(); ++axis) {
    can_split = can_split || (!use.reduced[axis] && space[axis] > 1);
    is_empty = is_empty || space[axis] == 0;
  }
  if (std::cmp_equal(use.reduced.count(), use.rank())) return "it has only reduction axes";
  return can_split && !is_empty ? "" : "its shape is too small to split";
}

}  // namespace

std::string fallback_reason(const BoundGraph& bound, const std::vector<int>& live, const Node& node) {
  const CustomUse& use = *node.as<CustomNode>()->use;
  for (const std::string& reason :
       {reason_in_options(use.op->args), use.obstacle, reason_in_shape(use, bound.binding[node.result].shape),
        reason_in_consumers(bound.graph, live, node.result.node)}) {
    if (!reason.empty()) return reason;
  }
  return use.op->args.check ? std::string(CustomStage::kBeingChecked) : "";
}

}  // namespace tilefold
