// Fills and exponential windows, which are plain scans.

#include "ops/series_scans.h"

#include "algebra/scanners.h"
#include "ops/observations.h"
#include "ops/trace.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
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

Term checked_limit(const BasicFillArgs<Tensor>& args) {
  Graph& graph = Trace::current().graph();
  const Term longest = graph.constant(Number::highest(DType::Int64));
  return args.limit ? bounded(*args.limit, "limit", graph.constant({DType::Int64, 0}), longest, "0 or more") : longest;
}

}  // namespace

Tensor move_exp_mean(const Tensor& x, const Tensor& alpha, const BasicDecayArgs<Tensor>& args) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const int64_t axis = normalize_axis(args.axis, x.rank());
  const Observations observations(x, {});
  const Term rate = checked_alpha(alpha, observations.array(), axis);
  const Term weight = observations.ones(kWide);
  const Term decay = graph.map({rate}, [](const Values& v) { return v[0].like(1) - v[0]; });
  const auto decay_if = [&](bool is_observed) {
    return graph.inlined_map({weight, decay}, [&](const Values& v) {
      return is_observed ? select(v[0] > 0, v[1], v[1].like(1)) : select(v[0] > 0, v[1].like(1), v[1]);
    });
  };
  const Term values = observations.values({kWide, 0});
  Terms elements = {decay_if(true), decay_if(false), weight, values};
  if (args.min_weight)
    elements.push_back(graph.inlined_map({rate, weight}, [](const Values& v) { return v[0] * v[1]; }));
  // The rounding to a narrower float makes the mean of equal values exact by itself.
  const DType dtype = mean_dtype(x.dtype());
  const bool tracks_equality = dtype == kWide;
  const Scanner scanner = decaying_sums_scanner(kWide, elements.size() - 3, tracks_equality);
  if (tracks_equality) elements.push_back(values);
  const Terms sums = scan_afresh({"move_exp_mean", scanner, axis}, observations.array(), elements);

  // Narrow floats need the rescue too, for an infinity whose weight has underflowed.
  Term mean = graph.range_step(RangeStep::Role::Value, Hazard::Recurrence, {sums[1], sums[2]},
                               [&](const Values& v) { return Values{cast(v[1] / v[0], compute_dtype(dtype)), v[1]}; });
  if (tracks_equality) {
    mean = graph.map({mean, sums[1], sums.back()},
                     [](const Values& v) { return select(is_nan(v[2]) | (v[1] == 0), v[0], v[2]); });
  }
  if (!args.min_weight) return trace.result(mean, dtype);
  const Term least =
      graph.cast(graph.broadcast(trace.term(*args.min_weight), graph.extents(mean), "min_weight"), kWide);
  const auto if_heavy_enough = [](const Values& v) { return select(v[1] * v[2] >= v[3], v[0], v[0].like(kNaN)); };
  return trace.result(graph.map({mean, sums[0], sums[3], least}, if_heavy_enough), dtype);
}

Tensor fill_gaps(const Tensor& x, const BasicFillArgs<Tensor>& args) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const int64_t axis = normalize_axis(args.axis, x.rank());
  const Term limit = checked_limit(args);
  if (!is_float(x.dtype())) return astype(x, x.dtype());

  const Term values = graph.cast(trace.term(x), compute_dtype(x.dtype()));
  Terms elements = {values};
  if (args.limit)
    elements.push_back(graph.inlined_map({values}, [](const Values& v) { return cast(is_nan(v[0]), DType::Int64); }));
  const Terms last = scan_afresh(
      {args.reverse ? "bfill" : "ffill", last_value_scanner(values.dtype, args.limit.has_value()), axis, args.reverse},
      trace.term(x), elements);
  if (!args.limit) return trace.result(last[0], x.dtype());
  return trace.result(
      graph.map({last[0], last[1], limit}, [](const Values& v) { return select(v[1] <= v[2], v[0], v[0].like(kNaN)); }),
      x.dtype());
}

Filled fill_masked(const Tensor& x, const Tensor& is_gap, const BasicFillArgs<Tensor>& args, bool must_fill_all) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const int64_t axis = normalize_axis(args.axis, x.rank());
  // Vectors shuffle bytes more easily than bits.
  const Term values = graph.cast(trace.term(x), x.dtype() == DType::Bool ? DType::UInt8 : x.dtype());
  const Term ages =
      graph.inlined_map({trace.term(is_gap)}, [](const Values& v) { return cast(v[0], DType::Int64) * -2; });
  const Terms last =
      scan_afresh({args.reverse ? "bfill" : "ffill", last_present_scanner(values.dtype), axis, args.reverse},
                  trace.term(x), {values, ages});
  const Term stays_a_gap =
      graph.map({last[1], checked_limit(args)}, [](const Values& v) { return (v[0] < 0) | (v[0] > v[1]); });
  if (must_fill_all) {
    graph.require({graph.map({stays_a_gap}, [](const Values& v) { return ~v[0]; }),
                   "a gap stays unfilled, and an integer has no NaN; convert to floats first"});
  }
  return {trace.result(graph.cast(last[0], x.dtype()), x.dtype()), trace.result(stays_a_gap, DType::Bool)};
}

}  // namespace tilefold
