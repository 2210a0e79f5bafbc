#include "fusion/lower.h"

#include <algorithm>
#include <map>

#include "support/fail.h"

namespace tilefold {
namespace {

/// For each node that a sweep loads rather than computes, the source of its first result.
using Sources = std::map<int, Source>;

/// Writes a sweep's body by inlining maps back to the nearest sources.
class BodyWriter {
 public:
  BodyWriter(const Graph& graph, const Sources& sources, Domain domain) : graph_(graph), sources_(sources) {
    sweep.domain = domain;
  }

  /// Makes the tensor a result of the body, and gives its place among them.
  int64_t result(const Tensor& tensor) {
    const Value value = value_of(tensor);
    const int64_t place = std::ranges::find(results_, value.id, &Value::id) - results_.begin();
    if (place == std::ssize(results_)) results_.push_back(value);
    return place;
  }

  Sweep finish() {
    sweep.body = builder_.finish(results_);
    return std::move(sweep);
  }

  Sweep sweep;

 private:
  Value value_of(const Tensor& tensor) {
    if (const auto known = values_.find({tensor.node, tensor.result}); known != values_.end()) return known->second;
    return values_[{tensor.node, tensor.result}] = compute(tensor);
  }

  Value compute(const Tensor& tensor) {
    const Node& node = graph_.nodes()[tensor.node];
    if (const auto* map = std::get_if<MapNode>(&node.kind)) {
      Values arguments;
      for (const Tensor& operand : node.operands) arguments.push_back(value_of(operand));
      return builder_.call(map->function, arguments)[tensor.result];
    }
    const Source& first = sources_.at(tensor.node);
    if (sweep.domain == Domain::Elements && first.kind != Source::Kind::Operand) {
      fail<InternalError>("one reduction feeds another in\n{}", graph_.to_string());
    }
    sweep.sources.push_back({first.kind, first.index + tensor.result});
    return builder_.param(tensor.dtype);
  }

  const Graph& graph_;
  const Sources& sources_;
  Builder builder_;
  std::map<std::pair<int, int>, Value> values_;
  Values results_;
};

AxisSet shared_axes(const Graph& graph) {
  std::vector<AxisSet> all;
  for (const Node& node : graph.nodes()) {
    if (const auto* reduce = std::get_if<ReduceNode>(&node.kind)) all.push_back(reduce->axes);
    if (const auto* count = std::get_if<CountNode>(&node.kind)) all.push_back(count->axes);
  }
  if (all.empty() || std::ranges::count(all, all[0]) != std::ssize(all)) {
    fail<InternalError>("expected reductions over one set of axes in\n{}", graph.to_string());
  }
  return all[0];
}

Fold lower_fold(const Node& node, const ReduceNode& reduce, BodyWriter& elements) {
  Fold fold{reduce.reducer, {}, {}};
  for (const Tensor& operand : node.operands) fold.elements.push_back(elements.result(operand));
  if (reduce.is_masked) {
    fold.mask = fold.elements.back();
    fold.elements.pop_back();
  }
  return fold;
}

}  // namespace

Kernel lower(const Graph& graph) {
  Kernel kernel{graph.name(), 0, shared_axes(graph), {}, {}};
  for (const Node& node : graph.nodes()) kernel.rank = std::max(kernel.rank, node.results[0].rank);

  Sources sources;
  BodyWriter elements(graph, sources, Domain::Elements);
  for (const Node& node : graph.nodes()) {
    const Tensor& first = node.results[0];
    if (const auto* input = std::get_if<InputNode>(&node.kind)) {
      sources[first.node] = {Source::Kind::Operand, std::ssize(kernel.operands)};
      kernel.operands.push_back(
          {input->name, first.dtype, input->byte_swapped, false, IndexingMap::trailing(first.rank, kernel.rank)});
    } else if (const auto* reduce = std::get_if<ReduceNode>(&node.kind)) {
      sources[first.node] = {Source::Kind::State, std::ssize(elements.sweep.state_dtypes())};
      elements.sweep.folds.push_back(lower_fold(node, *reduce, elements));
    } else if (std::holds_alternative<CountNode>(node.kind)) {
      sources[first.node] = {Source::Kind::Count, 0};
    }
  }

  BodyWriter outputs(graph, sources, Domain::Outputs);
  for (const Requirement& requirement : graph.requirements()) {
    outputs.sweep.checks.push_back({outputs.result(requirement.holds), requirement.message});
  }
  for (const GraphOutput& output : graph.outputs()) {
    outputs.sweep.stores.push_back({std::ssize(kernel.operands), outputs.result(output.value)});
    kernel.operands.push_back({"result", output.value.dtype, output.byte_swapped, true,
                               IndexingMap::without(output.dropped_axes, kernel.rank)});
  }
  kernel.sweeps = {elements.finish(), outputs.finish()};
  kernel.verify();
  return kernel;
}

}  // namespace tilefold
