#include "graph/exponents.h"

#include <algorithm>

#include "algebra/unbounded.h"
#include "scalar/float_parts.h"
#include "support/sequence.h"

namespace tilefold {

std::optional<Hazard> hazard_of_sweep(const Graph& graph, int sweep) {
  const auto is_its_state = [&](Term operand) {
    return graph[operand].as<StateNode>() != nullptr && graph[operand].operands[0].node == sweep;
  };
  std::optional<Hazard> strictest;
  for (const Node& node : graph.nodes()) {
    const auto* map = node.as<MapNode>();
    if (map != nullptr && map->step && map->step->ends_statistic() && std::ranges::any_of(node.operands, is_its_state))
      strictest = std::max(strictest.value_or(Hazard::Sum), map->step->hazard);
  }
  return strictest;
}

std::optional<int64_t> start_of_power_sums(const Node& sweep) {
  const auto* const fold = sweep.as<ReduceNode>();
  const auto* const scan = sweep.as<ScanNode>();
  if (fold == nullptr && scan == nullptr) return std::nullopt;
  const std::string& name = fold != nullptr ? fold->reducer.name : scan->scanner.name;
  // Only the weight always fits, and before that the three scalars of a decay. An origin among subnormals would round.
  if (name == "power sums") return 1;
  if (name == "decaying power sums") return 4;
  return std::nullopt;
}

TravellingState::TravellingState(std::vector<DType> dtypes, std::optional<Hazard> hazard,
                                 std::optional<int64_t> first_power)
    : dtypes_(std::move(dtypes)), hazard_(hazard), has_signed_powers_(first_power.has_value()) {
  // Other squares are a state's last scalar. A count or a mean before them always fits.
  const int64_t size = hazard ? std::ssize(dtypes_) : 0;
  for (int64_t i = hazard == Hazard::Squares ? first_power.value_or(size - 1) : 0; i < size; ++i) {
    if (has_unbounded_form(dtypes_[i])) scaled_.push_back(i);
  }
}

std::vector<DType> TravellingState::dtypes() const {
  return concat(dtypes_, std::vector(scaled_.size(), exponent_dtype(hazard_.value_or(Hazard::Sum))));
}

Terms TravellingState::split(Graph& graph, const Terms& state, std::optional<Term> is_doubtful) const {
  using Role = RangeStep::Role;
  if (!hazard_) return state;
  const auto part = [&, hazard = *hazard_](Role role, Term scalar) {
    if (has_signed_powers_)
      return graph.range_step(role, hazard, {scalar}, [](const Values& v) { return Values{v[0], abs(v[0])}; });
    if (!is_doubtful) return graph.range_step(role, hazard, {scalar}, std::identity());
    return graph.range_step(role, hazard, {scalar, *is_doubtful},
                            [](const Values& v) { return Values{v[0], select(v[1], v[0].like(kNaN), v[0])}; });
  };
  Terms scalars = state;
  Terms exponents;
  for (int64_t i = 0; i < std::ssize(state); ++i) {
    if (std::ranges::count(scaled_, i) > 0) {
      scalars[i] = part(Role::Significand, state[i]);
      exponents.push_back(part(Role::Exponent, state[i]));
    } else if (has_unbounded_form(dtypes_[i])) {
      scalars[i] = graph.range_step(Role::Value, Hazard::Sum, {state[i]}, std::identity());
    }
  }
  return concat(scalars, exponents);
}

Terms TravellingState::with_zero_exponents(Graph& graph, Terms state) const {
  for (const std::vector<DType> all = dtypes(); state.size() < all.size();)
    state.push_back(graph.constant({all[state.size()], 0}));
  return state;
}

Terms TravellingState::join(Graph& graph, const Terms& parts) const {
  Terms state = slice(parts, 0, std::ssize(dtypes_));
  for (size_t next = dtypes_.size(); const int64_t i : scaled_)
    state[i] = join_exponent(graph, parts[i], parts[next++]);
  return state;
}

Term join_exponent(Graph& graph, Term significand, Term exponent) {
  return graph.range_step(RangeStep::Role::Join, Hazard::Sum, {significand, exponent},
                          [](const Values& v) { return Values{scaled(v[0], v[1])}; });
}

}  // namespace tilefold
