#include "step.h"

#include <algorithm>
#include <ranges>

#include "../gradients.h"
#include "graph/custom_definition.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "tilefold/reduce.h"
#include "transforms/rewrite.h"

namespace tilefold::python::deferred {
namespace {

bool is_pointwise_recording(const Recording& recording) {
  const auto is_pointwise = [](const auto& operation) {
    return operation->kind() == OperationKind::Pointwise || is_argument(*operation) || operation->name() == "constant";
  };
  // An array that the result does not use would still count towards the broadcast shape.
  return recording.results.size() == 1 && std::ranges::all_of(recording.operations, is_pointwise) &&
         with_dependencies({Operation::of(recording.results[0])}).size() == recording.operations.size();
}

bool has_preconditions(const Recording& recording) {
  return std::ranges::any_of(recording.operations, [](const auto& operation) { return is_precondition(*operation); });
}

Recording without_preconditions(const Recording& recording) {
  if (!has_preconditions(recording)) return recording;
  return rewrite(recording, [](const Operation& operation) {
    return is_precondition(operation) ? std::optional(Tensors()) : std::nullopt;
  });
}

/// Its results say whether each precondition holds everywhere.
Recording check_of(const Recording& recording) {
  Tensors verdicts;
  Recording check = rewrite(recording, [&](const Operation& operation) -> std::optional<Tensors> {
    if (!is_precondition(operation)) return std::nullopt;
    operation.for_each_operand([&](const Tensor& holds) { verdicts.push_back(all(holds)); });
    return Tensors();
  });
  check.results = std::move(verdicts);
  return check;
}

}  // namespace

Step::Step(const Recording& traced, Traits traits, nb::tuple captured, nb::object arrange, nb::tuple encoded_dtypes,
           bool keeps_preconditions)
    : recording(keeps_preconditions ? traced : without_preconditions(traced)),
      formula(recording),
      traits(std::move(traits)),
      captured(std::move(captured)),
      arrange(std::move(arrange)),
      encoded_dtypes(std::move(encoded_dtypes)) {
  const Graph& graph = *formula.graph();
  const std::vector<const CustomDefinition*> bodies = graph.custom_operations();
  const auto reads_data = [&](const Requirement& requirement) { return !graph[requirement.holds].is_host_scalar; };
  is_pointwise = is_pointwise_recording(recording) && graph.requirements().empty();
  first_dtype = recording.results.at(0).dtype();
  constexpr int64_t kSweepLength = 6;
  if (std::ranges::any_of(graph.nodes(),
                          [](const Node& x) { return x.sweeps() || x.as<ConcatenateNode>() != nullptr; }))
    length = kSweepLength;
  calls_bodies = !bodies.empty();
  needs_host = std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return node.as<GatherNode>() != nullptr || node.as<SortNode>() != nullptr ||
           (node.is_series() && node.as<ReduceNode>() != nullptr);
  });
  runs_at_once = std::ranges::any_of(graph.requirements(), reads_data) ||
                 std::ranges::any_of(bodies, [](const CustomDefinition* body) { return body->args.side_effects; });
  stops_gradients = is_stop_gradient(*Operation::of(recording.results[0]));
  if (keeps_preconditions || !has_preconditions(traced)) return;
  const Ref<Step> whole(new Step(traced, this->traits, this->captured, this->arrange, this->encoded_dtypes, true));
  whole->runs_at_once = runs_at_once;
  self_checking = whole;
  const Ref<Step> own(new Step(check_of(traced), {}, this->captured, nb::none(), nb::tuple()));
  own->reads_input = inputs_read_by(*own->formula.graph());
  check = own;
}

}  // namespace tilefold::python::deferred
