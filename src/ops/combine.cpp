#include "ops/combine.h"

#include <algorithm>
#include <map>

#include "ops/operands.h"
#include "ops/trace.h"
#include "scalar/evaluate.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// The scalar function from `parameters` to `results`, which may use nothing else but known numbers.
Function function_between(const Terms& parameters, const Terms& results) {
  Trace& trace = Trace::current();
  std::map<int, Value> values;
  for (Terms open = results; !open.empty();) {
    const Node& node = trace.graph()[open.back()];
    open.pop_back();
    if (!values.emplace(node.result.node, Value()).second || node.is_known) continue;
    if (std::ranges::count(parameters, node.result.node, &Term::node) > 0) continue;
    if (node.as<MapNode>() == nullptr)
      throw TypeError("combine may use only its arguments, numbers and element-wise operations");
    open = concat(std::move(open), node.operands);
  }

  Builder builder;
  for (const Term& parameter : parameters) values[parameter.node] = builder.param(parameter.dtype);
  const auto values_of = [&](const Terms& terms) {
    Values found;
    for (const Term& term : terms) found.push_back(values.at(term.node));
    return found;
  };
  for (auto& [index, value] : values) {
    const Node& node = trace.graph().nodes()[index];
    if (node.is_known) {
      value = builder.constant(trace.value(node.result));
    } else if (const auto* map = node.as<MapNode>()) {
      value = builder.call(map->function, values_of(node.operands))[0];
    }
  }
  return builder.finish(values_of(results));
}

}  // namespace

Function traced_combine(const Combine& combine, std::vector<DType>& dtypes) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const int64_t size = std::ssize(dtypes);
  for (;;) {
    Terms parameters;
    Tensors both;
    for (const DType dtype : concat(dtypes, dtypes)) {
      both.push_back(trace.tensor(parameters.emplace_back(graph.stand_in(compute_dtype(dtype))), dtype));
    }
    const size_t requirements = graph.requirements().size();
    const Tensors merged = combine(slice(both, 0, size), slice(both, size, size));
    if (std::ssize(merged) != size) fail<ValueError>("combine gives {} values for a state of {}", merged.size(), size);
    for (const Requirement& requirement : std::span(graph.requirements()).subspan(requirements)) {
      if (!graph[requirement.holds].is_known) fail<TypeError>("combine cannot check whether {}", requirement.message);
    }

    const std::vector<DType> before = dtypes;
    Terms results;
    for (int64_t i = 0; i < size; ++i) {
      dtypes[i] = common_dtype({both[i], merged[i]});
      results.push_back(operand_as(merged[i], dtypes[i]));
    }
    if (dtypes == before) return function_between(parameters, results);
  }
}

Monoid with_flag(Monoid monoid) {
  const int64_t size = std::ssize(monoid.identity);
  const std::vector<DType> state = concat(monoid.dtypes(), std::vector{DType::Bool});
  monoid.identity.push_back({DType::Bool, 0});
  monoid.combine = build_function(concat(state, state), [&](const Values& v) {
    const Values a = slice(v, 0, size);
    const Values b = slice(v, size + 1, size);
    Values merged = v[0].builder->call(monoid.combine, concat(a, b));
    for (int64_t i = 0; i < size; ++i) merged[i] = select(v.back(), select(v[size], merged[i], b[i]), a[i]);
    return concat(merged, Values{v[size] | v.back()});
  });
  return monoid;
}

UserMonoid traced_monoid(const Combine& combine, const Tensors& x, const Tensors& identity, bool is_commutative) {
  if (x.empty() || x.size() != identity.size())
    fail<ValueError>("x has {} arrays, and identity {} values", x.size(), identity.size());
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  std::vector<DType> dtypes;
  for (size_t i = 0; i < x.size(); ++i) {
    if (!identity[i].is_known()) throw TypeError("the identity is an array; expected a number");
    dtypes.push_back(common_dtype({x[i], identity[i]}));
  }
  Monoid monoid{{}, traced_combine(combine, dtypes), is_commutative};
  Terms elements;
  for (size_t i = 0; i < x.size(); ++i) {
    elements.push_back(operand_as(x[i], dtypes[i]));
    monoid.identity.push_back(trace.value(operand_as(identity[i], dtypes[i])));
  }
  const Term like = graph.map(elements, [](const Values& v) { return v[0]; });
  // Formulas often fail on two identities, with 0 / 0 or inf - inf.
  if (evaluate(monoid.combine, concat(monoid.identity, monoid.identity)) != monoid.identity) {
    monoid = with_flag(monoid);
    elements.push_back(graph.constant({DType::Bool, 1}));
  }
  return {monoid, like, elements, dtypes};
}

}  // namespace tilefold
