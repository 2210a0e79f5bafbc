#include "fusion/online_softmax.h"

#include <algorithm>
#include <map>

#include "fusion/attention.h"
#include "fusion/patterns.h"
#include "scalar/float_parts.h"
#include "support/arithmetic.h"

namespace tilefold {
namespace {

/// A hundred rows of this many scores stay in a core's caches.
constexpr int64_t kChunkLength = 1024;
constexpr int64_t kMinChunks = 4;
/// Each chunk is a kernel to plan, so those of longer rows grow instead.
constexpr int64_t kMaxChunks = 64;
/// Fewer rows wait for the keys to be read, however they are tiled.
constexpr int64_t kMinRows = 64;

/// The same node on other operands. A statistic's step must become plain if it no longer takes a fold's state.
Term adopted(Graph& graph, Term term, const Terms& operands, bool keeps_step = true) {
  Node node = graph[term];
  if (auto* map = std::get_if<MapNode>(&node.kind); map != nullptr && !keeps_step) map->step.reset();
  // Folds of several chunks in one sweep would need all their scores at once.
  if (auto* reduce = std::get_if<ReduceNode>(&node.kind)) reduce->is_alone = true;
  return graph.adopt(std::move(node), operands)[0];
}

/// Computes one chunk of an array that is as large as the scores, from slices of what that is computed from.
class Slicer {
 public:
  Slicer(Graph& graph, const Binding& binding, int64_t large_size, int64_t first, int64_t end)
      : graph_(graph), binding_(binding), large_size_(large_size), first_(first), end_(end) {}

  /// Wherever `term` occurs, `chunk` stands for it.
  void substitute(Term term, Term chunk) { substitutes_[term.node] = chunk; }
  /// Whether some large array that takes a fold to compute had to be computed whole.
  bool has_failed() const { return has_failed_; }

  /// For a fold, it gives the first state.
  Term sliced(Term term, int64_t axis) {
    if (substitutes_.contains(term.node)) return substitutes_.at(term.node);
    if (axis < 0 || (binding_[term].shape[axis] == 1 && !graph_[term].sweeps())) return term;
    const std::pair key(term.node, axis);
    if (!known_.contains(key)) known_[key] = compute(term, axis);
    return known_.at(key);
  }

 private:
  Term compute(Term term, int64_t axis) {
    const Node node = graph_[term];
    const auto* arrange = node.as<ArrangeNode>();
    const auto* reduce = node.as<ReduceNode>();
    const bool is_large = checked_product(binding_[term].shape) >= large_size_;
    if (arrange != nullptr && is_large)
      return adopted(graph_, term, {sliced(node.operands[0], arrange->dimensions[axis])});
    if (reduce != nullptr || (node.as<MapNode>() != nullptr && (is_large || is_conversion(node)))) {
      Terms operands;
      for (const Term& operand : node.operands) operands.push_back(sliced(operand, axis - (term.rank - operand.rank)));
      return adopted(graph_, term, operands);
    }
    if (is_large && node.as<StateNode>() != nullptr && is_simple_fold(graph_[node.operands[0]]))
      return sliced(node.operands[0], axis);
    has_failed_ = has_failed_ || (is_large && takes_a_sweep(graph_, term));
    const auto integer = [&](int64_t value) { return graph_.constant(Number::from_signed(DType::Int64, value)); };
    return graph_.slice(term, axis, integer(first_), integer(end_), integer(1));
  }

  static bool is_conversion(const Node& node) {
    return node.operands.size() == 1 && node.as<MapNode>()->function.instructions.size() == 2;
  }

  static bool is_simple_fold(const Node& node) {
    return node.as<ReduceNode>() != nullptr && !node.is_series() && node.state_dtypes().size() == 1;
  }

  Graph& graph_;
  const Binding& binding_;
  int64_t large_size_;
  int64_t first_;
  int64_t end_;
  std::map<int, Term> substitutes_;
  std::map<std::pair<int, int64_t>, Term> known_;
  bool has_failed_ = false;
};

class OnlineWriter {
 public:
  OnlineWriter(Graph& graph, const Binding& binding, const Attention& attention)
      : graph_(graph),
        binding_(binding),
        attention_(attention),
        keys_(binding[attention.scores].shape[attention.axis]) {}

  /// Gives what replaces the attention's result, unless its scores cannot be computed a chunk at a time.
  std::optional<Term> write() {
    const int64_t chunks = std::min(ceil_div(keys_, kChunkLength), kMaxChunks);
    const int64_t length = ceil_align(ceil_div(keys_, chunks), kMaxLeafSteps);
    for (int64_t first = 0; first < keys_; first += length) {
      if (!add_chunk(first, std::min(first + length, keys_))) return std::nullopt;
    }
    // The formula's own divisor takes the place of ours.
    const Term own = with_final_sum(graph_[attention_.weights].operands[1]);
    const Term ratio = adopted(graph_, attention_.weights, {so_far_.divisor, own});
    return graph_.map({so_far_.mean, for_products(ratio)}, [](const Values& v) { return v[0] * v[1]; });
  }

 private:
  /// For each row, over the keys so far.
  struct Running {
    Term peak;
    Term sum;
    Term divisor;  ///< The sum, or 1 if all those keys are masked.
    Term mean;
  };

  bool add_chunk(int64_t first, int64_t end) {
    const int64_t axis = attention_.axis;
    Slicer slicer(graph_, binding_, checked_product(binding_[attention_.scores].shape), first, end);
    Running next{slicer.sliced(attention_.peak, axis)};
    if (first > 0)
      next.peak = graph_.map({so_far_.peak, next.peak}, [](const Values& v) { return apply(Op::Max, {v[0], v[1]}); });
    // Until a key is met that is not masked, the peak is minus infinity. Only at the end may that give NaN.
    const auto finite = [](const Values& v) { return select(v[0] == -kInfinity, v[0].like(0), v[0]); };
    slicer.substitute(attention_.subtracted, end == keys_ ? next.peak : graph_.map({next.peak}, finite));
    const Term exponentials = slicer.sliced(attention_.exponentials, axis);
    next.sum = slicer.sliced(attention_.sum, axis);

    Term fading;
    if (first > 0) {
      fading = graph_.map({so_far_.peak, next.peak}, [](const Values& v) {
        return select(v[0] == v[1], v[0].like(1), apply(Op::ExpNonpositive, {v[0] - v[1]}));
      });
      next.sum = scaled_sum(so_far_.sum, fading, next.sum);
    }
    // A mean cannot overflow, as a sum of the values might.
    next.divisor = graph_.map({next.sum}, [](const Values& v) { return at_least(v[0], 1); });
    const Term reciprocal = graph_.map({next.divisor}, [](const Values& v) { return v[0].like(1) / v[0]; });
    slicer.substitute(attention_.factor, for_products(graph_.inlined_map({exponentials, reciprocal},
                                                                         [](const Values& v) { return v[0] * v[1]; })));
    const Term total = graph_[attention_.result].operands[0];
    next.mean = slicer.sliced(total, list_of(graph_[total].swept_axes())[0]);
    if (first > 0) {
      const Term share =
          graph_.map({fading, so_far_.divisor, next.divisor}, [](const Values& v) { return v[0] * v[1] / v[2]; });
      next.mean = scaled_sum(so_far_.mean, for_products(share), next.mean);
    }
    so_far_ = next;
    return !slicer.has_failed();
  }

  Term scaled_sum(Term earlier, Term scale, Term later) {
    return graph_.map({earlier, scale, later}, [](const Values& v) { return fma(v[0], v[1], v[2]); });
  }

  /// Arranged as the weights are.
  Term for_products(Term term) {
    return attention_.factor.node == attention_.weights.node ? term : adopted(graph_, attention_.factor, {term});
  }

  Term with_final_sum(Term term) {
    const Node node = graph_[term];
    if (node.as<StateNode>() != nullptr && node.operands[0].node == attention_.sum.node) return so_far_.sum;
    if (term.node < attention_.sum.node || node.is_host_scalar ||
        (node.as<MapNode>() == nullptr && node.as<ArrangeNode>() == nullptr))
      return term;
    if (rebuilt_.contains(term.node)) return rebuilt_.at(term.node);
    Terms operands;
    for (const Term& operand : node.operands) operands.push_back(with_final_sum(operand));
    return rebuilt_[term.node] = adopted(graph_, term, operands, operands[0].node != so_far_.sum.node);
  }

  Graph& graph_;
  const Binding& binding_;
  const Attention& attention_;
  int64_t keys_;
  Running so_far_;
  std::map<int, Term> rebuilt_;
};

bool has_long_rows(const Node& node, const Graph& graph, const Binding& binding) {
  if (node.as<StateNode>() == nullptr || graph[node.operands[0]].as<ReduceNode>() == nullptr) return false;
  const Node& fold = graph[node.operands[0]];
  return element_count(binding[fold.operands[0]].shape, fold.swept_axes()) >= kMinChunks * kChunkLength &&
         checked_product(binding[node.result].shape) >= kMinRows;
}

/// Rewrites the first attention that gains by it.
std::optional<GraphWithBinding> with_one_more(const Graph& graph, const Binding& binding) {
  for (const Node& node : graph.nodes()) {
    if (!has_long_rows(node, graph, binding)) continue;
    const std::optional<Attention> found = attention_ending_in(node, graph, binding);
    if (!found) continue;
    // Unless several values share each weight, this is no matrix product.
    const int64_t rows = checked_product(binding[found->subtracted].shape);
    if (rows < kMinRows || checked_product(binding[node.result].shape) == rows) continue;
    GraphWithBinding changed{graph, binding};
    const std::optional<Term> result = OnlineWriter(changed.graph, binding, *found).write();
    if (!result) continue;
    changed.graph.replace(found->result, *result, std::ssize(graph.nodes()));
    changed.binding.extend(changed.graph);
    return changed;
  }
  return std::nullopt;
}

}  // namespace

std::optional<GraphWithBinding> with_online_softmax(const Graph& graph, const Binding& binding) {
  std::optional<GraphWithBinding> changed = with_one_more(graph, binding);
  // A custom operation runs even if nothing needs it, so the original would run beside its copy.
  if (!changed || !graph.custom_operations().empty()) return std::nullopt;
  while (std::optional<GraphWithBinding> next = with_one_more(changed->graph, changed->binding))
    changed = std::move(next);
  return changed;
}

}  // namespace tilefold
