// Statistics of moving windows. A window is a scan that forgets.

#include "algebra/scanners.h"
#include "graph/shape_rules.h"
#include "ops/combine.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "ops/scans.h"
#include "ops/statistics/members.h"
#include "ops/statistics/observations.h"
#include "ops/statistics/summary_call.h"
#include "ops/views.h"
#include "scalar/float_pairs.h"
#include "scalar/roots.h"
#include "support/fail.h"
#include "tilefold/building.h"
#include "tilefold/series.h"

namespace tilefold {
namespace {

struct Windows {
  /// Guards the trace against other lengths.
  static Windows along(int64_t rank, int64_t axis, const Tensor& length, bool is_centred) {
    if (rank == 0) throw ValueError("x has no dimensions for a window to move along");
    axis = normalize_axis(axis, rank);
    const int64_t elements = example_integer(length, "window");
    guarded_value(length);
    return {axis, {elements, is_centred ? (std::max<int64_t>(elements, 1) - 1) / 2 : 0}};
  }

  Terms fold(Graph& graph, const std::string& label, const Scanner& scanner, Term like, const Terms& elements) const {
    return graph.scan({.label = label, .scanner = scanner, .axis = axis, .window = window}, like, elements,
                      fresh_carry(graph, scanner));
  }

  int64_t axis = 0;
  Window window;
};

class OverWindows final : public Domain {
 public:
  OverWindows(Graph& graph, std::string name, Windows windows, std::optional<Term> where, Term ddof)
      : Domain(graph, std::move(name)), windows_(windows), where_(where), ddof_(ddof) {}

  Term count(Term x) override { return count_of(observed(x)); }

  Term sum(Term x) override {
    const Observations seen = observed(x);
    count_of(seen);
    return seen.steps().last(Hazard::Sum, {long_sum(seen, wide_values(seen))}, std::identity());
  }

  Term mean(Term x) override {
    const Observations seen = observed(x);
    const Term count = count_of(seen);
    const Term values = wide_values(seen);
    if (bytes_of(x.dtype) < 8)
      return graph().map({long_sum(seen, values), count}, [](const Values& v) { return v[0] / cast(v[1], kWide); });
    // Each half of the digits has room to be added exactly, so the mean of equal values is that value.
    const Term high = graph().inlined_map({values}, [](const Values& v) { return leading_digits(v[0]); });
    const Term low = graph().inlined_map({values, high}, [](const Values& v) { return v[0] - v[1]; });
    return seen.steps().last(Hazard::Sum, {long_sum(seen, high), plain_sum(seen, low), count}, [](const Values& v) {
      // One division serves both halves, since the remainder makes up for the rounding of the reciprocal.
      const Value reciprocal = v[2].like(1) / v[2];
      const Value rough = v[0] * reciprocal;
      const Value remainder = fma(-rough, v[2], v[0]) + v[1];
      // That of an infinity is NaN. A maximum, which is one instruction, makes it finite.
      const Value lowest = v[1].like(std::numeric_limits<double>::lowest());
      return Values{fma(select(remainder > lowest, remainder, lowest), reciprocal, rough), v[0]};
    });
  }

  Term spread(Term x, bool takes_root) override {
    const Observations seen = observed(x);
    const Term nothing = graph().constant(Number::from_double(kWide, -0.0));
    Terms elements = {seen.ones(kWide), seen.values({kWide, 0}), nothing, nothing};
    if (seen.has_long_digits()) elements.push_back(seen.rests());
    const Terms state = fold(seen, moments_scanner(kWide, seen.has_long_digits()), elements);
    counted_ = state[0];
    return seen.steps().last(Hazard::Squares, {state[0], state[2], state[3], ddof_}, [&](const Values& v) {
      const Value freedom = v[0] - v[3];
      const Value squares = at_least(fma(v[2], v[0], -(v[1] * v[1])), 0);
      const Value variance = squares / (v[0] * freedom);
      Value spread = variance;
      if (takes_root)
        spread = held_dtype(seen) == kWide ? sqrt(variance) : maths::rough_root_of_ratio(squares, v[0] * freedom);
      const Value is_defined = freedom > 0;
      return Values{select(is_defined, spread, variance.like(kNaN)), select(is_defined, variance, variance.like(1))};
    });
  }

  Term extreme(Term x, End end) override {
    const Observations seen = observed(x);
    const DType held = held_dtype(seen);
    const Number worst = end == End::Max ? Number::lowest(held) : Number::highest(held);
    // No element is NaN by now, so a plain comparison will do.
    const Monoid monoid = make_monoid({worst}, [&](const Values& a, const Values& b) {
      return Values{select(end == End::Max ? b[0] > a[0] : b[0] < a[0], b[0], a[0])};
    });
    count_of(seen);
    return fold(seen, monoid_scanner("extreme", monoid), {seen.values(worst)})[0];
  }

  /// How many places before the window's end it is. Of equal extremes, the latest counts.
  Term position_of_extreme(Term x, End end) override {
    const Observations seen = observed(x);
    const Monoid monoid = best_value_monoid(op_toward(end), seen.has_long_digits() ? x.dtype : kWide);
    count_of(seen);
    const Terms best = fold(seen, monoid_scanner("position", monoid),
                            {seen.values(monoid.identity[0]), seen.positions(AxisSet().set(windows_.axis), -1)});
    return graph().map({best[1], indices_along(graph(), x, windows_.axis)},
                       [&](const Values& v) { return v[1] + static_cast<double>(windows_.window.lead) + v[0]; });
  }

  Term of_moments(const Variables& given, const PowerSums& sums, MomentFormula formula) override {
    const Terms state = fold(observed(given.x), sums.scanner(), moment_elements(graph(), given, sums, where_));
    counted_ = state[0];
    return finish_moments(graph(), given, sums, formula, state);
  }

  Neighbours neighbours(Term x, const Function& rank, Term level) override {
    const Terms found = sorted(observed(x), WindowSelection{rank, windows_.window}, level);
    return {found[0], found[1], found[2]};
  }

  Term standing(Term x) override {
    const Observations seen = observed(x);
    const Terms found = sorted(seen, WindowStanding{windows_.window}, graph().constant({DType::Int64, 0}));
    return graph().map({found[0], found[1], seen.ones(held_dtype(seen))}, [](const Values& v) {
      const auto number = [&](Value count) { return cast(cast(count, DType::Int32), v[2].dtype); };
      return select(v[2] > 0, number(v[0]) / at_least(number(v[1]) - 1, 1), v[2].like(kNaN));
    });
  }

  /// How many elements each window has. Every fold finds that in the way that costs it least.
  Term counted() const { return counted_; }

 private:
  static DType held_dtype(const Observations& seen) { return compute_dtype(mean_dtype(seen.array().dtype)); }
  Observations observed(Term x) const { return {graph(), x, where_}; }

  Terms fold(const Observations& seen, const Scanner& scanner, const Terms& elements) const {
    return windows_.fold(graph(), name(), scanner, seen.array(), elements);
  }

  /// The last state is the count. As an int32, it becomes a float in one instruction.
  Terms sorted(const Observations& seen, SortQuery query, Term level) {
    constexpr int64_t kMaxLength = std::numeric_limits<int32_t>::max();
    if (windows_.window.length > kMaxLength)
      fail<ValueError>("window is {}; an order statistic takes at most {}", windows_.window.length, kMaxLength);
    const Term keys = seen.keys(/*ties_zeros=*/std::holds_alternative<WindowStanding>(query));
    Terms states = graph().sort({name(), std::move(query), AxisSet().set(windows_.axis)}, seen.array(), keys,
                                seen.gap_labels(), level);
    counted_ = states.back() = graph().cast(states.back(), DType::Int32);
    return states;
  }

  /// It is as wide as the elements, so that the mask of their test for NaN fits it. A float32 counts exactly up to
  /// 2^24.
  Term count_of(const Observations& seen) {
    const DType dtype = windows_.window.length <= 1 << 24 ? held_dtype(seen) : kWide;
    return counted_ = fold(seen, monoid_scanner("count", op_monoid(Op::Add, dtype)), {seen.ones(dtype)})[0];
  }

  /// With 0 for a missing one, which is chosen before they are widened.
  Term wide_values(const Observations& seen) const {
    return graph().inlined_map({seen.values({held_dtype(seen), 0})}, [](const Values& v) { return cast(v[0], kWide); });
  }

  Term plain_sum(const Observations& seen, Term x) const {
    return fold(seen, monoid_scanner("sum", op_monoid(Op::Add, kWide)), {x})[0];
  }

  /// Narrower floats have digits to spare in float64, and need no compensation.
  Term long_sum(const Observations& seen, Term x) const {
    return held_dtype(seen) == kWide ? fold(seen, sum_scanner(kWide, kWide), {x})[0] : plain_sum(seen, x);
  }

  Windows windows_;
  std::optional<Term> where_;
  Term ddof_;
  Term counted_;
};

struct Move {
  static constexpr std::string_view kName = "moving";

  /// Always a float, since a window with too few elements gives NaN. A half could not hold a long window's count.
  DType dtype() const {
    const bool counts = info_of(call.summary).is_count() || info_of(call.summary).is_position();
    return mean_dtype(counts ? compute_dtype(call.x.dtype()) : call.common_dtype());
  }

  TensorType infer() const {
    const Dims shape = call.result_shape(shape_of(call.x));
    check_window(shape_of(call.x), windows.axis, windows.window.length);
    if (min_count) example_integer(*min_count, "min_count");
    return {dtype(), shape};
  }

  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    const Variables given = call.variables(to, dtype());
    OverWindows domain(graph, fmt::format("move_{}", name_of(call.summary)), windows, to[call.where], given.ddof);
    const Term value = call.statistic().lower(domain, given);
    const Term count = domain.counted();
    Term enough = to.integer(length);
    if (min_count)
      enough =
          to.bounded(*min_count, "min_count", graph.constant({DType::Int64, 1}), enough, "1 to the window's length");
    return graph.map({count, graph.cast(enough, count.dtype), value}, [&](const Values& v) {
      const Value result = cast(v[2], compute_dtype(dtype()));
      return select(v[0] < v[1], result.like(kNaN), result);
    });
  }

  void pull_back(Pullback& back) const;

  SummaryCall call;
  Tensor length;  ///< As a number of the call, so that all lengths share their code.
  std::optional<Tensor> min_count;
  Windows windows;
};

/// With a new last axis for the elements of each result's window, or else for the windows that hold each element.
Tensor along_windows(const Tensor& x, const Windows& windows, int64_t rank, bool is_of_results, PadArgs padding) {
  const int64_t axis = windows.axis + x.rank() - rank;
  padding.before = is_of_results ? windows.window.lead : windows.window.length - 1 - windows.window.lead;
  padding.after = windows.window.length - 1 - padding.before;
  return sliding_windows(pad(x, axis, padding), windows.window.length, axis);
}

/// The general sums take as long as the window for each element. A window that gives NaN passes no gradient.
class WindowMembers final : public Members {
 public:
  WindowMembers(const Move& move, Tensor is_defined)
      : Members(kept_elements(move.call, true)), move_(move), is_defined_(std::move(is_defined)) {}

  Tensor count(const Tensor& x) const override { return astype(statistic({Summary::Count, x}), x.dtype()); }

  Tensor where_defined(const Tensor& of_results) const override { return where(is_defined_, of_results, 1); }

  Tensor sum_for_results(const Tensors& elements, const Tensors& results, const PairTerm& term) const override {
    const Tensor terms = term(slid(elements, false), with_last_axis(defined(results)));
    return sum(where(slid({broadcast_like(kept().value_or(true), elements[0], "where")}, false, 0)[0], terms, 0),
               {.axis = -1});
  }

  Tensor sum_for_elements(const Tensors& elements, const Tensors& results, const PairTerm& term) const override {
    const Tensor terms = term(with_last_axis(elements), slid(defined(results), true));
    return cleaned(sum(where(slid({is_defined_}, true, 0)[0], terms, 0), {.axis = -1}));
  }

  /// The windows that hold an element are a window of the results, taken backwards.
  Tensor sum_of_weights(const Tensor& /*x*/, const Tensor& weight) const override {
    const auto flipped = [&](const Tensor& y) { return slice(y, move_.windows.axis, {}, {}, -1); };
    const auto add = [](const Tensors& a, const Tensors& b) { return Tensors{a[0] + b[0]}; };
    const Tensor wide = flipped(astype(where(is_defined_, weight, 0), kWide));
    return cleaned(flipped(move_reduce(add, {wide}, {0}, move_.length,
                                       {.axis = move_.windows.axis, .center = move_.windows.window.lead > 0})[0]));
  }

  /// In float64 the two sums lose about what rounding takes from the means anyway.
  Tensor sum_of_deviations(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& scale) const override {
    const Tensor wide = astype(x, kWide);
    const Tensors parts = defined({astype(weight, kWide), scale.value_or(1), statistic({Summary::Mean, wide})});
    const Tensor factor = parts[0] / parts[1];
    return cleaned(wide) * sum_of_weights(x, factor) - sum_of_weights(x, factor * parts[2]);
  }

 private:
  Tensor statistic_with_mask(const SummaryCall& call) const override {
    return record(Move{call, move_.length, 1, move_.windows});
  }

  Tensors defined(Tensors results) const {
    for (Tensor& result : results) result = where_defined(result);
    return results;
  }
  Tensors slid(Tensors all, bool is_of_results, const Tensor& fill = 1) const {
    for (Tensor& x : all)
      x = along_windows(x, move_.windows, move_.call.x.rank(), is_of_results,
                        {.value_before = fill, .value_after = fill});
    return all;
  }
  static Tensors with_last_axis(Tensors all) {
    for (Tensor& x : all) x = expand_dims(x, -1);
    return all;
  }

  const Move& move_;
  Tensor is_defined_;
};

void Move::pull_back(Pullback& back) const { WindowMembers(*this, !isnan(back.result())).pull_back(back, call); }

struct MoveWith {
  static constexpr std::string_view kName = "move_reduce";

  TensorTypes infer() const {
    const Dims shape = common_shape(x);
    check_window(shape, windows.axis, windows.window.length);
    return user.result_types(shape);
  }
  Terms lower(Lowering& to) const {
    const auto [like, elements] = user.lower(to, x);
    Terms state = windows.fold(to.graph(), std::string(kName), monoid_scanner("combine", user.monoid), like, elements);
    state.resize(x.size());
    return state;
  }

  /// Each window is folded by itself. One more state tells its elements from the padding past the ends.
  void pull_back(Pullback& back) const {
    Tensors states = user.states_of(x);
    const int64_t rank = states[0].rank();
    const Tensor exists = along_windows(broadcast_like(true, states[0], "x"), windows, rank, false, {});
    for (Tensor& state : states) state = along_windows(state, windows, rank, false, {.mode = Padding::Edge});
    const auto combine = [&](const Tensors& a, const Tensors& b) {
      Tensors merged = user.body(slice(a, 0, std::ssize(x)), slice(b, 0, std::ssize(x)));
      for (size_t i = 0; i < x.size(); ++i) merged[i] = where(b.back(), where(a.back(), merged[i], b[i]), a[i]);
      return concat(merged, Tensors{a.back() || b.back()});
    };
    states = slice(scan(combine, concat(states, Tensors{exists})), 0, std::ssize(x));
    for (Tensor& state : states) state = pick(state, -1, -1);
    back.through(states);
  }

  Tensors x;
  UserMonoid user;
  Windows windows;
};

}  // namespace

Tensor moving(Summary summary, const Tensor& x, const Tensor& window, const BasicMoveArgs<Tensor, Tensor>& args) {
  const SummaryCall call = SummaryCall::of(summary, x, args.where, args.ddof, args.with);
  const Windows windows = Windows::along(call.x.rank(), args.axis, window, args.center);
  return SummaryCall::unflattened(record(Move{call, window, args.min_count, windows}), args.with);
}

Tensors move_reduce(const Combine& combine, const Tensors& x, const Tensors& identity, const Tensor& window,
                    const MoveReduceArgs& args) {
  UserMonoid user = traced_monoid(combine, x, identity, false);
  return record_all(MoveWith{x, std::move(user), Windows::along(common_rank(x), args.axis, window, args.center)});
}

}  // namespace tilefold
