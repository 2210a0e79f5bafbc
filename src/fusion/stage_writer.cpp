#include "fusion/stage_writer.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "fusion/indirect_load.h"
#include "graph/custom_definition.h"
#include "kernel/outline.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// The results of a function that is being built, without duplicates.
class Results {
 public:
  int64_t index_of(Value value) {
    const auto [entry, is_new] = indices_.emplace(value.id, std::ssize(values_));
    if (is_new) values_.push_back(value);
    return entry->second;
  }
  const Values& values() const { return values_; }

 private:
  Values values_;
  std::map<int, int64_t> indices_;
};

/// Writes the function that computes the host scalars. Extents are its parameters if they are open, and otherwise
/// constants. Either way, the kernels receive them at run time.
class ScalarWriter {
 public:
  ScalarWriter(const BoundGraph& bound, bool opens_extents) : values_(bound.layouts.size()) {
    for (const Node& node : bound.graph.nodes()) {
      if (node.as<ScalarNode>() != nullptr) values_[node.result.node] = builder_.param(node.result.dtype);
    }
    for (const Node& node : bound.graph.nodes()) {
      if (!node.is_host_scalar || node.as<ScalarNode>() != nullptr) continue;
      Value& value = values_[node.result.node];
      if (const auto* map = node.as<MapNode>()) {
        Values arguments;
        for (const Term& operand : node.operands) arguments.push_back(values_[operand.node]);
        value = builder_.call(map->function, arguments)[0];
      } else if (opens_extents && node.as<ExtentNode>() != nullptr) {
        value = builder_.param(DType::Int64);
        extents_.push_back(bound.binding.extent_read_by(node));
      } else {
        value = builder_.constant(bound.binding[node.result].value);
      }
    }
  }

  /// The node's index among the results. Two nodes never share one, even with equal values, because the kernels' code
  /// would then depend on which extents happen to be equal.
  int64_t index_of(int node) {
    const auto [entry, is_new] = indices_.emplace(node, std::ssize(results_));
    if (is_new) results_.push_back(values_[node]);
    return entry->second;
  }

  Function finish() const { return builder_.finish(results_); }
  const std::vector<Extent>& extents() const { return extents_; }

 private:
  Builder builder_;
  Values values_;
  Values results_;
  std::vector<Extent> extents_;
  std::map<int, int64_t> indices_;
};

class SweepWriter {
 public:
  /// The sweep visits the regions side by side. They have the stage's shape.
  SweepWriter(const BoundGraph& bound, const Placement& placement, ScalarWriter& scalars, Stage& stage, Sweep& sweep,
              std::span<const Region> regions)
      : graph_(bound.graph),
        placement_(placement),
        scalars_(scalars),
        stage_(stage),
        sweep_(sweep),
        regions_(regions) {}

  /// `first_states` has, for each fold or scan of the stage, the index of its first scalar among the states.
  void compute(int sweep, const std::vector<int>& roots, std::map<int, int64_t> first_states) {
    first_states_ = std::move(first_states);
    load(roots);
    for (region_ = 0; region_ < regions_.size(); ++region_) {
      const std::set<int> uses = needed(roots, regions_[region_]);
      for (const int index : placement_.sweeps[sweep] | std::views::reverse) {
        if (uses.contains(index) && !graph_.nodes()[placement_.uses[index].node].sweeps()) value_of(index);
      }
    }
    region_ = 0;
  }

  void add_fold(const Placement::Use& use, const ReduceNode& reduce) {
    Fold& fold = folds_.emplace_back(Fold{reduce.reducer, {}, {}});
    for (const std::optional<int>& operand : use.operands) {
      if (operand) fold.elements.push_back(results_.index_of(value_of(*operand)));
    }
    fold.adds_products = reduce.reducer.is_float_sum() && is_product(use.operands[1]);
    if (!reduce.is_masked && !reduce.group_count) return;
    if (reduce.is_masked) fold.mask = fold.elements.back();
    if (!reduce.is_masked) label_ = fold.elements.back();
    fold.elements.pop_back();
  }

  /// A stage has one scan, so a further one runs side by side with those added before.
  void add_scan(const Placement::Use& use, const ScanNode& node) {
    Scan scan = scan_.value_or(Scan{node.scanner, {}, {}, node.is_exclusive});
    if (scan_) scan.scanner = side_by_side(std::array{scan.scanner, node.scanner});
    size_t elements_left = node.scanner.monoid.identity.size();
    for (const std::optional<int>& operand : use.operands) {
      if (!operand) continue;
      (elements_left > 0 ? scan.elements : scan.first_carry).push_back(results_.index_of(value_of(*operand)));
      if (elements_left > 0) --elements_left;
    }
    scan_ = std::move(scan);
  }

  void add_sort(const Placement::Use& use, const SortNode& node) {
    std::vector<int64_t> values;
    for (const std::optional<int>& operand : use.operands) {
      if (operand) values.push_back(results_.index_of(value_of(*operand)));
    }
    sort_ = {node.query, values[0], values.size() > 2 ? std::optional(values[1]) : std::nullopt, values.back()};
  }

  /// Moves the folds, the scan or the sort that have been added into a draft's kind.
  Stage::Kind completed(Stage::Kind kind) {
    std::visit(
        Overloaded{[](OneOf<MapStage, CustomStage> auto&) {}, [&](FoldStage& own) { own.folds = std::move(folds_); },
                   [&](ScatterStage& own) { own = {std::move(folds_), label_, own.group_count}; },
                   [&](SortStage& own) { own = std::move(sort_); },
                   [&](OneOf<ScanStage, WindowStage> auto& own) { own.scan = std::move(scan_).value_or(Scan()); }},
        kind);
    return kind;
  }

  void add_sinks(const std::vector<Placement::Sink>& sinks) {
    std::map<std::string, Value> checks;
    for (region_ = 0; region_ < regions_.size(); ++region_) {
      for (const Placement::Sink& sink : sinks) {
        const Value value = value_of(sink.use);
        if (sink.store) {
          sweep_.stores.push_back({std::ssize(stage_.operands), results_.index_of(cast(value, sink.store->dtype))});
          stage_.operands.push_back(regions_[region_].part_of(*sink.store));
        } else if (const auto [entry, is_new] = checks.emplace(sink.message, value); !is_new) {
          entry->second = entry->second & value;
        }
      }
    }
    for (const auto& [message, holds] : checks) sweep_.checks.push_back({results_.index_of(holds), message});
  }

  void finish() {
    // List the range steps' arguments as results for a moment. That keeps them from being removed as dead code, and
    // tells us which instructions they have become.
    Values results = results_.values();
    for (const Values& arguments : step_arguments_) results.insert(results.end(), arguments.begin(), arguments.end());
    sweep_.body = builder_.finish(results);
    if (steps_.empty()) return;
    auto next = sweep_.body.results.begin() + std::ssize(results_.values());
    for (size_t i = 0; i < steps_.size(); next += std::ssize(step_arguments_[i++]))
      steps_[i].arguments.assign(next, next + std::ssize(step_arguments_[i]));
    sweep_.body.results.resize(results_.values().size());
    sweep_.outline = std::make_shared<const Outline>(Outline{sweep_.body, std::move(steps_)});
    sweep_.body = sweep_.outline->plain_body();
  }

 private:
  /// Looks through views. A product that another stage has stored has no factors here.
  bool is_product(std::optional<int> index) const {
    if (!index) return false;
    const Placement::Use& use = placement_.uses[*index];
    if (use.operands.empty()) return false;
    const auto* map = graph_.nodes()[use.node].as<MapNode>();
    return map != nullptr ? map->product_of.has_value() : is_product(use.operands[0]);
  }

  /// The one operand of a concatenation that a region sees, and all those of any other node.
  static std::vector<std::optional<int>> operands_in(const Placement::Use& use, const Region& region) {
    if (use.parts.empty()) return use.operands;
    const auto part = std::ranges::find_if(use.parts, [&](const Region& each) { return each.contains(region); });
    return {use.operands.at(part - use.parts.begin())};
  }

  /// The uses that the roots depend on. Others are left over when an earlier stage took over the store of a result.
  std::set<int> needed(std::vector<int> open, const Region& region) const {
    std::set<int> uses;
    while (!open.empty()) {
      const int index = open.back();
      open.pop_back();
      if (!uses.insert(index).second) continue;
      for (const Placement::Jump& jump : placement_.uses[index].jumps) open.push_back(jump.index);
      for (const std::optional<int>& operand : operands_in(placement_.uses[index], region)) {
        if (operand) open.push_back(*operand);
      }
    }
    return uses;
  }

  /// Adds the operands that these uses are loaded from, the largest first.
  void load(const std::vector<int>& roots) {
    std::vector<std::tuple<int64_t, int64_t, int, size_t, const Operand*>> loads;
    for (size_t region = 0; region < regions_.size(); ++region) {
      for (const int index : needed(roots, regions_[region])) {
        const Placement::Use& use = placement_.uses[index];
        if (!use.load) continue;
        int64_t points = use.load->is_index() ? 0 : 1;
        for (int64_t axis = 0; axis < stage_.shape.size(); ++axis) {
          if (use.map.walks[axis].dimension != IndexingMap::kNone) points *= stage_.shape[axis];
        }
        loads.emplace_back(-points, use.load->buffer, index, region, &*use.load);
      }
    }
    std::ranges::sort(loads);
    for (const auto& [points, buffer, index, region, operand] : loads) {
      const Operand own = regions_[region].part_of(*operand);
      if (is_indirect(own, stage_.shape.size())) {
        indirect_loads_.try_emplace({region, index}, own, placement_.buffers, stage_.shape.size(),
                                    [&](const Operand& part) { return loaded(part, /*may_share=*/true); });
      } else {
        // A matrix unit's factor may be stored in a narrower dtype than its node's.
        const Value stored = loaded(without_jumps(own, stage_.shape.size()), /*may_share=*/regions_.size() > 1);
        values_[{region, index}] = cast(stored, graph_.nodes()[placement_.uses[index].node].result.dtype);
      }
    }
  }

  Value loaded(const Operand& operand, bool may_share) {
    const auto known = std::ranges::find(loaded_, operand, &std::pair<Operand, Value>::first);
    if (may_share && known != loaded_.end()) return known->second;
    const Value value = param({Source::Kind::Operand, std::ssize(stage_.operands)}, operand.dtype);
    stage_.operands.push_back(operand);
    return loaded_.emplace_back(operand, value).second;
  }

  /// In the current region.
  Value value_of(int index) {
    if (const auto known = values_.find({region_, index}); known != values_.end()) return known->second;
    const Value value = computed(index);
    return values_[{region_, index}] = value;
  }

  Value computed(int index) {
    const Placement::Use& use = placement_.uses[index];
    const Node& node = graph_.nodes()[use.node];
    if (use.load) {
      Values indices;
      for (const Placement::Jump& jump : use.jumps) indices.push_back(value_of(jump.index));
      return indirect_loads_.at({region_, index}).at(indices);
    }
    if (const auto* fixed = node.as<ConstantNode>()) return builder_.constant(fixed->value);
    if (node.is_host_scalar) {
      if (const auto known = values_.find({0, index}); known != values_.end()) return known->second;
      return param({Source::Kind::Scalar, scalars_.index_of(use.node)}, node.result.dtype);
    }
    if (const auto* state = node.as<StateNode>())
      return param({Source::Kind::State, first_states_.at(node.operands[0].node) + state->index}, node.result.dtype);
    return from_operands(use, node);
  }

  Value param(Source source, DType dtype) {
    sweep_.sources.push_back(source);
    return builder_.param(dtype);
  }

  Value from_operands(const Placement::Use& use, const Node& node) {
    Values arguments;
    for (const std::optional<int>& operand : operands_in(use, regions_[region_]))
      arguments.push_back(operand ? value_of(*operand) : builder_.constant({node.operands[arguments.size()].dtype, 0}));
    const auto* map = node.as<MapNode>();
    if (map == nullptr) return arguments[0];
    if (!map->step) return builder_.call(map->function, arguments)[0];
    steps_.push_back({*map->step, map->function, std::ssize(sweep_.sources) + std::ssize(steps_), {}});
    step_arguments_.push_back(std::move(arguments));
    return builder_.param(node.result.dtype);
  }

  const Graph& graph_;
  const Placement& placement_;
  ScalarWriter& scalars_;
  Stage& stage_;
  Sweep& sweep_;
  std::span<const Region> regions_;
  size_t region_ = 0;
  Builder builder_;
  std::map<std::pair<size_t, int>, Value> values_;  ///< By region and use.
  std::map<std::pair<size_t, int>, IndirectLoad> indirect_loads_;
  std::vector<std::pair<Operand, Value>> loaded_;
  std::map<int, int64_t> first_states_;
  Results results_;
  std::vector<Fold> folds_;
  int64_t label_ = 0;
  std::optional<Scan> scan_;
  SortStage sort_;
  std::vector<Outline::Step> steps_;
  std::vector<Values> step_arguments_;
};

Stage write_custom_stage(const Placement& placement, ScalarWriter& scalars, const Placement::Draft& draft,
                         CustomStage call) {
  Stage stage{.name = call.use->op->label, .reduced = draft.reduced};
  stage.set_extents(draft.shape);
  const auto add = [&](const Operand& operand) {
    call.sources.push_back({Source::Kind::Operand, std::ssize(stage.operands)});
    stage.operands.push_back(operand);
  };
  for (const int input : draft.inputs) {
    const Placement::Use& use = placement.uses[input];
    use.load ? add(*use.load) : call.sources.push_back({Source::Kind::Scalar, scalars.index_of(use.node)});
  }
  for (const auto& entry : draft.written) add(entry.second);
  stage.kind = std::move(call);
  return stage;
}

Stage write_stage(const BoundGraph& bound, const Placement& placement, ScalarWriter& scalars, int index,
                  std::span<const Region> regions) {
  const Placement::Draft& draft = placement.stages[index];
  if (const auto* call = std::get_if<CustomStage>(&draft.kind))
    return write_custom_stage(placement, scalars, draft, *call);
  Stage stage{.reduced = draft.reduced};
  stage.set_extents(regions[0].shape_in(draft.shape));

  SweepWriter elements(bound, placement, scalars, stage, stage.elements, regions);
  elements.compute(Placement::elements_of(index), draft.folds, {});
  std::map<int, int64_t> first_states;
  std::vector<std::string> labels;
  bool is_reversed = false;
  int64_t state_count = 0;
  for (const int fold : draft.folds | std::views::reverse) {
    const Placement::Use& use = placement.uses[fold];
    const Node& node = bound.graph.nodes()[use.node];
    first_states[use.node] = state_count;
    state_count += std::ssize(node.state_dtypes());
    std::string label;
    if (const auto* scan = node.as<ScanNode>()) {
      elements.add_scan(use, *scan);
      is_reversed = scan->is_reversed;
      label = scan->label;
    } else if (const auto* sort = node.as<SortNode>()) {
      elements.add_sort(use, *sort);
      label = sort->label;
    } else {
      elements.add_fold(use, *node.as<ReduceNode>());
      label = node.as<ReduceNode>()->label;
    }
    if (std::ranges::count(labels, label) == 0) labels.push_back(label);
  }
  elements.finish();
  stage.kind = elements.completed(draft.kind);
  stage.name = labels.empty() ? "map" : comma_separated(labels, std::identity());

  std::vector<int> roots;
  roots.reserve(draft.sinks.size());
  for (const Placement::Sink& sink : draft.sinks) roots.push_back(sink.use);
  SweepWriter outputs(bound, placement, scalars, stage, stage.outputs, regions);
  outputs.compute(Placement::outputs_of(index), roots, first_states);
  outputs.add_sinks(draft.sinks);
  outputs.finish();
  // Planners need a first operand, and a stage that only checks constants has none.
  if (stage.operands.empty())
    stage.operands.push_back({Operand::kIndex, DType::Int64, false, 0, Dims(std::vector<int64_t>(stage.shape.size()))});
  return reversed_along(std::move(stage), is_reversed ? draft.reduced : AxisSet());
}

}  // namespace

std::vector<Stage> write_stages(const BoundGraph& bound, const Placement& placement, bool opens_extents,
                                Program& program) {
  ScalarWriter scalars(bound, opens_extents);
  std::vector<Stage> stages;
  stages.reserve(placement.stage_order.size());
  for (const int index : placement.stage_order) {
    const Placement::Draft& draft = placement.stages[index];
    const int64_t at_once = std::max<int64_t>(kMaxStores / std::max<int64_t>(std::ssize(draft.sinks), 1), 1);
    for (const std::vector<Region>& alike : draft.cuts.regions_by_shape(draft.shape, at_once))
      stages.push_back(write_stage(bound, placement, scalars, index, alike));
  }
  for (const auto& [holds, message, culprit] : bound.graph.requirements()) {
    if (!bound.graph[holds].is_host_scalar) continue;
    ScalarCheck& check = program.checks.emplace_back(ScalarCheck{scalars.index_of(holds.node), message, {}});
    if (culprit) check.culprit = scalars.index_of(culprit->node);
  }
  program.scalars = scalars.finish();
  program.extents = scalars.extents();
  return stages;
}

}  // namespace tilefold
