#include "fusion/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <ranges>

#include "fusion/epilogues.h"
#include "fusion/storing.h"

namespace tilefold {
namespace {

/// With more arrays than this in one sweep, the pointers no longer fit in registers and the prefetcher loses track.
constexpr int64_t kMaxLoads = 24;
/// Each region of a stage may need code of its own. This many suffice to pad three axes.
constexpr int64_t kMaxRegions = 27;

/// Whether a custom operation may write its result directly to this array.
bool suits_a_body(const Spec& out, const Node& node) {
  if (node.as<ResultNode>() == nullptr || out.dtype != node.result.dtype || out.byte_swapped) return false;
  return out.stride_bytes == Spec(out.dtype, out.shape).stride_bytes;
}

/// Whether a custom operation may read this array without a copy. Its body sees the last `rank` dimensions.
bool suits_a_body(const NodeLayout& layout, size_t rank) {
  if (!layout.memory || layout.memory->is_index() || layout.memory->byte_swapped) return false;
  const int64_t bytes = bytes_of(layout.memory->dtype);
  const int64_t last = layout.shape.size() - 1;
  return std::ranges::all_of(layout.strides, [&](const Extent& stride) { return stride % bytes == 0; }) &&
         (rank == 0 || layout.shape[last] == 1 || layout.strides[last] == bytes);
}

/// Works from the results back to the inputs, so that a node is placed once all its uses are known.
class Placer {
 public:
  Placer(const BoundGraph& bound, int64_t max_state_scalars, std::set<int> recomputed)
      : bound_(bound),
        graph_(bound.graph),
        epilogues_(find_epilogues(bound, max_state_scalars)),
        recomputed_(std::move(recomputed)),
        uses_of_(bound.layouts.size()) {
    result_.uses.reserve(2 * epilogues_.live.size());
    for (const Placement::Draft& stage : epilogues_.stages)
      add_stage(stage, {epilogues_.rank_of(static_cast<int>(ranks_.size())), std::numeric_limits<int>::min()});
    for (const Node& node : graph_.nodes()) {
      if (const auto* input = node.as<InputNode>())
        add_given(Buffer::Kind::Input, input->name, bound.binding.inputs()[input->index], node.result.node);
    }
  }

  Placement place() && {
    add_results();
    for (const int node : epilogues_.live | std::views::reverse) visit(graph_.nodes()[node]);
    for (int stage = 0; stage < std::ssize(ranks_); ++stage) {
      const Placement::Draft& draft = result_.stages[stage];
      if (!draft.sinks.empty() || std::holds_alternative<CustomStage>(draft.kind)) result_.stage_order.push_back(stage);
    }
    std::ranges::sort(result_.stage_order, {}, [&](int stage) { return std::pair(ranks_[stage], stage); });
    return std::move(result_);
  }

 private:
  /// Sort key: (the reduction that this stage is or follows, its position among that reduction's followers).
  using Rank = std::pair<std::pair<int, int>, int>;

  struct SweepBudget {
    int64_t cost = 0;
    int64_t open_uses = 0;  ///< The uses that are loads, or may still become loads.
  };

  int add_stage(const Placement::Draft& stage, Rank rank) {
    result_.stages.push_back(stage);
    result_.sweeps.resize(2 * result_.stages.size());
    spent_.resize(result_.sweeps.size());
    ranks_.push_back(rank);
    return static_cast<int>(ranks_.size()) - 1;
  }

  /// Returns the node's use in this sweep with this map, and adds it if it is new.
  int request(Placement::Use wanted) {
    for (const int index : uses_of_[wanted.node] | std::views::reverse) {
      Placement::Use& use = result_.uses[index];
      if (use.sweep != wanted.sweep || use.map != wanted.map || use.jumps != wanted.jumps) continue;
      use.region.extend_to(wanted.region);
      return index;
    }
    if (!graph_.nodes()[wanted.node].is_host_scalar) ++spent_[wanted.sweep].open_uses;
    std::vector<int>& uses = uses_of_[wanted.node];
    result_.uses.push_back(std::move(wanted));
    return uses.emplace_back(static_cast<int>(result_.uses.size()) - 1);
  }
  int request(int node, int sweep, const IndexingMap& map) { return request({node, sweep, map}); }

  /// `strides` are those with which the buffer holds the array that `map` leads to.
  Operand view_of(int64_t buffer, const IndexingMap& map, const Extents& strides, bool is_output) const {
    const Spec& spec = result_.buffers[buffer].spec;
    Operand view{.buffer = buffer, .dtype = spec.dtype, .byte_swapped = spec.byte_swapped, .is_output = is_output};
    view.set_layout(map.offset_in(strides), map.strides_in(strides));
    return view;
  }
  Operand load_of(int64_t buffer, const IndexingMap& map) const {
    return view_of(buffer, map, buffer_strides_[buffer], false);
  }
  Operand store_of(int64_t buffer, const IndexingMap& map) const {
    return view_of(buffer, map, buffer_strides_[buffer], true);
  }

  /// Adds a buffer whose layout the caller chose.
  void add_given(Buffer::Kind kind, std::string name, const Spec& spec, int node) {
    const Extents& shape = bound_.layouts[node].shape;
    result_.buffers.push_back({kind, std::move(name), spec, false, shape.if_symbolic()});
    buffer_strides_.push_back(strides_of(spec, shape));
  }

  int64_t add_buffer(Buffer::Kind kind, std::string name, DType dtype, const Extents& shape, const Extents& strides) {
    result_.buffers.push_back(
        {kind, std::move(name), {dtype, shape.hints(), strides.hints()}, false, shape.if_symbolic()});
    buffer_strides_.push_back(strides);
    return std::ssize(result_.buffers) - 1;
  }

  int64_t add_row_major_temporary(std::string name, DType dtype, const Extents& shape) {
    return add_buffer(Buffer::Kind::Temporary, std::move(name), dtype, shape, dense_strides(shape, bytes_of(dtype)));
  }

  /// Results that need a reduction are placed first, so that the other results can join their stages.
  void add_results() {
    const int64_t first_output = std::ssize(result_.buffers);
    std::vector<int64_t> order;
    for (const Term& output : graph_.outputs()) {
      const Spec* out = bound_.outs.empty() ? nullptr : bound_.outs[order.size()];
      const NodeLayout& layout = bound_.layouts[output.node];
      const std::string name = fmt::format("result {}", order.size());
      if (out != nullptr) {
        add_given(Buffer::Kind::Output, name, *out, output.node);
      } else {
        add_buffer(Buffer::Kind::Output, name, output.dtype, layout.shape, layout.dense(output.dtype));
      }
      order.push_back(std::ssize(order));
    }
    std::ranges::sort(order, {}, [&](int64_t i) {
      return std::pair(epilogues_.entries[graph_.outputs()[i].node].after == Epilogues::kNoStage, i);
    });
    for (const int64_t i : order) {
      const int node = graph_.outputs()[i].node;
      const auto [stage, map] = stage_for_result(node);
      const int use = request(node, Placement::outputs_of(stage), map);
      result_.stages[stage].sinks.push_back({use, store_of(first_output + i, map)});
      // No stage reads from the caller's `out`, so that its layout cannot change the order of a reduction.
      if (bound_.outs.empty() || bound_.outs[i] == nullptr || suits_a_body(*bound_.outs[i], graph_.nodes()[node]) ||
          bound_.isolated.stored.contains(node))
        own_outputs_.emplace(node, use);
    }
    for (const Requirement& requirement : graph_.requirements()) {
      if (graph_[requirement.holds].is_host_scalar) continue;
      const auto [stage, map] = stage_for_result(requirement.holds.node);
      const int use = request(requirement.holds.node, Placement::outputs_of(stage), map);
      result_.stages[stage].sinks.push_back({use, {}, requirement.message});
    }
  }

  std::pair<int, IndexingMap> stage_for_result(int node) {
    const Epilogues::Entry& entry = epilogues_.entries[node];
    if (entry.epilogue) return {entry.after, *entry.epilogue};
    const NodeLayout& layout = bound_.layouts[node];
    const auto [extents, map] = layout.traversal();
    const Dims order = order_in_memory(extents, map.strides_in(layout.strides));
    const auto fits = [&, &extents = extents](const ResultStage& open) {
      const Placement::Draft& draft = result_.stages[open.stage];
      return draft.shape == extents && open.order == order && std::ssize(draft.sinks) < kMaxStores &&
             (entry.after == open.after || entry.after == Epilogues::kNoStage);
    };
    if (const auto open = std::ranges::find_if(result_stages_, fits); open != result_stages_.end())
      return {open->stage, map};
    constexpr int kLast = std::numeric_limits<int>::max();
    result_stages_.push_back({add_stage({extents, {}}, {{kLast, 0}, 0}), entry.after, order});
    return {result_stages_.back().stage, map};
  }

  void visit(const Node& node) {
    const int index = node.result.node;
    const NodeLayout& layout = bound_.layouts[index];
    const Epilogues::Entry& entry = epilogues_.entries[index];
    if (node.sweeps()) return add_fold(node, entry.after);
    if (const auto* custom = node.as<CustomNode>()) return add_custom(node, *custom->use, entry.after);
    if (const auto* result = node.as<ResultNode>()) return visit_result(node, *result, entry.after);
    if (entry.epilogue && bound_.isolated.stored.contains(index)) return visit_isolated(node, *entry.epilogue);
    if (copied_inputs_.contains(index)) store_for_bodies(node, entry.epilogue);
    if (node.as<ReshapeNode>() != nullptr && !layout.memory) return visit_reshape(node);
    if (node.as<ConcatenateNode>() != nullptr) return visit_concatenation(node);

    const bool is_view = bound_.binding[node.result].view.has_value();
    const auto is_away = [&](int use) { return result_.uses[use].sweep != Placement::outputs_of(entry.after); };
    const auto* map = node.as<MapNode>();
    if (node.is_host_scalar || layout.memory || is_view || (map != nullptr && map->is_inlined)) {
      for (const int use : uses_of_[index]) compute(use);
    } else if (entry.epilogue) {
      if (std::ranges::any_of(uses_of_[index], is_away)) store(node, entry.after, *entry.epilogue);
      for (const int use : uses_of_[index]) compute(use);
    } else {
      visit_map(node);
    }
  }

  /// A matrix unit stores its result once, so all readers share that array, and custom bodies too if it suits them.
  void visit_isolated(const Node& node, const IndexingMap& epilogue) {
    const int index = node.result.node;
    const NodeLayout& layout = bound_.layouts[index];
    const bool suits_bodies =
        own_outputs_.contains(index) ||
        layout.dense(node.result.dtype) == dense_strides(layout.shape, bytes_of(node.result.dtype));
    if (copied_inputs_.contains(index) && !suits_bodies) store_for_bodies(node, std::nullopt);
    const int64_t buffer = store(node, epilogues_.entries[index].after, epilogue);
    for (const int input : suits_bodies ? copied_inputs_[index] : std::vector<int>())
      result_.uses[input].load = load_of(buffer, result_.uses[input].map);
    for (const int use : uses_of_[index]) compute(use);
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
    const IndexingMap map = use.map_to(argument, result_.buffers[buffer].spec.shape);
    result_.stages[stage].written.emplace(argument, store_of(buffer, map));
  }

  void add_custom(const Node& node, const CustomUse& use, int stage) {
    // The body also writes the results that no node reads, so those need buffers too.
    for (int64_t i = use.input_count; i < std::ssize(use.arguments); ++i) {
      if (result_.stages[stage].written.contains(i)) continue;
      const Extents shape = result_.stages[stage].shape.at(use.axes_of(i));
      const std::string name = fmt::format("t{}.{}", node.result.node, i);
      write_argument(stage, use, i, add_row_major_temporary(name, use.arguments[i].dtype, shape));
    }
    for (int64_t i = 0; i < use.input_count; ++i) {
      const Term input = node.operands[i];
      const IndexingMap map = use.map_to(i, bound_.binding[input].shape);
      if (graph_[input].is_host_scalar || graph_[input].as<ResultNode>() != nullptr ||
          suits_a_body(bound_.layouts[input.node], use.arguments[i].axes.count())) {
        result_.stages[stage].inputs.push_back(request(input.node, Placement::elements_of(stage), map));
      } else {
        result_.stages[stage].inputs.push_back(copied_inputs_[input.node].emplace_back(result_.uses.size()));
        result_.uses.push_back({input.node, Placement::elements_of(stage), map});
      }
    }
  }

  /// Stores a row-major copy of a node for the custom operations that read it. An epilogue node is stored by its own
  /// stage, and any other by a new map.
  void store_for_bodies(const Node& node, const std::optional<IndexingMap>& epilogue) {
    const int index = node.result.node;
    const int64_t buffer =
        add_row_major_temporary(fmt::format("t{}", index), node.result.dtype, bound_.layouts[index].shape);
    const Traversal traversal = bound_.layouts[index].traversal();
    const IndexingMap map = epilogue.value_or(traversal.map);
    const int stage = epilogue ? epilogues_.entries[index].after : add_map_stage(index, traversal.extents, false);
    const int use = request(index, Placement::outputs_of(stage), map);
    result_.stages[stage].sinks.push_back({use, store_of(buffer, map)});
    for (const int input : copied_inputs_[index]) result_.uses[input].load = load_of(buffer, result_.uses[input].map);
  }

  /// How often its sweep computes it.
  int64_t points_of(const Placement::Use& use) const {
    Extents shape = use.region.shape_in(space_of(use.sweep));
    const int stage = use.sweep / 2;
    if (!std::holds_alternative<SortStage>(result_.stages[stage].kind) || use.sweep != Placement::elements_of(stage))
      return shape.product().hint();
    // A sort computes its keys once for all the levels, and its levels once for all the keys.
    if (use.map.walks[0].dimension != IndexingMap::kNone) return shape[0].hint();
    shape[0] = 1;
    return shape.product().hint();
  }

  Demand demand_for(const Node& node) const {
    const int index = node.result.node;
    const std::vector<int>& uses = uses_of_[index];
    Demand demand{.weight = epilogues_.entries[index].weight,
                  .converts = std::ranges::any_of(node.operands, [&](Term x) { return x.dtype != node.result.dtype; }),
                  .elements = static_cast<double>(bound_.layouts[index].shape.product().hint()),
                  .uses = std::ssize(uses)};
    const auto sweep_of = [&](int use) { return result_.uses[use].sweep; };
    for (const int use : uses) {
      const int sweep = sweep_of(use);
      const auto points = static_cast<double>(points_of(result_.uses[use]));
      demand.evaluations += points;
      demand.max_evaluations_of_use = std::max(demand.max_evaluations_of_use, points);
      demand.max_uses_in_sweep = std::max<int64_t>(demand.max_uses_in_sweep, std::ranges::count(uses, sweep, sweep_of));
      demand.overflows_sweep = demand.overflows_sweep || is_full(sweep);
    }
    return demand;
  }

  /// Decides whether to store an element-wise node or to compute it at each use.
  void visit_map(const Node& node) {
    const int index = node.result.node;
    const std::vector<int>& uses = uses_of_[index];
    const Demand demand = demand_for(node);
    const bool is_recomputed = recomputed_.contains(index);
    // A statistic is checked for overflow only in a sweep over outputs, so its range step must be in one.
    const auto* map = node.as<MapNode>();
    const bool needs_sweep_over_outputs =
        map != nullptr && map->step && std::ranges::any_of(uses, [&](int use) {
          return result_.uses[use].sweep == Placement::elements_of(result_.uses[use].sweep / 2);
        });
    const bool must_store = needs_sweep_over_outputs || bound_.isolated.stored.contains(index);
    if (demand.is_worth_storing(is_recomputed) || must_store) {
      const Traversal traversal = bound_.layouts[index].traversal();
      const int64_t buffer = store(node, stage_to_store(index, traversal, demand.overflows_sweep), traversal.map);
      if (!demand.is_heavy() && !must_store && result_.buffers[buffer].kind == Buffer::Kind::Temporary)
        result_.kept.push_back({index, buffer});
    } else if (is_recomputed) {
      for (const Term& operand : node.operands) recomputed_.insert(operand.node);
    }
    for (const int use : uses) compute(use);
  }

  /// If some use cannot index through the reshape, the operand is stored in row-major order and read in the new shape.
  void visit_reshape(const Node& node) {
    const int index = node.result.node;
    const NodeLayout& operand = bound_.layouts[node.operands[0].node];
    const auto leads_through = [&](int use) { return operand_map(node, 0, result_.uses[use]).has_value(); };
    const bool is_stored = !std::ranges::all_of(uses_of_[index], leads_through);
    if (const Epilogues::Entry& entry = epilogues_.entries[index]; is_stored && entry.epilogue) {
      store(node, entry.after, *entry.epilogue);
    } else if (is_stored) {
      const int64_t buffer = buffer_for(node);
      const auto [extents, map] = operand.traversal();
      const int stage = add_map_stage(index, extents, false);
      const int use = request(node.operands[0].node, Placement::outputs_of(stage), map);
      result_.stages[stage].sinks.push_back(
          {use, view_of(buffer, map, dense_strides(operand.shape, bytes_of(node.result.dtype)), true)});
      load_from(buffer, index, {});
    }
    for (const int use : uses_of_[index]) compute(use);
  }

  /// A map that reads across a joint is cut there. For any other reader, a map that can be cut stores the whole.
  void visit_concatenation(const Node& node) {
    const int index = node.result.node;
    std::map<int, Cuts> cuts;
    const auto can_cut = [&](int use) {
      const Placement::Use& reader = result_.uses[use];
      const Placement::Draft& stage = result_.stages[reader.sweep / 2];
      Cuts& own = cuts.try_emplace(reader.sweep, stage.cuts).first->second;
      const auto parts = parts_read_by(reader, node);
      if (!parts) return false;
      for (const auto& part : *parts) own.add(part.value_or(Region()), stage.shape);
      return own.count() == 1 || (std::holds_alternative<tilefold::MapStage>(stage.kind) && own.count() <= kMaxRegions);
    };
    if (!std::ranges::all_of(uses_of_[index], can_cut)) {
      const Traversal traversal = bound_.layouts[index].traversal();
      store(node, add_map_stage(index, traversal.extents, false), traversal.map);
    }
    for (const int use : uses_of_[index]) compute(use);
  }

  std::optional<std::vector<std::optional<Region>>> parts_read_by(const Placement::Use& use, const Node& node) const {
    const int64_t dimension = std::get<ConcatenateNode>(node.kind).axis;
    std::vector<int64_t> lengths;
    lengths.reserve(node.operands.size());
    for (const Term& part : node.operands) lengths.push_back(bound_.binding[part].shape[dimension]);
    return regions_of_parts(use.map, use.region, space_of(use), space_of(use.sweep).size(), dimension, lengths);
  }

  /// Makes the stage store the node, and every other sweep load it.
  int64_t store(const Node& node, int stage, const IndexingMap& map) {
    const int64_t buffer = buffer_for(node);
    const int use = request(node.result.node, Placement::outputs_of(stage), map);
    result_.stages[stage].sinks.push_back({use, store_of(buffer, map)});
    load_from(buffer, node.result.node, use);
    return buffer;
  }

  /// The buffer to store a node in. If the node is also a result, that is the result's buffer, and the store that
  /// `add_results` planned is dropped.
  int64_t buffer_for(const Node& node) {
    const int index = node.result.node;
    if (const auto own = own_outputs_.find(index); own != own_outputs_.end()) {
      std::vector<Placement::Sink>& sinks = result_.stages[result_.uses[own->second].sweep / 2].sinks;
      const auto sink = std::ranges::find(sinks, own->second, &Placement::Sink::use);
      const int64_t buffer = sink->store.value_or(Operand()).buffer;
      sinks.erase(sink);
      return buffer;
    }
    const NodeLayout& layout = bound_.layouts[index];
    const auto isolated = bound_.isolated.stored.find(index);
    const DType dtype = isolated != bound_.isolated.stored.end() ? isolated->second : node.result.dtype;
    return add_buffer(Buffer::Kind::Temporary, fmt::format("t{}", index), dtype, layout.shape, layout.dense(dtype));
  }

  void load_from(int64_t buffer, int node, std::optional<int> producer) {
    for (const int use : uses_of_[node]) {
      Placement::Use& reader = result_.uses[use];
      if (use != producer) reader.load = load_of(buffer, reader.map);
    }
  }

  /// Appends the use to its sweep and, unless it is a load, requests its operands in the same sweep.
  void compute(int use) {
    Placement::Use entry = result_.uses[use];
    const Node& node = graph_.nodes()[entry.node];
    const NodeLayout& layout = bound_.layouts[entry.node];
    result_.sweeps[entry.sweep].push_back(use);
    if (layout.memory) {
      entry.load = layout.memory;
      entry.load->set_layout(layout.offset + entry.map.offset_in(layout.strides), entry.map.strides_in(layout.strides));
    }
    if (!entry.load && !node.is_host_scalar) {
      --spent_[entry.sweep].open_uses;
      if (const auto* map = node.as<MapNode>()) spent_[entry.sweep].cost += std::max<int64_t>(map->function.cost(), 1);
      request_operands(node, entry);
    }
    result_.uses[use] = std::move(entry);
  }

  void request_operands(const Node& node, Placement::Use& use) {
    if (node.as<StateNode>() != nullptr) return;
    if (const auto* joined = node.as<ConcatenateNode>()) return request_parts(node, joined->axis, use);
    if (const auto* gather = node.as<GatherNode>()) return request_table(node, gather->axes, use);
    for (int64_t i = 0; i < std::ssize(node.operands); ++i) {
      const std::optional<IndexingMap> map = reads_operand(node, i) ? operand_map(node, i, use) : std::nullopt;
      use.operands.emplace_back();
      if (map) use.operands[i] = request({node.operands[i].node, use.sweep, *map, use.jumps, use.region});
    }
  }

  void request_parts(const Node& node, int64_t dimension, Placement::Use& use) {
    const auto regions = parts_read_by(use, node);
    if (!regions) throw InternalError("a sweep cannot be cut at the joints of a concatenation");
    Placement::Draft& stage = result_.stages[use.sweep / 2];
    IndexingMap map = use.map;
    for (size_t i = 0; i < regions->size(); ++i) {
      const Extents& shape = bound_.binding[node.operands[i]].extents;
      if (const std::optional<Region>& region = (*regions)[i]) {
        stage.cuts.add(*region, stage.shape);
        use.parts.push_back(*region);
        use.operands.emplace_back(request({node.operands[i].node, use.sweep,
                                           map.then(IndexingMap::trailing(shape, shape.size())), use.jumps, *region}));
      }
      map.origin[dimension] += shape[dimension] * -1;
    }
  }

  /// The gather's only operand is the table, at one more jump for each array of indices.
  void request_table(const Node& node, const Dims& axes, Placement::Use& use) {
    const Extents& shape = bound_.binding[node.operands[0]].extents;
    IndexingMap kept = IndexingMap::trailing(shape, shape.size());
    for (const int64_t axis : axes) kept.walks[axis] = {};
    Placement::Use table{node.operands[0].node, use.sweep, use.map.then(kept), use.jumps, use.region};
    for (int64_t operand = 1; const int64_t axis : axes) {
      const Term indices = node.operands[operand++];
      if (shape[axis] == 1) continue;
      const IndexingMap map = use.map.then(IndexingMap::trailing(bound_.binding[indices].extents, shape.size()));
      table.jumps.push_back({request({indices.node, use.sweep, map, use.jumps, use.region}), shape[axis].hint()});
      table.map.walks.push_back({axis, 1});
    }
    spent_[use.sweep].cost += info_of(Op::Load).cost;
    use.operands = {request(std::move(table))};
  }

  std::optional<IndexingMap> operand_map(const Node& node, int64_t operand, const Placement::Use& use) const {
    const Extents& shape = bound_.binding[node.result].extents;
    const std::optional<IndexingMap>& view = bound_.binding[node.result].view;
    const Extents& from = bound_.binding[node.operands[operand]].extents;
    if (node.as<ReshapeNode>() == nullptr)
      return use.map.then(view ? *view : IndexingMap::trailing(from, shape.size()));
    const auto map = use.region.from_start(use.map).reshaped(use.region.shape_in(space_of(use)), shape, from);
    return map ? std::optional(use.region.from_origin(*map)) : std::nullopt;
  }

  Extents space_of(const Placement::Use& use) const {
    Extents space = space_of(use.sweep);
    for (const Placement::Jump& jump : use.jumps) space.push_back(jump.extent);
    return space;
  }

  Extents space_of(int sweep) const {
    const Placement::Draft& stage = result_.stages[sweep / 2];
    return sweep == Placement::elements_of(sweep / 2) ? stage.shape : outputs_shape(stage);
  }

  /// Adds a map stage to store the node. It runs first among the followers of the same reduction, because those were
  /// placed earlier and may need it.
  int add_map_stage(int node, const Extents& extents, bool takes_overflow) {
    const int after = epilogues_.entries[node].after;
    const int stage = add_stage({extents, {}}, {epilogues_.rank_of(after), -static_cast<int>(ranks_.size())});
    first_maps_[after] = {stage, takes_overflow};
    return stage;
  }

  /// Related values are stored by one stage where possible. In separate stages, their common operands would have to
  /// be stored too.
  int stage_to_store(int node, const Traversal& traversal, bool overflows) {
    if (const auto first = first_maps_.find(epilogues_.entries[node].after); first != first_maps_.end()) {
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

  bool is_full(int sweep) const { return spent_[sweep].cost >= kMaxSweepCost || spent_[sweep].open_uses > kMaxLoads; }

  struct ResultStage {
    int stage = 0;
    int after = Epilogues::kNoStage;
    Dims order;
  };
  struct MapStage {
    int stage = 0;
    bool takes_overflow = false;  ///< It holds work that did not fit in a full sweep.
  };

  const BoundGraph& bound_;
  const Graph& graph_;
  Epilogues epilogues_;
  std::set<int> recomputed_;
  Placement result_;
  std::vector<std::vector<int>> uses_of_;
  std::vector<SweepBudget> spent_;
  std::vector<Extents> buffer_strides_;
  std::vector<Rank> ranks_;
  std::vector<ResultStage> result_stages_;
  std::map<int, int> own_outputs_;                 ///< For a node that is a result, the use that stores it.
  std::map<int, std::vector<int>> copied_inputs_;  ///< By node: the uses of custom stages that need it stored.
  std::map<int, MapStage> first_maps_;             ///< By reduction stage: the first map that follows it.
};

}  // namespace

Placement place(const BoundGraph& bound, int64_t max_state_scalars, const std::set<int>& recomputed) {
  return Placer(bound, max_state_scalars, recomputed).place();
}

}  // namespace tilefold
