#include "fusion/placement.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <ranges>

#include "fusion/homes.h"
#include "shape/canonical.h"
#include "support/arithmetic.h"

namespace tilefold {
namespace {

/// Below this weight, computing a value again costs less than storing and loading it.
constexpr int64_t kMinWeightToKeep = 8;
/// Bounds the code that repeating a more expensive value adds.
constexpr int64_t kMaxRepeats = 4;
/// More streams than this get in each other's way, in registers and in the prefetcher.
constexpr int64_t kMaxLoads = 24;
constexpr int64_t kMaxStores = 8;

/// Whether a custom operation's result may be written to this array as it is.
bool suits_a_body(const Spec& out, const Node& node) {
  if (node.as<ResultNode>() == nullptr || out.dtype != node.result.dtype || out.byte_swapped) return false;
  return out.stride_bytes == Spec(out.dtype, out.shape).stride_bytes;
}

/// Whether a body may read this array as it is. `rank` is how many dimensions it sees.
bool suits_a_body(const NodeLayout& layout, size_t rank) {
  if (!layout.memory || layout.memory->is_index() || layout.memory->byte_swapped) return false;
  const int64_t bytes = bytes_of(layout.memory->dtype);
  const int64_t last = layout.shape.size() - 1;
  return std::ranges::all_of(layout.strides, [&](int64_t stride) { return stride % bytes == 0; }) &&
         (rank == 0 || layout.shape[last] == 1 || layout.strides[last] == bytes);
}

/// Works from the results back to the inputs, so that a node is placed once all its uses are known.
class Placer {
 public:
  Placer(const BoundGraph& bound, int64_t most_state_scalars, std::set<int> recomputed)
      : bound_(bound),
        graph_(bound.graph),
        homes_(find_homes(bound, most_state_scalars)),
        recomputed_(std::move(recomputed)),
        uses_of_(bound.layouts.size()) {
    for (const Placement::Draft& stage : homes_.stages)
      add_stage(stage, {homes_.rank_of(static_cast<int>(ranks_.size())), std::numeric_limits<int>::min()});
    for (const Node& node : graph_.nodes()) {
      if (const auto* input = node.as<InputNode>())
        result_.buffers.push_back({Buffer::Kind::Input, input->name, bound.binding.inputs()[input->index]});
    }
  }

  Placement place() && {
    add_results();
    for (const int node : homes_.live | std::views::reverse) visit(graph_.nodes()[node]);
    for (int stage = 0; stage < std::ssize(ranks_); ++stage) {
      if (!result_.stages[stage].sinks.empty() || result_.stages[stage].custom) result_.stage_order.push_back(stage);
    }
    std::ranges::sort(result_.stage_order, {}, [&](int stage) { return std::pair(ranks_[stage], stage); });
    return std::move(result_);
  }

 private:
  /// That of the folding stage which it is or follows, and then its turn among those that follow the same one.
  using Rank = std::pair<std::pair<int, int>, int>;

  struct Load {
    int64_t cost = 0;
    int64_t open_uses = 0;  ///< Those that are loads, or may yet be.
  };

  int add_stage(const Placement::Draft& stage, Rank rank) {
    result_.stages.push_back(stage);
    result_.sweeps.resize(2 * result_.stages.size());
    loads_.resize(result_.sweeps.size());
    ranks_.push_back(rank);
    return static_cast<int>(ranks_.size()) - 1;
  }

  int request(int node, int sweep, const IndexingMap& map) {
    for (const int use : uses_of_[node] | std::views::reverse) {
      if (result_.uses[use].sweep == sweep && result_.uses[use].map == map) return use;
    }
    if (!graph_.nodes()[node].is_known) ++loads_[sweep].open_uses;
    result_.uses.push_back({node, sweep, map});
    return uses_of_[node].emplace_back(static_cast<int>(result_.uses.size()) - 1);
  }

  Operand view_of(int64_t buffer, const IndexingMap& map, const Dims& strides, bool is_output) const {
    const Spec& spec = result_.buffers[buffer].spec;
    return {buffer, spec.dtype, spec.byte_swapped, map.offset_in(strides), map.strides_in(strides), is_output};
  }

  /// Results that need a reduction are placed first, so that the others can join them.
  void add_results() {
    const int64_t first_output = std::ssize(result_.buffers);
    std::vector<int64_t> order;
    for (const Term& output : graph_.outputs()) {
      const Spec* out = bound_.outs.empty() ? nullptr : bound_.outs[order.size()];
      result_.buffers.push_back({Buffer::Kind::Output, fmt::format("result {}", order.size()),
                                 out != nullptr ? *out : bound_.layouts[output.node].dense(output.dtype)});
      order.push_back(std::ssize(order));
    }
    std::ranges::sort(order, {}, [&](int64_t i) {
      return std::pair(homes_.entries[graph_.outputs()[i].node].after == Homes::kNoStage, i);
    });
    for (const int64_t i : order) {
      const int node = graph_.outputs()[i].node;
      const auto [stage, map] = stage_for_result(node);
      const int use = request(node, Placement::outputs_of(stage), map);
      result_.stages[stage].sinks.push_back(
          {use, view_of(first_output + i, map, result_.buffers[first_output + i].spec.stride_bytes, true)});
      // What the caller laid out is never read back, so that it has no say in the order of a reduction.
      if (bound_.outs.empty() || bound_.outs[i] == nullptr || suits_a_body(*bound_.outs[i], graph_.nodes()[node]))
        own_outputs_.emplace(node, use);
    }
    for (const Requirement& requirement : graph_.requirements()) {
      if (graph_[requirement.holds].is_known) continue;
      const auto [stage, map] = stage_for_result(requirement.holds.node);
      const int use = request(requirement.holds.node, Placement::outputs_of(stage), map);
      result_.stages[stage].sinks.push_back({use, {}, requirement.message});
    }
  }

  std::pair<int, IndexingMap> stage_for_result(int node) {
    const Homes::Entry& home = homes_.entries[node];
    if (home.map) return {home.after, *home.map};
    const NodeLayout& layout = bound_.layouts[node];
    const auto [extents, map] = layout.traversal();
    const Dims strides = map.strides_in(layout.strides);
    const Dims order = memory_order(extents, {&strides, 1});
    const auto fits = [&, &extents = extents](const ResultStage& open) {
      const Placement::Draft& draft = result_.stages[open.stage];
      return draft.shape == extents && open.order == order && std::ssize(draft.sinks) < kMaxStores &&
             (home.after == open.after || home.after == Homes::kNoStage);
    };
    if (const auto open = std::ranges::find_if(result_stages_, fits); open != result_stages_.end())
      return {open->stage, map};
    constexpr int kLast = std::numeric_limits<int>::max();
    result_stages_.push_back({add_stage({extents, {}}, {{kLast, 0}, 0}), home.after, order});
    return {result_stages_.back().stage, map};
  }

  void visit(const Node& node) {
    const int index = node.result.node;
    const NodeLayout& layout = bound_.layouts[index];
    const Homes::Entry& home = homes_.entries[index];
    if (node.sweeps()) return add_fold(node, home.after);
    if (const auto* custom = node.as<CustomNode>()) return add_custom(node, *custom->use, home.after);
    if (const auto* result = node.as<ResultNode>()) return visit_result(node, *result, home.after);
    if (copied_inputs_.contains(index)) store_for_bodies(node);
    if (node.as<ReshapeNode>() != nullptr && !layout.memory) return visit_reshape(node);

    const bool is_view = bound_.binding[node.result].view.has_value();
    const auto is_away = [&](int use) { return result_.uses[use].sweep != Placement::outputs_of(home.after); };
    const auto* map = node.as<MapNode>();
    if (node.is_known || layout.memory || is_view || (map != nullptr && map->is_inlined)) {
      for (const int use : uses_of_[index]) compute(use);
    } else if (home.map) {
      if (std::ranges::any_of(uses_of_[index], is_away)) store(node, home.after, *home.map);
      for (const int use : uses_of_[index]) compute(use);
    } else {
      visit_map(node);
    }
  }

  void add_fold(const Node& node, int stage) {
    const IndexingMap map = traversal_of_sweep(bound_, node).map;
    const int use = request(node.result.node, Placement::elements_of(stage), map);
    result_.stages[stage].folds.push_back(use);
    compute(use);
  }

  void visit_result(const Node& node, const ResultNode& result, int stage) {
    const int64_t buffer = buffer_for(node);
    write_argument(stage, *result.use, result.argument, buffer);
    load_from(buffer, node.result.node, {});
    for (const int use : uses_of_[node.result.node]) compute(use);
  }

  void write_argument(int stage, const CustomUse& use, int64_t argument, int64_t buffer) {
    const Spec& spec = result_.buffers[buffer].spec;
    result_.stages[stage].written.emplace(argument,
                                          view_of(buffer, use.map_to(argument, spec.shape), spec.stride_bytes, true));
  }

  void add_custom(const Node& node, const CustomUse& use, int stage) {
    // What nothing reads is written all the same.
    for (int64_t i = use.input_count; i < std::ssize(use.arguments); ++i) {
      if (result_.stages[stage].written.contains(i)) continue;
      const Spec spec(use.arguments[i].dtype, use.shape_of(i, result_.stages[stage].shape));
      write_argument(stage, use, i, add_temporary(fmt::format("t{}.{}", node.result.node, i), spec));
    }
    for (int64_t i = 0; i < use.input_count; ++i) {
      const Term input = node.operands[i];
      const IndexingMap map = use.map_to(i, bound_.binding[input].shape);
      if (graph_[input].is_known || graph_[input].as<ResultNode>() != nullptr ||
          suits_a_body(bound_.layouts[input.node], use.arguments[i].axes.count())) {
        result_.stages[stage].inputs.push_back(request(input.node, Placement::elements_of(stage), map));
      } else {
        result_.stages[stage].inputs.push_back(copied_inputs_[input.node].emplace_back(result_.uses.size()));
        result_.uses.push_back({input.node, Placement::elements_of(stage), map});
      }
    }
  }

  /// In row-major order, and by the stage that has the node at home, if there is one.
  void store_for_bodies(const Node& node) {
    const int index = node.result.node;
    const Homes::Entry& home = homes_.entries[index];
    const Spec spec(node.result.dtype, bound_.layouts[index].shape);
    const int64_t buffer = add_temporary(fmt::format("t{}", index), spec);
    const Traversal traversal = bound_.layouts[index].traversal();
    const IndexingMap map = home.map.value_or(traversal.map);
    const int stage = home.map ? home.after : add_map_stage(index, traversal.extents, false);
    const int use = request(index, Placement::outputs_of(stage), map);
    result_.stages[stage].sinks.push_back({use, view_of(buffer, map, spec.stride_bytes, true)});
    for (const int input : copied_inputs_[index])
      result_.uses[input].load = view_of(buffer, result_.uses[input].map, spec.stride_bytes, false);
  }

  void visit_map(const Node& node) {
    const int index = node.result.node;
    const std::vector<int>& uses = uses_of_[index];
    const auto size = static_cast<double>(checked_product(bound_.layouts[index].shape));
    double evaluations = 0;
    bool is_forced = std::ssize(uses) > kMaxRepeats;
    bool overflows = false;
    for (const int use : uses) {
      const int sweep = result_.uses[use].sweep;
      const auto points = static_cast<double>(checked_product(space_of(sweep)));
      evaluations += points;
      overflows = overflows || is_full(sweep);
      is_forced = is_forced || overflows || points > 2 * size;
    }
    const bool is_recomputed = recomputed_.contains(index);
    // Only a sweep over outputs checks a statistic for doubt.
    const auto* map = node.as<MapNode>();
    const bool needs_sweep_over_outputs =
        map != nullptr && map->step && std::ranges::any_of(uses, [&](int use) {
          return result_.uses[use].sweep == Placement::elements_of(result_.uses[use].sweep / 2);
        });
    const bool is_worth_storing =
        homes_.entries[index].weight >= kMinWeightToKeep && (is_forced || (evaluations > size && !is_recomputed));
    if (is_worth_storing || needs_sweep_over_outputs) {
      const Traversal traversal = bound_.layouts[index].traversal();
      const int64_t buffer = store(node, stage_to_store(index, traversal, overflows), traversal.map);
      if (!is_forced && !needs_sweep_over_outputs && result_.buffers[buffer].kind == Buffer::Kind::Temporary)
        result_.kept.push_back({index, buffer});
    } else if (is_recomputed) {
      for (const Term& operand : node.operands) recomputed_.insert(operand.node);
    }
    for (const int use : uses) compute(use);
  }

  /// Where a use does not lead through the reshape, its operand is stored in row-major order.
  void visit_reshape(const Node& node) {
    const int index = node.result.node;
    const NodeLayout& operand = bound_.layouts[node.operands[0].node];
    const auto leads_through = [&](int use) { return operand_map(node, 0, result_.uses[use]).has_value(); };
    const bool is_stored = !std::ranges::all_of(uses_of_[index], leads_through);
    if (const Homes::Entry& home = homes_.entries[index]; is_stored && home.map) {
      store(node, home.after, *home.map);
    } else if (is_stored) {
      const int64_t buffer = buffer_for(node);
      const auto [extents, map] = operand.traversal();
      const int stage = add_map_stage(index, extents, false);
      const int use = request(node.operands[0].node, Placement::outputs_of(stage), map);
      result_.stages[stage].sinks.push_back(
          {use, view_of(buffer, map, Spec(node.result.dtype, operand.shape).stride_bytes, true)});
      load_from(buffer, index, {});
    }
    for (const int use : uses_of_[index]) compute(use);
  }

  /// Has the stage store the node, and every other sweep load it.
  int64_t store(const Node& node, int stage, const IndexingMap& map) {
    const int64_t buffer = buffer_for(node);
    const int use = request(node.result.node, Placement::outputs_of(stage), map);
    result_.stages[stage].sinks.push_back({use, view_of(buffer, map, result_.buffers[buffer].spec.stride_bytes, true)});
    load_from(buffer, node.result.node, use);
    return buffer;
  }

  /// A node that is a result anyway is stored once, there.
  int64_t buffer_for(const Node& node) {
    const int index = node.result.node;
    if (const auto own = own_outputs_.find(index); own != own_outputs_.end()) {
      std::vector<Placement::Sink>& sinks = result_.stages[result_.uses[own->second].sweep / 2].sinks;
      const auto sink = std::ranges::find(sinks, own->second, &Placement::Sink::use);
      const int64_t buffer = sink->store.value_or(Operand()).buffer;
      sinks.erase(sink);
      return buffer;
    }
    return add_temporary(fmt::format("t{}", index), bound_.layouts[index].dense(node.result.dtype));
  }

  int64_t add_temporary(std::string name, const Spec& spec) {
    result_.buffers.push_back({Buffer::Kind::Temporary, std::move(name), spec});
    return std::ssize(result_.buffers) - 1;
  }

  void load_from(int64_t buffer, int node, std::optional<int> producer) {
    for (const int use : uses_of_[node]) {
      Placement::Use& reader = result_.uses[use];
      if (use != producer) reader.load = view_of(buffer, reader.map, result_.buffers[buffer].spec.stride_bytes, false);
    }
  }

  /// Enters the use in its sweep, and asks for its operands there unless it is a load.
  void compute(int use) {
    Placement::Use entry = result_.uses[use];
    const Node& node = graph_.nodes()[entry.node];
    const NodeLayout& layout = bound_.layouts[entry.node];
    result_.sweeps[entry.sweep].push_back(use);
    if (layout.memory) {
      entry.load = layout.memory;
      entry.load->offset_bytes += entry.map.offset_in(layout.strides);
      entry.load->stride_bytes = entry.map.strides_in(layout.strides);
    }
    if (!entry.load && !node.is_known) {
      --loads_[entry.sweep].open_uses;
      if (const auto* map = node.as<MapNode>()) loads_[entry.sweep].cost += std::max<int64_t>(map->function.cost(), 1);
      for (int64_t i = 0; i < std::ssize(node.operands) && node.as<StateNode>() == nullptr; ++i) {
        const std::optional<IndexingMap> map = reads_operand(node, i) ? operand_map(node, i, entry) : std::nullopt;
        entry.operands.push_back(map ? std::optional(request(node.operands[i].node, entry.sweep, *map)) : std::nullopt);
      }
    }
    result_.uses[use] = std::move(entry);
  }

  std::optional<IndexingMap> operand_map(const Node& node, int64_t operand, const Placement::Use& use) const {
    const auto& [shape, value, view] = bound_.binding[node.result];
    const Dims& from = bound_.binding[node.operands[operand]].shape;
    if (node.as<ReshapeNode>() != nullptr) return use.map.reshaped(space_of(use.sweep), shape, from);
    return use.map.then(view ? *view : IndexingMap::trailing(from, shape.size()));
  }

  Dims space_of(int sweep) const {
    const Placement::Draft& stage = result_.stages[sweep / 2];
    return sweep == Placement::elements_of(sweep / 2) ? stage.shape : outputs_shape(stage);
  }

  /// A map for the node's sake. It runs before the others that follow the same reduction, which may need it.
  int add_map_stage(int node, const Dims& extents, bool takes_overflow) {
    const int after = homes_.entries[node].after;
    const int stage = add_stage({extents, {}}, {homes_.rank_of(after), -static_cast<int>(ranks_.size())});
    first_maps_[after] = {stage, takes_overflow};
    return stage;
  }

  /// Values that flow together share a stage, or all that they have in common would have to be stored too.
  int stage_to_store(int node, const Traversal& traversal, bool overflows) {
    if (const auto first = first_maps_.find(homes_.entries[node].after); first != first_maps_.end()) {
      const auto [stage, takes_overflow] = first->second;
      bool is_related = overflows && takes_overflow;
      bool fits = result_.stages[stage].shape == traversal.extents && !is_full(Placement::outputs_of(stage));
      for (const int use : uses_of_[node]) {
        if (result_.uses[use].sweep != Placement::outputs_of(stage)) continue;
        is_related = true;
        fits = fits && result_.uses[use].map == traversal.map;
      }
      if (is_related && fits) return stage;
    }
    return add_map_stage(node, traversal.extents, overflows);
  }

  bool is_full(int sweep) const { return loads_[sweep].cost >= kMaxSweepCost || loads_[sweep].open_uses > kMaxLoads; }

  struct ResultStage {
    int stage = 0;
    int after = Homes::kNoStage;
    Dims order;
  };
  struct MapStage {
    int stage = 0;
    bool takes_overflow = false;  ///< From a sweep that is full.
  };

  const BoundGraph& bound_;
  const Graph& graph_;
  Homes homes_;
  std::set<int> recomputed_;
  Placement result_;
  std::vector<std::vector<int>> uses_of_;
  std::vector<Load> loads_;
  std::vector<Rank> ranks_;
  std::vector<ResultStage> result_stages_;
  std::map<int, int> own_outputs_;                 ///< For a node that is a result, the use that stores it.
  std::map<int, std::vector<int>> copied_inputs_;  ///< By node: the uses of custom stages that need it stored.
  std::map<int, MapStage> first_maps_;             ///< By the folding stage that they follow.
};

}  // namespace

Placement place(const BoundGraph& bound, int64_t most_state_scalars, const std::set<int>& recomputed) {
  return Placer(bound, most_state_scalars, recomputed).place();
}

}  // namespace tilefold
