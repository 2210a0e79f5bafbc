#include <algorithm>
#include <map>

#include "graph/operands.h"
#include "graph/reductions.h"
#include "scalar/evaluate.h"
#include "scalar/promotion.h"
#include "scalar/reducers.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "tilefold/elementwise.h"

namespace tilefold {
namespace {

/// Arguments of the same kinds, from which the signature follows.
ReduceArgs example_of(const TensorReduceArgs& args) {
  ReduceArgs example{.axis = args.axis, .keepdims = args.keepdims, .dtype = args.dtype};
  if (args.where) example.where = View(nullptr, Spec(args.where->dtype(), Dims()));
  if (args.initial) example.initial = 0.0;
  if (args.correction) example.correction = 1;
  if (args.min_count) example.min_count = 1;
  if (args.ord) example.ord = number_of(args.ord->value()).as_double();
  return example;
}

Term single_number(const Tensor& number, std::string_view name, DType dtype) {
  if (number.rank() != 0) fail<TypeError>("{} has {} dimensions; expected a number", name, number.rank());
  Trace& trace = Trace::current();
  return trace.graph().cast(trace.term(number), dtype);
}

ReductionTerms terms_of(const Tensor& x, const TensorReduceArgs& args, DType result) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  ReductionTerms terms{trace.term(x)};
  if (args.where) terms.where = trace.term(*args.where);
  if (args.initial) {
    if (!is_float(result) && args.initial->is_known()) initial_value(args.initial->value(), result);
    terms.initial = single_number(*args.initial, "initial", result);
  }
  if (args.correction) terms.correction = single_number(*args.correction, "correction", DType::Float64);
  if (args.ord) terms.ord = single_number(*args.ord, "ord", DType::Float64);
  if (args.min_count) {
    const Term count = trace.known_integer(*args.min_count, "min_count");
    graph.require({graph.map({count}, [](const Values& v) { return ~(v[0] < 0); }),
                   "is given as min_count; expected 0 or more", count});
    terms.min_count = count;
  }
  return terms;
}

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

/// Traces `combine`, widening `dtypes` until it gives states of the kind that it takes.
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

/// Formulas often fail on two identities, with 0 / 0 or inf - inf. Such a monoid gets a flag for "has elements", so
/// that its identity is never an operand.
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

}  // namespace

Tensor apply(Reduction reduction, const Tensor& x, const TensorReduceArgs& args) {
  Trace& trace = Trace::current();
  Dims shape;
  while (shape.size() < x.rank()) shape.push_back(1);
  const ReduceArgs example = example_of(args);
  const Signature signature = signature_of(reduction, Spec(trace.term(x).dtype, shape), example);
  const DType dtype = signature_of(reduction, Spec(x.dtype(), shape), example).result;
  return trace.result(add_reduction(trace.graph(), signature, terms_of(x, args, signature.result)), dtype);
}

Tensors reduce(const Combine& combine, const Tensors& x, const Tensors& identity, const Axes& axis, bool keepdims,
               bool is_commutative) {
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
  if (evaluate(monoid.combine, concat(monoid.identity, monoid.identity)) != monoid.identity) {
    monoid = with_flag(monoid);
    elements.push_back(graph.constant({DType::Bool, 1}));
  }

  const AxisSet axes = normalize_axes(axis, like.rank);
  const Terms state = graph.reduce({"reduce", monoid_reducer("combine", monoid), axes}, like, elements);
  Tensors results;
  for (size_t i = 0; i < x.size(); ++i)
    results.push_back(trace.result(graph.without_axes(state[i], keepdims ? AxisSet() : axes), dtypes[i]));
  return results;
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0) throw ValueError("an operand of matmul has no dimensions");
  Trace& trace = Trace::current();
  const Tensor rows = b.extent(b.rank() == 1 ? 0 : -2);
  trace.graph().require({trace.term(a.extent(-1) == rows),
                         "is the inner extent of matmul's second operand, and not of its first", trace.term(rows)});

  const Tensor products = b.rank() == 1 ? a * b : expand_dims(a, -1) * (a.rank() == 1 ? b : expand_dims(b, -3));
  const std::optional<DType> dtype = is_float(products.dtype()) ? std::nullopt : std::optional(products.dtype());
  return sum(products, {.axis = b.rank() == 1 ? -1 : -2, .dtype = dtype});
}

}  // namespace tilefold
