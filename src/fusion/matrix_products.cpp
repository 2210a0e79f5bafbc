#include "fusion/matrix_products.h"

#include <algorithm>

#include "fusion/epilogues.h"
#include "scalar/promotion.h"

namespace tilefold {
namespace {

bool is_cast(const Node& node) {
  const auto* map = node.as<MapNode>();
  return map != nullptr && map->function.instructions.size() == 2 && map->function.uses(Op::Cast);
}

class ProductFinder {
 public:
  ProductFinder(const Graph& graph, const Binding& binding)
      : graph_(graph), binding_(binding), readers_(graph.nodes().size()) {
    for (const Node& node : graph.nodes()) {
      for (int64_t i = 0; !node.is_host_scalar && i < std::ssize(node.operands); ++i) {
        if (reads_operand(node, i)) readers_[node.operands[i].node].push_back(&node);
      }
    }
    for (const Term& output : graph.outputs()) readers_[output.node].push_back(nullptr);
  }

  MatrixProducts find() && {
    for (const Node& node : graph_.nodes()) {
      if (sums_declared_products(node, graph_)) consider(node);
    }
    return std::move(found_);
  }

 private:
  void consider(const Node& sum) {
    const Node& products = graph_[sum.operands[1]];
    const DType declared = std::get<MapNode>(products.kind).product_of.value_or(products.result.dtype);
    if (products.result.dtype != DType::Float32 || only_reader_of(products) != &sum || only_reader_of(sum) == nullptr ||
        !has_rows_and_columns(products, sum.swept_axes()))
      return;
    const auto sources = [&](bool widens) {
      return std::array{source_of(products.operands[0], widens), source_of(products.operands[1], widens)};
    };
    std::array factors = sources(true);
    const auto stored_dtype = [&](Term factor) {
      return factor.dtype == DType::Float32 && is_only_a_factor(graph_[factor], declared) ? declared : factor.dtype;
    };
    const bool is_narrow = stored_dtype(factors[0]) == stored_dtype(factors[1]);
    if (!is_narrow) factors = sources(false);
    if (!std::ranges::all_of(factors, [&](Term factor) { return can_store(graph_[factor]); })) return;
    found_.sums.insert(sum.result.node);
    for (const Term& factor : factors) found_.stored[factor.node] = is_narrow ? stored_dtype(factor) : factor.dtype;
    const Term result = result_of(*only_reader_of(sum));
    found_.stored.emplace(result.node, result.dtype);
  }

  /// Whether the node is computed, and only products of this dtype read it.
  bool is_only_a_factor(const Node& node, DType dtype) const {
    return node.as<InputNode>() == nullptr && node.as<ResultNode>() == nullptr &&
           std::ranges::all_of(readers_[node.result.node], [&](const Node* reader) {
             if (reader == nullptr) return false;
             if (binding_[reader->result].view) return is_only_a_factor(*reader, dtype);
             return reader->as<MapNode>() != nullptr && reader->as<MapNode>()->product_of == dtype &&
                    only_reader_of(*reader) != nullptr && only_reader_of(*reader)->sweeps();
           });
  }

  bool has_rows_and_columns(const Node& products, AxisSet summed) const {
    const int64_t rank = binding_[products.result].extents.size();
    const auto axes_of = [&](Term factor) {
      const Extents& extents = binding_[factor].extents;
      AxisSet axes;
      for (int64_t axis = 0; axis < extents.size(); ++axis) axes[rank - extents.size() + axis] = extents[axis] != 1;
      return axes;
    };
    const AxisSet left = axes_of(products.operands[0]);
    const AxisSet right = axes_of(products.operands[1]);
    return (left & ~right).any() && (right & ~left).any() && ((left ^ right) & summed).none();
  }

  /// Looks through views and, with `widens`, through the cast of a half to a float.
  Term source_of(Term factor, bool widens) const {
    const Node& node = graph_[factor];
    const bool is_skipped = binding_[factor].view || (widens && is_cast(node) && is_half(node.operands[0].dtype) &&
                                                      factor.dtype == DType::Float32);
    return is_skipped ? source_of(node.operands[0], widens) : factor;
  }

  static bool can_store(const Node& node) {
    return !node.is_host_scalar && (node.as<MapNode>() == nullptr || !node.as<MapNode>()->is_inlined);
  }

  /// The last node that still is the sum: a sum adds 0 to its state, drops the summed axes, and may be rounded.
  Term result_of(const Node& state) const {
    const Function plus_zero =
        build_function(std::vector{DType::Float32}, [](const Values& v) { return Values{v[0] + 0}; });
    const Node* last = &state;
    while (const Node* next = only_reader_of(*last)) {
      const bool rounds = is_cast(*next) && last->result.dtype == DType::Float32 && is_half(next->result.dtype);
      const bool adds_zero = next->as<MapNode>() != nullptr && next->as<MapNode>()->function == plus_zero;
      if (!rounds && !adds_zero && next->as<ArrangeNode>() == nullptr) break;
      last = next;
    }
    return last->result;
  }

  /// Null if it has several, or is a result of the graph.
  const Node* only_reader_of(const Node& node) const {
    const std::vector<const Node*>& readers = readers_[node.result.node];
    return readers.size() == 1 ? readers[0] : nullptr;
  }

  const Graph& graph_;
  const Binding& binding_;
  std::vector<std::vector<const Node*>> readers_;  ///< By node. Null stands for the caller.
  MatrixProducts found_;
};

}  // namespace

bool sums_declared_products(const Node& node, const Graph& graph) {
  const auto* reduce = node.as<ReduceNode>();
  if (reduce == nullptr || !reduce->reducer.is_float_sum() || reduce->is_masked || reduce->group_count) return false;
  const Node& products = graph[node.operands[1]];
  return products.as<MapNode>() != nullptr && products.as<MapNode>()->product_of && products.operands.size() == 2;
}

MatrixProducts find_matrix_products(const Graph& graph, const Binding& binding) {
  return ProductFinder(graph, binding).find();
}

}  // namespace tilefold
