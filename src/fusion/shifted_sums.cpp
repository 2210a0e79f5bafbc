#include "fusion/shifted_sums.h"

#include "algebra/reducers.h"
#include "fusion/patterns.h"
#include "scalar/float_parts.h"

namespace tilefold {
namespace {

/// Columns are held this many at a time, to fill the sectors of memory.
constexpr int64_t kColumnsHeldTogether = 16;

/// A fold over the exponentials of `x - shift`.
struct ShiftedSum {
  Term fold;
  Term x = {};
  Term shift = {};
  std::optional<Term> mask = {};
  bool is_logarithm = false;
};

Term before_conversions(const Graph& graph, Term term) {
  while (applies(graph[term], Op::Cast)) term = graph[term].operands[0];
  return term;
}

int source_of_mask(const Graph& graph, Term mask) {
  while (graph[mask].as<BroadcastNode>() != nullptr) mask = graph[mask].operands[0];
  return mask.node;
}

/// Any other shift may be -inf in a row that has finite elements beside -inf. Only the row's largest is shifted here,
/// so the NaN of `-inf - -inf` would be lost.
bool is_shifted_by_its_peak(const ShiftedSum& sum, const Graph& graph) {
  const Node& state = graph[before_conversions(graph, sum.shift)];
  if (state.as<StateNode>() == nullptr) return false;
  const Node& peak = graph[state.operands[0]];
  const auto* reduce = peak.as<ReduceNode>();
  if (reduce == nullptr || reduce->label != "max" || peak.swept_axes() != graph[sum.fold].swept_axes()) return false;
  const Term compared = before_conversions(graph, peak.operands[1]);
  const Node& selection = graph[compared];
  const bool is_masked_alike = sum.mask && is_masked_exponent(selection) &&
                               source_of_mask(graph, selection.operands[0]) == source_of_mask(graph, *sum.mask);
  const Term elements = is_masked_alike ? before_conversions(graph, selection.operands[1]) : compared;
  return !reduce->is_masked && elements.node == before_conversions(graph, sum.x).node;
}

std::optional<ShiftedSum> shifted_sum_at(const Node& node, const Graph& graph, const Binding& binding) {
  const auto& reduce = std::get<ReduceNode>(node.kind);
  ShiftedSum found{.fold = node.result, .is_logarithm = reduce.reducer.name == "logsumexp"};
  if (reduce.is_masked) found.mask = node.operands.back();
  const Node* exponent = &graph[node.operands[1]];
  if (!found.is_logarithm) {
    if (!reduce.reducer.is_float_sum() || !is_exponential(*exponent)) return std::nullopt;
    exponent = &graph[exponent->operands[0]];
  }
  if (!found.mask && is_masked_exponent(*exponent)) {
    found.mask = exponent->operands[0];
    exponent = &graph[exponent->operands[1]];
  }
  if (!applies(*exponent, Op::Sub)) return std::nullopt;
  found.x = exponent->operands[0];
  found.shift = exponent->operands[1];
  const bool is_per_row = binding[found.shift].shape == binding[node.result].shape;
  const bool is_whole = binding[found.x].shape == binding[node.operands[0]].shape;
  return is_per_row && is_whole && is_shifted_by_its_peak(found, graph) ? std::optional(found) : std::nullopt;
}

void rewrite(const ShiftedSum& sum, Graph& graph) {
  const Node old = graph[sum.fold];
  const Terms old_states = graph.adopt(old, old.operands);
  const ReduceNode online{"softmax", log_sum_exp_reducer(sum.x.dtype), old.swept_axes()};
  // The largest element, and the sum of the others' exponentials, which is -1 if the mask leaves none.
  const Terms states = graph.reduce(online, sum.x, {sum.x}, sum.mask);
  const Term largest = graph.map({states[0], states[1], sum.shift}, [](const Values& v) {
    return select(v[1] == -1, v[0].like(-kInfinity), v[0] - v[2]);
  });
  const auto total = [](const Values& v) { return (v[1] + 1) * apply(Op::Exp, {v[0]}); };
  const Terms fresh = sum.is_logarithm ? Terms{largest, states[1]} : Terms{graph.map({largest, states[1]}, total)};
  for (size_t i = 0; i < fresh.size(); ++i) graph.replace(old_states[i], fresh[i], std::ssize(graph.nodes()));
}

}  // namespace

std::optional<GraphWithBinding> with_shifts_after_sums(const Graph& graph, const Binding& binding,
                                                       int64_t longest_row) {
  // A custom operation runs even if nothing needs it, so the original would run beside its copy.
  if (!graph.custom_operations().empty()) return std::nullopt;
  const std::vector<bool> is_needed = graph.needed_by(graph.results_and_checks());
  for (const Node& node : graph.nodes()) {
    if (!is_needed[node.result.node] || node.as<ReduceNode>() == nullptr || node.is_series()) continue;
    const Dims& shape = binding[node.operands[0]].shape;
    const int64_t length = element_count(shape, node.swept_axes());
    if (length <= 1 || length <= longest_row / (node.swept_axes()[shape.size() - 1] ? 1 : kColumnsHeldTogether))
      continue;
    const std::optional<ShiftedSum> found = shifted_sum_at(node, graph, binding);
    if (!found) continue;
    GraphWithBinding changed{graph, binding};
    rewrite(*found, changed.graph);
    changed.binding.extend(changed.graph);
    return changed;
  }
  return std::nullopt;
}

}  // namespace tilefold
