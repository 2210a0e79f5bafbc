#include "transforms/subgraph.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "algebra/reducers.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

DType wider(DType dtype) {
  if (dtype == DType::Int32) return DType::Int64;
  return dtype == DType::Float32 ? DType::Float64 : dtype;
}

/// For plain arithmetic, which never looks at bits.
Function widened(const Function& function) {
  std::vector<DType> params = function.params;
  std::ranges::transform(params, params.begin(), wider);
  return build_function(params, [&](const Values& arguments) {
    Builder& builder = *arguments[0].builder;
    Values values;
    for (const Instruction& step : function.instructions) {
      Values operands;
      for (const int operand : step.operands()) operands.push_back(values[operand]);
      if (step.op == Op::Param) {
        values.push_back(arguments[step.immediate]);
      } else if (step.op == Op::Constant) {
        values.push_back(builder.constant(Number{step.dtype, step.immediate}.cast(wider(step.dtype))));
      } else {
        values.push_back(step.op == Op::Cast ? cast(operands[0], wider(step.dtype)) : builder.apply(step.op, operands));
      }
    }
    return results_among(values, function);
  });
}

/// With a monoid that may total a whole piece. Only that, and `advance`, are of use.
Scanner for_whole_pieces(Scanner scanner) {
  scanner.monoid = scanner.long_monoid();
  if (scanner.is_sequential || scanner.longest_interval < std::numeric_limits<int64_t>::max()) {
    for (Number& number : scanner.monoid.identity) number = number.cast(wider(number.dtype));
    scanner.monoid = {scanner.monoid.identity, widened(scanner.monoid.combine)};
    scanner.advance = widened(scanner.advance);
  }
  const std::optional<Op> op = scanner.monoid.op;
  scanner.monoid.is_commutative =
      scanner.monoid.identity.size() == 1 && (op == Op::Add || op == Op::Mul || op == Op::Max || op == Op::Min);
  return scanner;
}

/// A running product needs no rescue, but the product of a whole piece does.
std::optional<Hazard> hazard_of_totals(const Graph& graph, int scan) {
  if (graph.nodes()[scan].as<ScanNode>()->scanner.is_sequential) return Hazard::Product;
  return hazard_of_sweep(graph, scan);
}

/// The totals of a recurrence's piece, and its largest gain. A product of gains that has underflowed is harmless only
/// if none of them brings it back.
Monoid with_largest_gain(const Monoid& totals) {
  return side_by_side({totals, larger_monoid(totals.identity[0].dtype)});
}

class SubgraphWriter {
 public:
  SubgraphWriter(const Graph& graph, const Binding& binding, const SubgraphPlan& plan)
      : graph_(graph), binding_(binding), plan_(plan), result_{Graph(graph.name())} {
    for (const int node : plan.inputs) copies_[node] = {new_input(term_of(node).dtype, term_of(node).rank)};
    for (const int node : plan.continued) {
      for (const DType dtype : carry_between_pieces(graph, node).dtypes())
        carries_[node].push_back(new_input(dtype, term_of(node).rank));
    }
    Terms exponents;
    for (const int node : plan.scaled) {
      const DType dtype = state_between_pieces(graph, graph.nodes()[node].operands[0].node).dtypes().back();
      exponents.push_back(new_input(dtype, term_of(node).rank));
    }
    // All inputs must come before any other node.
    for (auto& [node, carry] : carries_) carry = carry_between_pieces(graph, node).join(result_.graph, carry);
    for (size_t i = 0; const int node : plan.scaled)
      copies_[node] = {join_exponent(result_.graph, copies_[node][0], exponents[i++])};
  }

  Subgraph write() && {
    for (const int node : needed()) copies_[node] = copy(graph_.nodes()[node]);
    for (const int root : plan_.roots) {
      for (const Term& output : outputs_of(graph_.nodes()[root])) result_.graph.output(output);
    }
    for (const int check : plan_.checks) {
      Requirement requirement = graph_.requirements()[check];
      requirement.holds = copy_of(requirement.holds);
      if (requirement.culprit) requirement.culprit = copy_of(*requirement.culprit);
      result_.graph.require(requirement);
    }
    return std::move(result_);
  }

 private:
  Term term_of(int node) const { return graph_.nodes()[node].result; }
  Term copy_of(Term term) const { return copies_.at(term.node)[0]; }
  Term new_input(DType dtype, int64_t rank) { return result_.graph.input("a piece", dtype, rank); }

  bool is_frozen(const Node& node) const {
    return node.is_host_scalar && std::ranges::count(plan_.open_extents, node.result.node) == 0;
  }

  /// Those that the subgraph computes it from.
  Terms operands_of(const Node& node) const {
    if (is_frozen(node)) return {};
    if (node.as<BroadcastNode>() != nullptr && binding_[node.result].shape == binding_[node.operands[0]].shape)
      return {node.operands[0]};
    const auto carry = carries_.find(node.result.node);
    return slice(node.operands, 0,
                 std::ssize(node.operands) - (carry == carries_.end() ? 0 : std::ssize(carry->second)));
  }

  std::vector<int> needed() const {
    std::vector<bool> is_needed(graph_.nodes().size());
    for (const int root : plan_.roots) is_needed[root] = true;
    for (const int check : plan_.checks) {
      const Requirement& requirement = graph_.requirements()[check];
      is_needed[requirement.holds.node] = is_needed[requirement.culprit.value_or(requirement.holds).node] = true;
    }
    std::vector<int> nodes;
    for (const Node& node : graph_.nodes() | std::views::reverse) {
      if (!is_needed[node.result.node] || copies_.contains(node.result.node)) continue;
      nodes.push_back(node.result.node);
      for (const Term& operand : operands_of(node)) is_needed[operand.node] = true;
    }
    std::ranges::reverse(nodes);
    return nodes;
  }

  Terms copied_operands(const Node& node) const {
    Terms operands = operands_of(node);
    for (Term& operand : operands) operand = copy_of(operand);
    return operands;
  }

  Terms copy(const Node& node) {
    Graph& graph = result_.graph;
    if (const auto* constant = node.as<ConstantNode>()) return {graph.constant(constant->value)};
    if (is_frozen(node)) {
      result_.scalars.push_back(binding_[node.result].value);
      return {graph.scalar(node.result.dtype)};
    }
    if (const auto* state = node.as<StateNode>()) return {copies_.at(node.operands[0].node)[state->index]};
    Terms operands = copied_operands(node);
    if (node.as<BroadcastNode>() != nullptr && operands.size() == 1) return operands;
    if (carries_.contains(node.result.node)) operands = concat(operands, carries_[node.result.node]);
    Node piece = node;
    // Only the whole must have elements.
    if (auto* reduce = std::get_if<ReduceNode>(&piece.kind)) reduce->if_empty.reset();
    return graph.adopt(std::move(piece), std::move(operands));
  }

  Terms outputs_of(const Node& root) {
    if (root.as<ScanNode>() != nullptr) return totals(root);
    const Terms& own = copies_.at(root.result.node);
    return root.sweeps() ? state_between_pieces(graph_, root.result.node).split(result_.graph, own) : own;
  }

  Terms totals(const Node& node) {
    const ScanNode& scan = *node.as<ScanNode>();
    const Scanner scanner = for_whole_pieces(scan.scanner);
    const Monoid monoid = scan.is_reversed ? mirrored(scanner).monoid : scanner.monoid;
    const Terms operands = copied_operands(node);
    Terms elements;
    for (const DType dtype : monoid.dtypes())
      elements.push_back(result_.graph.cast(operands[elements.size() + 1], dtype));
    Graph& graph = result_.graph;
    const Terms first_carry = slice(operands, std::ssize(elements) + 1, std::ssize(scanner.fresh));
    const bool has_gains = hazard_of_totals(graph_, node.result.node) == Hazard::Recurrence;
    if (has_gains) elements.push_back(graph.map({elements[0]}, [](const Values& v) { return abs(v[0]); }));
    const Reducer reducer = monoid_reducer("total", has_gains ? with_largest_gain(monoid) : monoid);
    Terms sums = graph.reduce({scan.label, reducer, AxisSet().set(scan.axis)}, operands[0], elements);
    std::optional<Term> is_doubtful;
    if (has_gains) {
      is_doubtful = graph.map({sums.back()}, [](const Values& v) { return v[0] > 1; });
      sums.pop_back();
    }
    const Terms state = state_between_pieces(graph_, node.result.node).split(graph, sums, is_doubtful);
    return concat(state, carry_between_pieces(graph_, node.result.node).with_zero_exponents(graph, first_carry));
  }

  const Graph& graph_;
  const Binding& binding_;
  const SubgraphPlan& plan_;
  Subgraph result_;
  std::map<int, Terms> copies_;
  std::map<int, Terms> carries_;
};

}  // namespace

TravellingState state_between_pieces(const Graph& graph, int sweep) {
  const Node& node = graph.nodes()[sweep];
  if (const auto* scan = node.as<ScanNode>())
    return {for_whole_pieces(scan->scanner).monoid.dtypes(), hazard_of_totals(graph, sweep), start_of_power_sums(node)};
  return {node.as<ReduceNode>()->reducer.monoid.dtypes(), hazard_of_sweep(graph, sweep), start_of_power_sums(node)};
}

TravellingState carry_between_pieces(const Graph& graph, int scan) {
  // A carry is advanced once for each piece, so it can afford the strictest rule.
  const std::optional<Hazard> hazard = hazard_of_totals(graph, scan);
  return {graph.nodes()[scan].as<ScanNode>()->scanner.carry_dtypes(),
          hazard == Hazard::Recurrence ? Hazard::Product : hazard, start_of_power_sums(graph.nodes()[scan])};
}

Subgraph subgraph_of(const Graph& graph, const Binding& binding, const SubgraphPlan& plan) {
  return SubgraphWriter(graph, binding, plan).write();
}

Subgraph ranker_of(const Graph& graph, int selection) {
  const Node& node = graph.nodes()[selection];
  const Function& rank = *rank_function_of(node.as<SortNode>()->query);
  Graph ranker(graph.name());
  const Term counts = ranker.input("counts", DType::Int64, 2);
  ranker.output(ranker.map(MapNode{rank}, {counts, ranker.input("levels", rank.params[1], 2)}));
  return {std::move(ranker)};
}

Subgraph combiner_of(const Graph& graph, int sweep) {
  const Node& node = graph.nodes()[sweep];
  const auto* scan = node.as<ScanNode>();
  const Function function =
      scan != nullptr ? for_whole_pieces(scan->scanner).advance : node.as<ReduceNode>()->reducer.monoid.combine;
  const TravellingState later = state_between_pieces(graph, sweep);
  const TravellingState earlier = scan != nullptr ? carry_between_pieces(graph, sweep) : later;
  Graph combiner(graph.name());
  const auto inputs_for = [&](const TravellingState& state) {
    Terms inputs;
    for (const DType dtype : state.dtypes()) inputs.push_back(combiner.input("a state", dtype, node.result.rank));
    return inputs;
  };
  const Terms earlier_inputs = inputs_for(earlier);
  const Terms later_inputs = inputs_for(later);
  Terms both = earlier.join(combiner, earlier_inputs);
  both = concat(both, later.join(combiner, later_inputs));
  Terms merged;
  for (size_t i = 0; i < function.results.size(); ++i) {
    merged.push_back(combiner.range_step(RangeStep::Role::Inner, Hazard::Sum, both,
                                         [&](const Values& v) { return Values{v[0].builder->call(function, v)[i]}; }));
  }
  for (const Term& part : earlier.split(combiner, merged)) combiner.output(part);
  return {std::move(combiner)};
}

}  // namespace tilefold
