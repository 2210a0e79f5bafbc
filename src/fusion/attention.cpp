#include "fusion/attention.h"

#include <algorithm>
#include <set>

#include "fusion/matrix_products.h"
#include "fusion/patterns.h"

namespace tilefold {
namespace {

class Matcher {
 public:
  Matcher(const Graph& graph, const Binding& binding)
      : graph_(graph), binding_(binding), readers_(graph.nodes().size()) {
    constexpr int kCaller = -1;
    const Terms roots = graph.results_and_checks();
    for (const Term& root : roots) readers_[root.node].insert(kCaller);
    const std::vector<bool> is_needed = graph.needed_by(roots);
    for (const Node& node : graph.nodes()) {
      if (!is_needed[node.result.node] || node.is_host_scalar) continue;
      for (const Term& operand : node.operands) readers_[operand.node].insert(node.result.node);
    }
  }

  std::optional<Attention> match(const Node& state, Term factor) const {
    const Node& total = graph_[state.operands[0]];
    const auto* arrange = graph_[factor].as<ArrangeNode>();
    Attention found{.weights = arrange != nullptr ? graph_[factor].operands[0] : factor,
                    .factor = factor,
                    .products = total.operands[1],
                    .result = state.result};
    const int64_t axis = list_of(total.swept_axes())[0] - (found.products.rank - factor.rank);
    if (axis < 0 || readers_[state.result.node].empty() || !(is(found.weights, Op::Mul) || is(found.weights, Op::Div)))
      return std::nullopt;
    found.axis = arrange != nullptr ? arrange->dimensions[axis] : axis;
    if (found.axis < 0 || !have_one_reader({found.weights, factor, found.products}) || !match_sum(found) ||
        !match_peak(found))
      return std::nullopt;
    return found;
  }

 private:
  bool have_one_reader(const Terms& terms) const {
    return std::ranges::all_of(terms, [&](Term term) { return readers_[term.node].size() == 1; });
  }

  bool is(Term term, Op op) const { return applies(graph_[term], op); }
  bool is_masked(Term term) const { return is_masked_exponent(graph_[term]); }

  const ReduceNode* fold_along(Term term, int64_t axis) const {
    const auto* reduce = graph_[term].as<ReduceNode>();
    const bool is_plain = reduce != nullptr && !reduce->is_masked && !reduce->group_count;
    return is_plain && reduce->axes == AxisSet().set(axis) ? reduce : nullptr;
  }

  bool match_sum(Attention& found) const {
    const Terms& operands = graph_[found.weights].operands;
    found.exponentials = operands[0];
    const Dims& shape = binding_[found.weights].shape;
    const int64_t axis = found.axis - (found.weights.rank - operands[1].rank);
    if (binding_[operands[0]].shape != shape || (axis >= 0 && binding_[operands[1]].shape[axis] != 1)) return false;
    std::set<int> others = readers_[operands[0].node];
    others.erase(found.weights.node);
    if (others.size() != 1 || *others.begin() < 0) return false;
    found.sum = graph_.nodes()[*others.begin()].result;
    const ReduceNode* sum = fold_along(found.sum, found.axis);
    return sum != nullptr && sum->reducer.is_float_sum() && graph_[found.sum].operands[1].node == operands[0].node;
  }

  bool match_peak(Attention& found) const {
    if (!is_exponential(graph_[found.exponentials])) return false;
    const Term exponent = graph_[found.exponentials].operands[0];
    const Term difference = is_masked(exponent) ? graph_[exponent].operands[1] : exponent;
    if (!is(difference, Op::Sub)) return false;
    found.scores = graph_[difference].operands[0];
    found.subtracted = graph_[difference].operands[1];
    // Only the exponentials are corrected when the peak rises.
    if (graph_[found.subtracted].as<StateNode>() == nullptr ||
        !have_one_reader({found.subtracted, difference, exponent}))
      return false;
    found.peak = graph_[found.subtracted].operands[0];
    const ReduceNode* peak = fold_along(found.peak, found.axis);
    if (peak == nullptr || peak->label != "max" || binding_[found.scores].shape != binding_[found.weights].shape)
      return false;
    // No exponent may be positive, or a chunk's exponentials could overflow where the whole row's do not.
    const Term compared = graph_[found.peak].operands[1];
    if (compared.node == found.scores.node) return true;
    return is_masked(exponent) && is_masked(compared) && graph_[compared].operands[1].node == found.scores.node &&
           graph_[compared].operands[0].node == graph_[exponent].operands[0].node;
  }

  const Graph& graph_;
  const Binding& binding_;
  std::vector<std::set<int>> readers_;  ///< By node, among those that the outputs need.
};

}  // namespace

std::optional<Attention> attention_ending_in(const Node& state, const Graph& graph, const Binding& binding) {
  if (state.as<StateNode>() == nullptr) return std::nullopt;
  const Node& total = graph[state.operands[0]];
  if (!sums_declared_products(total, graph) || total.swept_axes().count() != 1) return std::nullopt;
  const Node& products = graph[total.operands[1]];
  const Matcher matcher(graph, binding);
  const std::optional<Attention> found = matcher.match(state, products.operands[0]);
  return found ? found : matcher.match(state, products.operands[1]);
}

}  // namespace tilefold
