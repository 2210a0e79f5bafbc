// Moving windows, as scans that forget.

#include "algebra/scanners.h"
#include "ops/combine.h"
#include "ops/observations.h"
#include "ops/trace.h"
#include "scalar/float_pairs.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

class Windows {
 public:
  Windows(std::string label, Term like, const Tensor& length, int64_t axis, bool is_centred)
      : graph_(Trace::current().graph()), label_(std::move(label)), like_(like) {
    if (like.rank == 0) throw ValueError("x has no dimensions for a window to move along");
    axis_ = normalize_axis(axis, like.rank);
    length_ = Trace::current().known_integer(length, "window");
    window_.length = Trace::current().value(length_).as_signed();
    window_.lead = is_centred ? (std::max<int64_t>(window_.length, 1) - 1) / 2 : 0;
  }

  /// As a number of the call, so that all lengths share their code.
  Term length() const { return length_; }
  bool counts_exactly_in(DType dtype) const { return dtype == kWide || window_.length <= 1 << 24; }

  Terms fold(const Scanner& scanner, const Terms& elements) const {
    Terms fresh;
    for (const Number& number : scanner.fresh) fresh.push_back(graph_.constant(number));
    return graph_.scan({.label = label_, .scanner = scanner, .axis = axis_, .window = window_}, like_, elements, fresh);
  }

 private:
  Graph& graph_;
  std::string label_;
  Term like_;
  int64_t axis_ = 0;
  Term length_;
  Window window_;
};

struct Counted {
  Term count;
  Term value;
};

class MovingWriter {
 public:
  MovingWriter(const Windows& windows, const Observations& observations)
      : graph_(Trace::current().graph()),
        windows_(windows),
        observations_(observations),
        steps_(observations.steps()) {}

  Counted write(Summary summary, Term ddof) const {
    switch (summary) {
      case Summary::Sum: return {count(kWide), steps_.last(Hazard::Sum, {sum(values())}, std::identity())};
      case Summary::Mean: return {count(kWide), mean()};
      case Summary::Var:
      case Summary::Std: return spread(ddof, summary == Summary::Std);
      case Summary::Min:
      case Summary::Max: return extreme(summary == Summary::Max);
      case Summary::Count: return {count(kWide), count(kWide)};
    }
    unreachable();
  }

 private:
  DType held() const { return compute_dtype(mean_dtype(observations_.array().dtype)); }

  Term count(DType dtype) const {
    return windows_.fold(monoid_scanner("count", op_monoid(Op::Add, dtype)), {observations_.ones(dtype)})[0];
  }

  Term values() const { return observations_.values({kWide, 0}); }

  Term plain_sum(Term x) const { return windows_.fold(monoid_scanner("sum", op_monoid(Op::Add, kWide)), {x})[0]; }

  /// Narrower floats have digits to spare in float64, and need no compensation.
  Term sum(Term x) const { return held() == kWide ? windows_.fold(sum_scanner(kWide, kWide), {x})[0] : plain_sum(x); }

  Term mean() const {
    if (bytes_of(observations_.array().dtype) < 8)
      return graph_.map({sum(values()), count(kWide)}, [](const Values& v) { return v[0] / v[1]; });
    // Each half of the digits has room to be added exactly, so the mean of equal values is that value.
    const Term high = graph_.inlined_map({values()}, [](const Values& v) { return leading_digits(v[0]); });
    const Term low = graph_.inlined_map({values(), high}, [](const Values& v) { return v[0] - v[1]; });
    return steps_.last(Hazard::Sum, {sum(high), plain_sum(low), count(kWide)}, [](const Values& v) {
      // The lower half of an infinity is NaN. A maximum, which is one instruction, makes it finite.
      const Value lowest = v[1].like(std::numeric_limits<double>::lowest());
      const Value lower = select(v[1] > lowest, v[1], lowest);
      return Values{v[0] / v[2] + lower / v[2], v[0]};
    });
  }

  Counted spread(Term ddof, bool takes_root) const {
    const Term nothing = graph_.constant(Number::from_double(kWide, -0.0));
    Terms elements = {observations_.ones(kWide), values(), nothing, nothing};
    if (observations_.has_long_digits()) elements.push_back(observations_.rests());
    const Terms state = windows_.fold(moments_scanner(kWide, observations_.has_long_digits()), elements);
    return {state[0], steps_.last(Hazard::Squares, {state[0], state[2], state[3], ddof}, [&](const Values& v) {
              const Value freedom = v[0] - v[3];
              const Value variance = at_least(fma(v[2], v[0], -(v[1] * v[1])), 0) / (v[0] * freedom);
              const Value is_defined = freedom > 0;
              return Values{select(is_defined, takes_root ? sqrt(variance) : variance, variance.like(kNaN)),
                            select(is_defined, variance, variance.like(1))};
            })};
  }

  Counted extreme(bool is_max) const {
    const Number worst = is_max ? Number::lowest(held()) : Number::highest(held());
    // No element is NaN by now, so a plain comparison will do.
    const Monoid monoid = make_monoid({worst}, [&](const Values& a, const Values& b) {
      return Values{select(is_max ? b[0] > a[0] : b[0] < a[0], b[0], a[0])};
    });
    return {count(windows_.counts_exactly_in(held()) ? held() : kWide),
            windows_.fold(monoid_scanner("extreme", monoid), {observations_.values(worst)})[0]};
  }

  Graph& graph_;
  const Windows& windows_;
  const Observations& observations_;
  StatisticSteps steps_;
};

}  // namespace

Tensor moving(Summary summary, const Tensor& x, const Tensor& window, const BasicMoveArgs<Tensor, Tensor>& args) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const Observations observations(x, args.where);
  const Windows windows(fmt::format("move_{}", name_of(summary)), observations.array(), window, args.axis, args.center);
  const auto [count, value] = MovingWriter(windows, observations).write(summary, ddof_of(summary, args.ddof));
  const Term least = args.min_count ? bounded(*args.min_count, "min_count", graph.constant({DType::Int64, 1}),
                                              windows.length(), "1 to the window's length")
                                    : windows.length();
  // A half cannot hold a long window's count.
  const DType dtype = mean_dtype(summary == Summary::Count ? compute_dtype(x.dtype()) : x.dtype());
  const Term result = graph.map({count, graph.cast(least, count.dtype), value}, [&](const Values& v) {
    return cast(select(v[0] < v[1], v[2].like(kNaN), v[2]), compute_dtype(dtype));
  });
  return trace.result(result, dtype);
}

Tensors move_reduce(const Combine& combine, const Tensors& x, const Tensors& identity, const Tensor& window,
                    const MoveReduceArgs& args) {
  const UserMonoid user = traced_monoid(combine, x, identity, false);
  const Windows windows("move_reduce", user.like, window, args.axis, args.center);
  const Terms state = windows.fold(monoid_scanner("combine", user.monoid), user.elements);
  Tensors results;
  for (size_t i = 0; i < x.size(); ++i) results.push_back(Trace::current().result(state[i], user.dtypes[i]));
  return results;
}

}  // namespace tilefold
