#include "fusion/epilogues.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "fusion/fallback.h"
#include "graph/custom_definition.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// The nodes that some result needs. The order is depth first, which keeps the steps of each subexpression together.
/// It does not recurse, because a chain of nodes may be thousands long.
std::vector<int> live_nodes(const BoundGraph& bound) {
  const Graph& graph = bound.graph;
  Terms roots;
  for (const Node& node : graph.nodes()) {
    if (node.as<CustomNode>() != nullptr) roots.push_back(node.result);
  }
  roots = concat(roots, graph.results_and_checks());

  std::vector<int> order;
  std::vector<bool> is_seen(graph.nodes().size());
  std::vector<std::pair<int, int64_t>> path;  // Each node, and which of its operands to visit next.
  const auto enter = [&](Term term) {
    if (!is_seen[term.node]) path.emplace_back(term.node, 0);
    is_seen[term.node] = true;
  };
  for (const Term& root : roots) {
    for (enter(root); !path.empty();) {
      const Node& node = graph.nodes()[path.back().first];
      const int64_t operand = path.back().second++;
      if (operand == std::ssize(node.operands) || node.is_host_scalar || bound.layouts[node.result.node].memory) {
        order.push_back(node.result.node);
        path.pop_back();
      } else if (reads_operand(node, operand)) {
        enter(node.operands[operand]);
      }
    }
  }
  return order;
}

/// Whether an element of the result comes from another index than its own, in a way that no view can express.
bool moves_elements(const Node& node) {
  return node.as<ConcatenateNode>() != nullptr || node.as<GatherNode>() != nullptr;
}

bool ignores_seams(const Node& node) { return node.is_series() || node.as<SortNode>() != nullptr; }

class EpilogueFinder {
 public:
  /// By node: the level that a reduction waits for.
  using Delays = std::map<int, int>;

  EpilogueFinder(const BoundGraph& bound, int64_t max_state_scalars, Delays delays)
      : bound_(bound),
        max_state_scalars_(max_state_scalars),
        delays_(std::move(delays)),
        epilogues_{live_nodes(bound), std::vector<Epilogues::Entry>(bound.layouts.size())} {
    for (const int index : epilogues_.live) {
      const Node& node = bound_.graph.nodes()[index];
      if (!node.is_host_scalar && !bound_.layouts[index].memory) visit(node, epilogues_.entries[index]);
      if (bound_.isolated.stored.contains(index)) epilogues_.entries[index].weight = 0;
    }
  }

  Epilogues take() && { return std::move(epilogues_); }

  /// A stage of reductions that no other stage needs can wait for a later one that reads the same inputs anyway.
  Delays possible_delays() const {
    Delays delays;
    std::optional<std::vector<StageNeeds>> needs;
    for (const auto& [key, early] : open_stages_) {
      for (const auto& [other, late] : open_stages_) {
        if (other.first <= key.first || other.second != key.second || !is_plain_fold(early) || !is_plain_fold(late))
          continue;
        if (!needs) needs = needs_of_stages();
        const StageNeeds& own = (*needs)[early];
        if (own.feeds_a_stage || own.inputs.empty() || !std::ranges::includes((*needs)[late].inputs, own.inputs) ||
            spent_[early].state_scalars + spent_[late].state_scalars > max_state_scalars_)
          continue;
        for (const int node : own.sweeps) delays[node] = other.first;
      }
    }
    return delays;
  }

 private:
  /// Reductions or scans share a stage only if they agree on all of this. Otherwise one that must visit its elements
  /// in index order would slow the others down.
  struct SweepStyle {
    auto operator<=>(const SweepStyle&) const = default;

    bool is_ordered = false;
    bool is_reversed = false;
    bool is_exclusive = false;
    std::optional<Window> window = {};
    std::optional<int64_t> group_count = {};
    int labels = 0;
    int isolated = 0;  ///< The node, if it shares its stage with no other.
  };

  /// The level; and the style, hints of the extents, R axes, and the order of the dimensions in memory.
  using Key = std::pair<int, std::tuple<SweepStyle, std::vector<int64_t>, uint64_t, std::vector<int64_t>>>;

  struct StageNeeds {
    std::vector<int> sweeps;  ///< Its nodes.
    std::set<int64_t> inputs;
    bool feeds_a_stage = false;
  };

  struct StageBudget {
    int64_t state_scalars = 0;
    int64_t cost = 0;
  };

  bool is_plain_fold(int stage) const { return std::holds_alternative<FoldStage>(epilogues_.stages[stage].kind); }

  std::vector<StageNeeds> needs_of_stages() const {
    std::vector<StageNeeds> needs(epilogues_.stages.size());
    std::vector<std::set<int>> reading_stages(bound_.layouts.size());
    for (const int index : epilogues_.live | std::views::reverse) {
      const Node& node = bound_.graph.nodes()[index];
      std::set<int>& readers = reading_stages[index];
      if (const std::optional<Operand>& memory = bound_.layouts[index].memory) {
        for (const int stage : readers) needs[stage].inputs.insert(memory->buffer);
        continue;
      }
      if (node.is_host_scalar) continue;
      if (node.sweeps() || node.as<CustomNode>() != nullptr) {
        const int stage = epilogues_.entries[index].after;
        needs[stage].sweeps.push_back(index);
        needs[stage].feeds_a_stage = needs[stage].feeds_a_stage || !readers.empty();
        readers = {stage};
      }
      for (int64_t i = 0; i < std::ssize(node.operands); ++i) {
        if (reads_operand(node, i)) reading_stages[node.operands[i].node].insert(readers.begin(), readers.end());
      }
    }
    return needs;
  }

  void visit(const Node& node, Epilogues::Entry& entry) {
    const auto* map = node.as<MapNode>();
    const int64_t cost = map != nullptr ? std::max<int64_t>(map->function.cost(), 1) : 0;
    entry.weight = node.as<GatherNode>() != nullptr ? info_of(Op::Load).cost : cost;
    for (int64_t i = 0; i < std::ssize(node.operands); ++i) {
      if (!reads_operand(node, i)) continue;
      const Epilogues::Entry& operand = epilogues_.entries[node.operands[i].node];
      if (epilogues_.rank_of(operand.after) > epilogues_.rank_of(entry.after)) entry.after = operand.after;
      entry.weight = std::min(entry.weight + operand.weight, kMaxSweepCost);
    }
    if (node.sweeps()) return add_sweep(node, entry);
    if (const auto* custom = node.as<CustomNode>()) return add_custom_stage(node, custom->use, entry);
    if (entry.after == Epilogues::kNoStage || node.as<ResultNode>() != nullptr || moves_elements(node)) return;
    int64_t& sweep_cost = spent_[entry.after].cost;
    // A range step must stay in the epilogue however long that grows. After an overflow it reads states with unbounded
    // exponents, and those exist only inside the stage.
    if (cost == 0 || sweep_cost < kMaxSweepCost || map->step) entry.epilogue = epilogue_map(node, entry.after);
    if (!entry.epilogue) return;
    sweep_cost += cost;
    entry.weight = 0;
  }

  void add_sweep(const Node& node, Epilogues::Entry& entry) {
    if (const auto* reduce = node.as<ReduceNode>()) {
      const Monoid& monoid = reduce->reducer.monoid;
      const bool is_isolated = bound_.isolated.sums.contains(node.result.node);
      const SweepStyle style{.is_ordered = !monoid.is_commutative,
                             .group_count = reduce->group_count,
                             .labels = reduce->group_count ? node.operands.back().node : 0,
                             .isolated = is_isolated || reduce->is_alone ? node.result.node : 0};
      const Stage::Kind kind = reduce->group_count ? Stage::Kind(ScatterStage{.group_count = *reduce->group_count})
                                                   : FoldStage{.is_matrix_product = is_isolated};
      return join_stage(node, kind, reduce->axes, std::ssize(monoid.identity), style, entry);
    }
    if (const auto* scan = node.as<ScanNode>()) {
      const Scanner& scanner = scan->scanner;
      const SweepStyle style{scan->window ? !scanner.monoid.is_commutative : scanner.is_sequential, scan->is_reversed,
                             scan->is_exclusive, scan->window};
      const Stage::Kind kind = scan->window ? Stage::Kind(WindowStage{.window = *scan->window}) : ScanStage();
      return join_stage(node, kind, AxisSet().set(scan->axis), std::ssize(scanner.monoid.identity), style, entry);
    }
    if (const auto* sort = node.as<SortNode>())
      return join_stage(node, SortStage{sort->query}, node.swept_axes(), 0, {.isolated = node.result.node}, entry);
  }

  void add_custom_stage(const Node& node, const std::shared_ptr<const CustomUse>& use, Epilogues::Entry& entry) {
    const bool has_effects = use->op->args.side_effects;
    const int level = (std::max(epilogues_.rank_of(entry.after).first, has_effects ? effects_level_ : 0) | 1) + 1;
    if (has_effects) effects_level_ = level;
    entry = {static_cast<int>(epilogues_.stages.size())};
    epilogues_.stages.push_back({.shape = bound_.binding[node.result].extents,
                                 .reduced = use->reduced,
                                 .kind = CustomStage{use, {}, fallback_reason(bound_, epilogues_.live, node)}});
    epilogues_.levels.push_back(level);
    spent_.emplace_back();
  }

  void join_stage(const Node& node, const Stage::Kind& kind, AxisSet axes, int64_t scalars, const SweepStyle& style,
                  Epilogues::Entry& entry) {
    const bool is_scan = node.as<ScanNode>() != nullptr;
    const NodeLayout& like = bound_.layouts[node.operands[0].node];
    auto [extents, map] = traversal_of_sweep(bound_, node);
    const Dims order = order_in_memory(extents, map.strides_in(like.strides));
    AxisSet reduced;
    for (int64_t axis = 0; axis < extents.size(); ++axis) {
      IndexingMap::Walk& walk = map.walks[axis];
      if (walk.dimension == IndexingMap::kNone || !axes[walk.dimension]) continue;
      reduced.set(axis);
      if (!is_scan) walk = {};
    }
    if (ignores_seams(node)) {
      reduced = axes;
      // The results have groups, slots or levels along some of these.
      for (const int64_t axis : list_of(axes)) {
        if (bound_.binding[node.result].shape[axis] != 1) map.walks[axis] = {axis, 1};
      }
    }

    // Scans take the odd levels, so that they run after reductions of the same values. In `cumsum(x) / sum(x)`, the
    // division can then be in the scan's epilogue.
    const int before = epilogues_.rank_of(entry.after).first;
    const int earliest = is_scan ? std::max((before + 1) | 1, 3) : (before | 1) + 1;
    const int level = delays_.contains(node.result.node) ? delays_.at(node.result.node) : earliest;
    const Dims hints = extents.hints();
    const Key key{level, {style, {hints.begin(), hints.end()}, reduced.to_ullong(), {order.begin(), order.end()}}};
    const auto open = open_stages_.find(key);
    if (open == open_stages_.end() || epilogues_.stages[open->second].shape != extents ||
        spent_[open->second].state_scalars + scalars > max_state_scalars_) {
      open_stages_[key] = static_cast<int>(epilogues_.stages.size());
      epilogues_.stages.push_back({extents, reduced, kind});
      epilogues_.levels.push_back(level);
      spent_.emplace_back();
    }
    entry = {open_stages_[key], map};
    spent_[entry.after].state_scalars += scalars;
  }

  /// A node joins the epilogue if every operand that depends on the stage is in it, and they line up element for
  /// element.
  std::optional<IndexingMap> epilogue_map(const Node& node, int stage) const {
    const Extents& shape = bound_.binding[node.result].extents;
    const std::optional<IndexingMap>& view = bound_.binding[node.result].view;
    std::optional<IndexingMap> agreed;
    for (int64_t i = 0; i < std::ssize(node.operands); ++i) {
      const Epilogues::Entry& operand = epilogues_.entries[node.operands[i].node];
      if (operand.after != stage || !reads_operand(node, i)) continue;
      if (!operand.epilogue || bound_.isolated.stored.contains(node.operands[i].node)) return std::nullopt;
      const Extents& from = bound_.binding[node.operands[i]].extents;
      if (node.as<ReshapeNode>() != nullptr)
        return operand.epilogue->reshaped(outputs_shape(epilogues_.stages[stage]), from, shape);
      // NOLINTNEXTLINE(readability-suspicious-call-argument): the map is from the result's shape to the operand's.
      const auto forward = view.value_or(IndexingMap::trailing(from, shape.size())).inverse(shape, from);
      if (!forward || (agreed && *agreed != operand.epilogue->then(*forward))) return std::nullopt;
      agreed = operand.epilogue->then(*forward);
    }
    return agreed;
  }

  const BoundGraph& bound_;
  int64_t max_state_scalars_;
  Delays delays_;
  Epilogues epilogues_;
  std::map<Key, int> open_stages_;
  std::vector<StageBudget> spent_;
  int effects_level_ = 0;  ///< The level of the latest operation with side effects. These must keep their order.
};

}  // namespace

Epilogues find_epilogues(const BoundGraph& bound, int64_t max_state_scalars) {
  EpilogueFinder earliest(bound, max_state_scalars, {});
  EpilogueFinder::Delays delays = earliest.possible_delays();
  return delays.empty() ? std::move(earliest).take()
                        : EpilogueFinder(bound, max_state_scalars, std::move(delays)).take();
}

Traversal traversal_of_sweep(const BoundGraph& bound, const Node& node) {
  NodeLayout like = bound.layouts[node.operands[0].node];
  if (ignores_seams(node)) like.seams.clear();
  return like.traversal();
}

bool reads_operand(const Node& node, int64_t operand) {
  if (const auto* map = node.as<MapNode>()) return (map->step ? map->step->function : map->function).reads(operand);
  if (node.as<CustomNode>() != nullptr || moves_elements(node)) return true;
  return node.sweeps() ? operand > 0 : operand == 0;
}

Extents outputs_shape(const Placement::Draft& stage) { return outputs_shape(stage.kind, stage.shape, stage.reduced); }

}  // namespace tilefold
