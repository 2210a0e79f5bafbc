#include <algorithm>

#include "algebra/reducers.h"
#include "ops/combine.h"
#include "ops/operands.h"
#include "ops/reductions.h"
#include "scalar/promotion.h"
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
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const auto [monoid, like, elements, dtypes] = traced_monoid(combine, x, identity, is_commutative);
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
