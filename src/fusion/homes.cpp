#include "fusion/homes.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "fusion/fallback.h"
#include "graph/custom_definition.h"
#include "shape/canonical.h"

namespace tilefold {
namespace {

/// Depth first, which keeps the steps of one term together, and without recursion, since chains may be long.
std::vector<int> live_nodes(const BoundGraph& bound) {
  const Graph& graph = bound.graph;
  Terms roots;
  for (const Node& node : graph.nodes()) {
    if (node.as<CustomNode>() != nullptr) roots.push_back(node.result);
  }
  roots.insert(roots.end(), graph.outputs().begin(), graph.outputs().end());
  for (const Requirement& requirement : graph.requirements()) roots.push_back(requirement.holds);

  std::vector<int> order;
  std::vector<bool> is_seen(graph.nodes().size());
  std::vector<std::pair<int, int64_t>> path;  // Nodes, and the operand that each looks at next.
  const auto enter = [&](Term term) {
    if (!is_seen[term.node]) path.emplace_back(term.node, 0);
    is_seen[term.node] = true;
  };
  for (const Term& root : roots) {
    for (enter(root); !path.empty();) {
      const Node& node = graph.nodes()[path.back().first];
      const int64_t operand = path.back().second++;
      if (operand == std::ssize(node.operands) || node.is_known || bound.layouts[node.result.node].memory) {
        order.push_back(node.result.node);
        path.pop_back();
      } else if (reads_operand(node, operand)) {
        enter(node.operands[operand]);
      }
    }
  }
  return order;
}

class HomeFinder {
 public:
  HomeFinder(const BoundGraph& bound, int64_t most_state_scalars)
      : bound_(bound),
        most_state_scalars_(most_state_scalars),
        homes_{live_nodes(bound), std::vector<Homes::Entry>(bound.layouts.size())} {}

  Homes find() && {
    for (const int index : homes_.live) {
      const Node& node = bound_.graph.nodes()[index];
      if (!node.is_known && !bound_.layouts[index].memory) visit(node, homes_.entries[index]);
    }
    return std::move(homes_);
  }

 private:
  /// Sweeps share a stage only if they agree on this. One that must keep to a slower order would pass it on.
  struct Manner {
    auto operator<=>(const Manner&) const = default;

    bool is_ordered = false;
    bool is_reversed = false;
    bool is_exclusive = false;
    std::optional<Window> window = {};
    std::optional<int64_t> group_count = {};
    int labels = 0;
  };

  /// Level, manner, extents, R axes, and the order of the dimensions in memory.
  using Key = std::tuple<int, Manner, std::vector<int64_t>, uint64_t, std::vector<int64_t>>;

  struct Load {
    int64_t state_scalars = 0;
    int64_t cost = 0;
  };

  void visit(const Node& node, Homes::Entry& entry) {
    const auto* map = node.as<MapNode>();
    const int64_t cost = map != nullptr ? std::max<int64_t>(map->function.cost(), 1) : 0;
    entry.weight = cost;
    for (int64_t i = 0; i < std::ssize(node.operands); ++i) {
      if (!reads_operand(node, i)) continue;
      const Homes::Entry& operand = homes_.entries[node.operands[i].node];
      if (homes_.rank_of(operand.after) > homes_.rank_of(entry.after)) entry.after = operand.after;
      entry.weight = std::min(entry.weight + operand.weight, kMaxSweepCost);
    }
    if (const auto* reduce = node.as<ReduceNode>()) {
      const Monoid& monoid = reduce->reducer.monoid;
      const Manner manner{.is_ordered = !monoid.is_commutative,
                          .group_count = reduce->group_count,
                          .labels = reduce->group_count ? node.operands.back().node : 0};
      return join_stage(node, reduce->axes, std::ssize(monoid.identity), manner, entry);
    }
    if (const auto* scan = node.as<ScanNode>()) {
      const Scanner& scanner = scan->scanner;
      const Manner manner{scan->window ? !scanner.monoid.is_commutative : scanner.is_sequential, scan->is_reversed,
                          scan->is_exclusive, scan->window};
      return join_stage(node, AxisSet().set(scan->axis), std::ssize(scanner.monoid.identity), manner, entry);
    }
    if (const auto* custom = node.as<CustomNode>()) return add_custom_stage(node, custom->use, entry);
    if (entry.after == Homes::kNoStage || node.as<ResultNode>() != nullptr) return;
    int64_t& sweep_cost = loads_[entry.after].cost;
    // A range step needs the unbounded states, which exist only in their own stage.
    if (cost == 0 || sweep_cost < kMaxSweepCost || map->step) entry.map = home_map(node, entry.after);
    if (!entry.map) return;
    sweep_cost += cost;
    entry.weight = 0;
  }

  void add_custom_stage(const Node& node, const std::shared_ptr<const CustomUse>& use, Homes::Entry& entry) {
    const bool has_effects = use->op->args.side_effects;
    const int level = (std::max(homes_.rank_of(entry.after).first, has_effects ? effects_level_ : 0) | 1) + 1;
    if (has_effects) effects_level_ = level;
    entry = {static_cast<int>(homes_.stages.size())};
    homes_.stages.push_back({.shape = bound_.binding[node.result].shape,
                             .reduced = use->reduced,
                             .custom = CustomStage{use, {}, fallback_reason(bound_, homes_.live, node)}});
    homes_.levels.push_back(level);
    loads_.emplace_back();
  }

  void join_stage(const Node& node, AxisSet axes, int64_t scalars, const Manner& manner, Homes::Entry& entry) {
    const bool is_scan = node.as<ScanNode>() != nullptr;
    const NodeLayout& like = bound_.layouts[node.operands[0].node];
    auto [extents, map] = traversal_of_sweep(bound_, node);
    const Dims strides = map.strides_in(like.strides);
    AxisSet reduced;
    for (int64_t axis = 0; axis < extents.size(); ++axis) {
      IndexingMap::Walk& walk = map.walks[axis];
      if (walk.dimension == IndexingMap::kNone || !axes[walk.dimension]) continue;
      reduced.set(axis);
      if (!is_scan) walk = {};
    }
    if (node.is_series()) reduced = axes;
    if (manner.group_count.value_or(1) != 1) map.walks[list_of(axes)[0]] = {list_of(axes)[0], 1};

    // Scans have the odd levels, after the reductions of the same values, which their stores can then use.
    const int before = homes_.rank_of(entry.after).first;
    const int level = is_scan ? std::max((before + 1) | 1, 3) : (before | 1) + 1;
    const Dims order = memory_order(extents, {&strides, 1});
    const Key key{level, manner, {extents.begin(), extents.end()}, reduced.to_ullong(), {order.begin(), order.end()}};
    const auto open = open_stages_.find(key);
    if (open == open_stages_.end() || loads_[open->second].state_scalars + scalars > most_state_scalars_) {
      open_stages_[key] = static_cast<int>(homes_.stages.size());
      homes_.stages.push_back({extents, reduced, is_scan, manner.window, manner.group_count});
      homes_.levels.push_back(level);
      loads_.emplace_back();
    }
    entry = {open_stages_[key], map};
    loads_[entry.after].state_scalars += scalars;
  }

  /// All that the node takes from the stage must be at home there, and line up element for element.
  std::optional<IndexingMap> home_map(const Node& node, int stage) const {
    const auto& [shape, value, view] = bound_.binding[node.result];
    std::optional<IndexingMap> agreed;
    for (int64_t i = 0; i < std::ssize(node.operands); ++i) {
      const Homes::Entry& operand = homes_.entries[node.operands[i].node];
      if (operand.after != stage || !reads_operand(node, i)) continue;
      if (!operand.map) return std::nullopt;
      const Dims& from = bound_.binding[node.operands[i]].shape;
      if (node.as<ReshapeNode>() != nullptr)
        return operand.map->reshaped(outputs_shape(homes_.stages[stage]), from, shape);
      const auto forward = view.value_or(IndexingMap::trailing(from, shape.size())).inverse(shape, from);
      if (!forward || (agreed && *agreed != operand.map->then(*forward))) return std::nullopt;
      agreed = operand.map->then(*forward);
    }
    return agreed;
  }

  const BoundGraph& bound_;
  int64_t most_state_scalars_;
  Homes homes_;
  std::map<Key, int> open_stages_;
  std::vector<Load> loads_;
  int effects_level_ = 0;  ///< Of the latest operation with side effects, which keep their order.
};

}  // namespace

Homes find_homes(const BoundGraph& bound, int64_t most_state_scalars) {
  return HomeFinder(bound, most_state_scalars).find();
}

Traversal traversal_of_sweep(const BoundGraph& bound, const Node& node) {
  NodeLayout like = bound.layouts[node.operands[0].node];
  if (node.is_series()) like.seams.clear();
  return like.traversal();
}

bool reads_operand(const Node& node, int64_t operand) {
  if (const auto* map = node.as<MapNode>()) return (map->step ? map->step->function : map->function).reads(operand);
  if (node.as<CustomNode>() != nullptr) return true;
  return node.sweeps() ? operand > 0 : operand == 0;
}

Dims outputs_shape(const Placement::Draft& stage) {
  if (stage.is_scan) return stage.shape;
  Dims shape = stage.shape;
  for (const int64_t axis : list_of(stage.reduced)) shape[axis] = 1;
  if (stage.group_count) shape[list_of(stage.reduced)[0]] = *stage.group_count;
  return shape;
}

}  // namespace tilefold
