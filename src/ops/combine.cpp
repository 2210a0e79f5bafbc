#include "ops/combine.h"

#include <algorithm>

#include <unordered_map>
#include "algebra/reducers.h"
#include "graph/shape_rules.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "ops/trace.h"
#include "ops/views.h"
#include "scalar/evaluate.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "tilefold/scan.h"

namespace tilefold {
namespace {

[[noreturn]] void refuse_operation() {
  throw TypeError("combine may use only its arguments, numbers and element-wise operations");
}

/// A graph of inputs, constants and maps as one scalar function.
Function as_function(const Graph& graph) {
  for (const auto& [holds, message, culprit] : graph.requirements()) {
    const auto* value = culprit ? graph[*culprit].as<ConstantNode>() : nullptr;
    if (!graph[holds].is_host_scalar) fail<TypeError>("combine cannot check whether {}", message);
    throw ValueError(value != nullptr ? value->value.to_string() + ' ' + message : message);
  }
  Builder builder;
  Values values;
  const auto values_of = [&](const Terms& terms) {
    Values found;
    for (const Term& term : terms) found.push_back(values[term.node]);
    return found;
  };
  for (const Node& node : graph.nodes()) {
    if (const auto* map = node.as<MapNode>()) {
      values.push_back(builder.call(map->function, values_of(node.operands))[0]);
    } else if (const auto* constant = node.as<ConstantNode>()) {
      values.push_back(builder.constant(constant->value));
    } else {
      values.push_back(builder.param(node.result.dtype));
    }
  }
  return builder.finish(values_of(graph.outputs()));
}

/// The scalar function from `parameters` to `results` in `dtypes`. Host scalars become its constants.
Function function_between(const Tensors& parameters, const Tensors& results, const std::vector<DType>& dtypes) {
  const DefaultFloatMode mode;
  Graph graph("combine");
  Lowering lowering(graph);
  for (const Tensor& parameter : parameters)
    lowering.define(parameter, graph.input("a state", compute_dtype(parameter.dtype()), 0));
  const auto is_given = [&](const Tensor& x) {
    if (x.is_known()) lowering.define(x, graph.constant(guarded_value(x)));
    return x.is_known() || std::ranges::count(parameters, Operation::of(x), Operation::of) > 0;
  };
  Operations roots;
  for (const Tensor& result : results) {
    if (!is_given(result)) roots.push_back(Operation::of(result));
  }
  for (const auto& operation : with_dependencies(roots, is_given)) {
    if (operation->kind() != OperationKind::Pointwise) refuse_operation();
    lowering.add(*operation);
  }
  for (size_t i = 0; i < results.size(); ++i) graph.output(lowering.promoted(results[i], dtypes[i]));
  return as_function(graph);
}

/// A host scalar as arithmetic in `dtype` takes it.
Number promoted_value(const Tensor& x, DType dtype) { return evaluate(function_between({}, {x}, {dtype}), {})[0]; }

struct ReduceWith {
  static constexpr std::string_view kName = "reduce";
  static constexpr OperationKind kKind = OperationKind::Summary;

  TensorTypes infer() const {
    return user.result_types(without_axes(reduced_shape(common_shape(x), axes, {}), dropped));
  }
  Terms lower(Lowering& to) const {
    const auto [like, elements] = user.lower(to, x);
    Terms state = to.graph().reduce({"reduce", monoid_reducer("combine", user.monoid), axes}, like, elements);
    state.resize(x.size());
    for (Term& part : state) part = to.graph().without_axes(part, dropped);
    return state;
  }

  /// The result is the last of a scan over the reduced axes, laid end to end.
  void pull_back(Pullback& back) const {
    Tensors states = user.states_of(x);
    const Tensor length = element_count_of(states[0], axes);
    if (guarded_value(length == 0).bits != 0) return;
    const Dims kept = list_of(normalize_axes({}, states[0].rank()) & ~axes);
    Dims order = kept;
    for (const int64_t axis : list_of(axes)) order.push_back(axis);
    Tensors shape;
    for (const int64_t axis : kept) shape.push_back(states[0].extent(axis));
    for (Tensor& state : states) state = reshape(transpose(state, order), concat(shape, Tensors{length}));
    states = scan(user.body, states);
    for (Tensor& state : states) state = expand_dims(pick(state, -1, -1), list_of(axes & ~dropped));
    back.through(states);
  }

  Tensors x;
  UserMonoid user;
  AxisSet axes;
  AxisSet dropped;
};

}  // namespace

Tensors CombineBody::operator()(const Tensors& earlier, const Tensors& later) const {
  std::unordered_map<const Operation*, Tensor> copies;
  for (size_t i = 0; const Tensor& argument : concat(earlier, later))
    copies.emplace(Operation::of(parameters[i++]).get(), argument);
  const auto is_given = [&](const Tensor& x) { return x.is_known() || copies.contains(Operation::of(x).get()); };
  const auto copy_of = [&](const Tensor& x) {
    const std::optional<Number>& value = type_of(x).value;
    return value ? constant_tensor(*value, x.is_weak()) : copies.at(Operation::of(x).get());
  };
  Tensors merged;
  for (const Tensor& result : results) {
    for (const auto& operation :
         with_dependencies(is_given(result) ? Operations() : Operations{Operation::of(result)}, is_given))
      copies.emplace(operation.get(), Operation::record(operation->with_operands(copy_of))[0]);
    merged.push_back(copy_of(result));
  }
  return merged;
}

TracedCombine traced_combine(const Combine& combine, std::vector<DType>& dtypes) {
  const int64_t size = std::ssize(dtypes);
  for (;;) {
    Trace trace("combine", Trace::Purpose::Combine);
    Tensors both;
    for (const DType dtype : concat(dtypes, dtypes)) both.push_back(trace.input("a state", Spec(dtype, Dims())));
    const Tensors merged = combine(slice(both, 0, size), slice(both, size, size));
    if (std::ssize(merged) != size) fail<ValueError>("combine gives {} values for a state of {}", merged.size(), size);

    const std::vector<DType> before = dtypes;
    for (int64_t i = 0; i < size; ++i) dtypes[i] = common_dtype({both[i], merged[i]});
    if (dtypes == before) return {function_between(both, merged, dtypes), {both, merged}};
  }
}

Monoid with_flag(const Monoid& monoid) {
  const int64_t size = std::ssize(monoid.identity);
  const std::vector<DType> state = concat(monoid.dtypes(), std::vector{DType::Bool});
  const Function combine = build_function(concat(state, state), [&](const Values& v) {
    const Values a = slice(v, 0, size);
    const Values b = slice(v, size + 1, size);
    Values merged = v[0].builder->call(monoid.combine, concat(a, b));
    for (int64_t i = 0; i < size; ++i) merged[i] = select(v.back(), select(v[size], merged[i], b[i]), a[i]);
    return concat(merged, Values{v[size] | v.back()});
  });
  return {concat(monoid.identity, std::vector{Number{DType::Bool, 0}}), combine, monoid.is_commutative};
}

TensorTypes UserMonoid::result_types(const Dims& shape) const {
  TensorTypes types;
  for (const DType dtype : dtypes) types.push_back({dtype, shape});
  return types;
}

UserMonoid::Operands UserMonoid::lower(const Lowering& to, const Tensors& x) const {
  Terms elements;
  for (size_t i = 0; i < x.size(); ++i) elements.push_back(to.promoted(x[i], dtypes[i]));
  const Term like = to.graph().map(elements, [](const Values& v) { return v[0]; });
  if (monoid.identity.size() > x.size()) elements.push_back(to.graph().constant({DType::Bool, 1}));
  return {like, elements};
}

Tensors UserMonoid::states_of(const Tensors& x) const {
  Tensor like = x[0];
  for (const Tensor& part : x) like = like == part;
  Tensors states;
  for (const Tensor& part : x)
    states.push_back(broadcast_like(unrounded_as(part, compute_dtype(dtypes[states.size()])), like, "x"));
  return states;
}

UserMonoid traced_monoid(const Combine& combine, const Tensors& x, const Tensors& identity, bool is_commutative) {
  if (x.empty() || x.size() != identity.size())
    fail<ValueError>("x has {} arrays, and identity {} values", x.size(), identity.size());
  std::vector<DType> dtypes;
  for (size_t i = 0; i < x.size(); ++i) {
    if (!identity[i].is_known()) throw TypeError("the identity is an array; expected a number");
    dtypes.push_back(common_dtype({x[i], identity[i]}));
  }
  const auto [function, body] = traced_combine(combine, dtypes);
  Monoid monoid{{}, function, is_commutative};
  for (size_t i = 0; i < x.size(); ++i) monoid.identity.push_back(promoted_value(identity[i], dtypes[i]));
  // Formulas often fail on two identities, with 0 / 0 or inf - inf.
  if (evaluate(monoid.combine, concat(monoid.identity, monoid.identity)) != monoid.identity) monoid = with_flag(monoid);
  return {monoid, dtypes, body};
}

Tensors reduce(const Combine& combine, const Tensors& x, const Tensors& identity, const Axes& axis, bool keepdims,
               bool is_commutative) {
  UserMonoid user = traced_monoid(combine, x, identity, is_commutative);
  const AxisSet axes = normalize_axes(axis, common_rank(x));
  return record_all(ReduceWith{x, std::move(user), axes, keepdims ? AxisSet() : axes});
}

}  // namespace tilefold
