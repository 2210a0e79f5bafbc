// Fills and exponential windows, which are plain scans.

#include "graph/observations.h"
#include "graph/trace.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "scalar/scanners.h"
#include "support/fail.h"
#include "tilefold/elementwise.h"

namespace tilefold {
namespace {

Terms scan_afresh(ScanNode node, Term like, const Terms& elements) {
  Graph& graph = Trace::current().graph();
  Terms fresh;
  for (const Number& number : node.scanner.fresh) fresh.push_back(graph.constant(number));
  return graph.scan(std::move(node), like, elements, fresh);
}

Term checked_alpha(const Tensor& alpha, Term x, int64_t axis) {
  Graph& graph = Trace::current().graph();
  Term given = graph.cast(Trace::current().term(alpha), kWide);
  const Term is_valid =
      graph.map({given}, [](const Values& v) { return (v[0] >= v[0].like(0)) & (v[0] <= v[0].like(1)); });
  graph.require(alpha.is_known() ? Requirement{is_valid, "is given as alpha; expected 0 to 1", given}
                                 : Requirement{is_valid, "alpha has an element that is not between 0 and 1"});
  if (given.rank == 0) return given;
  if (given.rank == 1) {
    Dims dimensions = {0};
    while (dimensions.size() < x.rank - axis) dimensions.push_back(IndexingMap::kNone);
    given = graph.arrange(given, dimensions);
  }
  return graph.broadcast(given, graph.extents(x), "alpha");
}

}  // namespace

Tensor move_exp_mean(const Tensor& x, const Tensor& alpha, const BasicDecayArgs<Tensor>& args) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const int64_t axis = normalize_axis(args.axis, x.rank());
  const Observations observations(x, {});
  const Term rate = checked_alpha(alpha, observations.array(), axis);
  Terms elements = {graph.map({rate}, [](const Values& v) { return v[0].like(1) - v[0]; }),
                    observations.values({kWide, 0}), observations.ones(kWide)};
  if (args.min_weight) elements.push_back(graph.map({rate, elements[2]}, [](const Values& v) { return v[0] * v[1]; }));
  Terms sums = scan_afresh({"move_exp_mean", decaying_sums_scanner(kWide, elements.size() - 1), axis},
                           observations.array(), elements);
  if (args.min_weight)
    sums.push_back(
        graph.cast(graph.broadcast(trace.term(*args.min_weight), graph.extents(sums[0]), "min_weight"), kWide));

  const DType dtype = mean_dtype(x.dtype());
  const Term mean = graph.map(sums, [&](const Values& v) {
    // After so long a gap that the weights are subnormal, the quotient has lost its digits.
    Value is_defined = v[1] >= v[1].like(std::numeric_limits<double>::min());
    if (args.min_weight) is_defined = is_defined & (v[2] >= v[3]);
    return cast(select(is_defined, v[0] / v[1], v[0].like(kNaN)), compute_dtype(dtype));
  });
  return trace.result(mean, dtype);
}

Tensor fill_gaps(const Tensor& x, const BasicFillArgs<Tensor>& args) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const int64_t axis = normalize_axis(args.axis, x.rank());
  const Term limit = bounded(args.limit.value_or(Tensor(0)), "limit", graph.constant({DType::Int64, 0}),
                             graph.constant(Number::highest(DType::Int64)), "0 or more");
  if (!is_float(x.dtype())) return astype(x, x.dtype());

  const Term values = graph.cast(trace.term(x), compute_dtype(x.dtype()));
  Terms elements = {values};
  if (args.limit)
    elements.push_back(graph.map({values}, [](const Values& v) { return cast(is_nan(v[0]), DType::Int64); }));
  const Terms last = scan_afresh(
      {args.reverse ? "bfill" : "ffill", last_value_scanner(values.dtype, args.limit.has_value()), axis, args.reverse},
      trace.term(x), elements);
  if (!args.limit) return trace.result(last[0], x.dtype());
  return trace.result(
      graph.map({last[0], last[1], limit}, [](const Values& v) { return select(v[1] <= v[2], v[0], v[0].like(kNaN)); }),
      x.dtype());
}

}  // namespace tilefold
