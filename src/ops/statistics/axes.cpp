#include "ops/statistics/axes.h"

#include <utility>

#include "algebra/reducers.h"
#include "graph/exponents.h"
#include "graph/shape_rules.h"
#include "ops/numbers.h"
#include "ops/statistics/steps.h"
#include "scalar/arithmetic.h"
#include "scalar/float_pairs.h"
#include "scalar/promotion.h"
#include "shape/indexing_map.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// NumPy's sums start from positive zero, and ours from negative.
Value plus_zero(Value sum) { return sum + sum.like(0); }

/// Set if the reduction has no answer for an axis without elements.
std::optional<std::string> advice_if_empty(const Signature& signature) {
  if (!signature.needs_elements()) return std::nullopt;
  return info_of(signature.reduction).takes_initial() ? "; give `initial`" : "";
}

AxisSet dropped_axes(const Signature& signature) { return signature.keepdims ? AxisSet() : AxisSet(signature.axes); }

/// The arguments of a reduction, lowered. `initial` is of the result's dtype, `min_count` an int64, and the other two
/// numbers float64.
struct ReductionTerms {
  std::optional<Term> initial;
  std::optional<Term> correction;
  std::optional<Term> ord;
  std::optional<Term> min_count;
  std::optional<Term> where;
  std::optional<Term> unless;
};

/// Writes the folds of one array of elements along axes.
class ReductionWriter {
 public:
  ReductionWriter(Graph& graph, const Signature& signature, const ReductionTerms& terms, Term x)
      : graph_(graph),
        signature_(signature),
        info_(info_of(signature.reduction)),
        terms_(terms),
        steps_(graph, x.dtype, signature.result),
        axes_(signature.axes),
        x_(x) {
    if (terms.where) keep_only(graph_.broadcast(*terms.where, graph_.extents(x_), "where"));
    if (terms.unless) {
      keep_only(graph_.map({graph_.broadcast(*terms.unless, graph_.extents(x_), "the mask")},
                           [](const Values& v) { return ~v[0]; }));
    }
    // MaxNum and MinNum skip NaN by themselves.
    if (skips_nan() && !info_.is_extreme()) keep_only(graph_.map({x_}, [](const Values& v) { return ~is_nan(v[0]); }));
  }

  Term total(Op op) {
    Terms operands = {op == Op::Add ? sum() : fold(op, elements(), Hazard::Product)};
    if (terms_.initial) operands.push_back(widened(*terms_.initial));
    Term total = operands[0];
    if (terms_.initial || is_float(total.dtype)) {
      total = steps_.last(op == Op::Add ? Hazard::Sum : Hazard::Product, operands, [&](const Values& v) {
        if (terms_.initial) return Values{numpy::combine(op, v[1], v[0])};
        return Values{op == Op::Add ? plus_zero(v[0]) : v[0]};
      });
    }
    if (!terms_.min_count) return total;
    const Term has_enough = graph_.map({count(), *terms_.min_count}, [](const Values& v) { return v[0] >= v[1]; });
    return defined_only_if(has_enough, total, "fewer than min_count elements are left, and an integer has no NaN");
  }

  Term mean() {
    const DType working = is_float(signature_.result) ? compute_dtype(signature_.result) : DType::Float64;
    // The count comes first, so that the sum is never in an earlier stage than its division.
    const Term elements = count();
    const Term mean = steps_.last(Hazard::Sum, {graph_.cast(elements, working), sum()},
                                  [&](const Values& v) { return Values{plus_zero(cast(v[1], working)) / v[0]}; });
    if (is_float(signature_.result)) return exact_for_equal_elements(mean);
    graph_.require({graph_.cast(elements, DType::Bool), "no element is left, and an integer has no NaN"});
    return mean;
  }

  Term spread(bool takes_root) {
    const Terms state = moments();
    Terms operands = {state[0], state[3]};
    if (terms_.correction) operands.push_back(graph_.cast(*terms_.correction, state[0].dtype));
    return steps_.last(Hazard::Squares, operands, [&](const Values& v) {
      const Value zero = v[0].like(0);
      const Value freedom = terms_.correction ? v[0] - v[2] : v[0];
      // With no degree of freedom NumPy's var divides by zero, and its nanvar gives NaN.
      const Value is_defined = skips_nan() ? (v[0] > zero) & (freedom > zero) : v[0] > zero;
      const Value variance = select(is_defined, (v[1] + zero) / at_least(freedom, 0), v[0].like(kNaN));
      return Values{takes_root ? sqrt(variance) : variance, variance};
    });
  }

  Term extreme(Op op) {
    const Op skipping_nan = op == Op::Max ? Op::MaxNum : Op::MinNum;
    return extreme(skips_nan() ? skipping_nan : op, widened(x_));
  }

  Term extreme(Op op, Term x) {
    const Term extreme = fold(op, x);
    if (terms_.initial) return combined(op, widened(*terms_.initial), extreme);
    if (!mask_ || skips_nan()) return extreme;
    const Term has_elements = graph_.cast(fold_flags(Op::Or, *mask_, {}), DType::Bool);
    return defined_only_if(has_elements, extreme, "the mask leaves an output with no element; give `initial`");
  }

  Term position_of(Op op) {
    const Term x = x_.dtype == DType::Bool ? graph_.cast(x_, DType::UInt8) : widened(x_);
    const Term position = reduce(arg_extreme_reducer(op, x.dtype), {x}, mask_)[1];
    if (!mask_) return position;
    const Term is_found = graph_.map(
        {position}, [](const Values& v) { return v[0] != v[0].builder->constant(Number::highest(DType::Int64)); });
    graph_.require(
        {is_found, skips_nan() ? "an output has only NaN or masked elements" : "an output has only masked elements"});
    return position;
  }

  Term any_or_all(Op op) { return fold(op, graph_.cast(x_, DType::Bool)); }
  Term count_nonzero() { return fold_flags(Op::Add, graph_.cast(x_, DType::Bool), mask_); }

  Term norm() {
    const auto of_elements = [&](Value (*function)(Value)) {
      return graph_.map({elements()}, [&](const Values& v) { return function(v[0]); });
    };
    switch (signature_.norm) {
      case Norm::Zero: return count_nonzero();
      // A sum of magnitudes overflows only if its result must.
      case Norm::One:
        return graph_.map({fold(Op::Add, of_elements(abs))}, [](const Values& v) { return plus_zero(v[0]); });
      case Norm::Two: return euclidean_norm();
      case Norm::Largest:
        return graph_.map({fold(Op::Max, of_elements(abs))}, [](const Values& v) { return at_least(v[0], 0); });
      case Norm::Smallest: return extreme(Op::Min, of_elements(abs));
      case Norm::General:
        if (terms_.ord) return general_norm(*terms_.ord);
    }
    unreachable();
  }

  Term log_sum_exp() {
    const Term x = elements();
    return graph_.map(reduce(log_sum_exp_reducer(x.dtype), {x}, mask_),
                      [](const Values& v) { return v[0] + apply(Op::Log1p, {v[1]}); });
  }

  /// How many elements count.
  Term count() {
    if (!mask_) return graph_.count(x_, axes_);
    return fold_flags(Op::Add, *mask_, {});
  }

 private:
  /// A rounded sum misses a multiple of the one value: 0.1 + 0.1 + 0.1 is more than 0.3.
  Term exact_for_equal_elements(Term mean) {
    // Sums of one or two bytes are exact.
    if (adds_integers() && bytes_of(x_.dtype) <= 2) return mean;
    const Term x = adds_integers() ? x_ : elements();
    const Term shared = graph_.correction(reduce(common_bits_reducer(x.dtype), {x}, mask_),
                                          Number::from_double(mean.dtype, kNaN), [&](const Values& v) {
                                            const Value value = plus_zero(cast(bitcast(v[0], x.dtype), mean.dtype));
                                            return select(v[0] == v[1], value, value.like(kNaN));
                                          });
    // As a range step, so that a CPU can see where the correction takes effect (kernel/sampling.h).
    return graph_.range_step(RangeStep::Role::Value, Hazard::Sum, {mean, shared},
                             [](const Values& v) { return Values{select(is_nan(v[1]), v[0], v[1])}; });
  }

  Terms moments() {
    const bool is_masked = mask_.has_value();
    const bool keeps_integers = is_integer(x_.dtype) && signature_.result == DType::Float64;
    if (keeps_integers && bytes_of(x_.dtype) <= 2)
      return reduce(integer_moments_reducer(x_.dtype, is_masked), {x_}, mask_);
    if (keeps_integers && bytes_of(x_.dtype) == 8) {
      return reduce(split_moments_reducer(is_masked),
                    {graph_.inlined_map({x_}, [](const Values& v) { return split_integer(v[0]).high; }),
                     graph_.inlined_map({x_}, [](const Values& v) { return split_integer(v[0]).low; })},
                    mask_);
    }
    const Term x = elements();
    return reduce(moments_reducer(x.dtype, is_masked), {x}, mask_, Hazard::Squares);
  }

  Term euclidean_norm() {
    const Term squares = steps_.inner({elements()}, [](const Values& v) { return v[0] * v[0]; });
    graph_.declare_product(squares, squares.dtype);
    return steps_.last(Hazard::Squares, {fold(Op::Add, squares, Hazard::Squares)},
                       [](const Values& v) { return Values{sqrt(plus_zero(v[0])), v[0]}; });
  }

  Term general_norm(Term ord) {
    const Term keys = graph_.map({elements(), ord}, [](const Values& v) {
      const Value magnitude = abs(cast(v[0], DType::Float64));
      return select(v[1] < 0, -magnitude, magnitude);
    });
    const Terms state = reduce(power_sum_reducer(), {keys, ord}, mask_);
    return graph_.map({state[0], state[1], ord}, [](const Values& v) {
      const Value root = apply(Op::Pow, {v[1], v[2].like(1) / v[2]});
      return select(v[1] > 0, select(v[0] == 0, v[0].like(0), abs(v[0]) * root), root);
    });
  }

  /// In `softmax(x, 1).sum()`, the sum keeps no axis, so it could share no tiles with the softmax that feeds it. Such a
  /// reduction is done in two steps, of which the first keeps an axis that the earlier reduction keeps too. `hazard` is
  /// that of the statistic, if it has one.
  Terms reduce(const Reducer& reducer, const Terms& elements, std::optional<Term> mask,
               std::optional<Hazard> hazard = {}) {
    ReduceNode node{std::string(info_.name), reducer, axes_};
    node.if_empty = advice_if_empty(signature_);
    const std::optional<int64_t> kept = graph_[x_].kept_axis;
    if (!kept || x_.rank < 2 || std::cmp_less(axes_.count(), x_.rank) || (reducer.reads_position() && *kept != 0)) {
      return graph_.reduce(node, x_, elements, mask);
    }
    node.axes.reset(*kept);
    Terms partial = graph_.reduce(node, x_, elements, mask);
    if (reducer.reads_position()) partial[1] = among_all_rows(partial[1], node.axes);
    node.reducer = monoid_reducer(reducer.name, reducer.monoid);
    node.axes = axes_;
    const TravellingState state(reducer.monoid.dtypes(), hazard && steps_.may_meet(*hazard) ? hazard : std::nullopt);
    return graph_.reduce(node, partial[0], state.join(graph_, state.split(graph_, partial)));
  }

  /// From positions within each row along the first axis.
  Term among_all_rows(Term position, AxisSet row_axes) {
    Dims first_axis = {0};
    while (first_axis.size() < x_.rank) first_axis.push_back(IndexingMap::kNone);
    const Term row = graph_.arrange(graph_.range(graph_.extent(x_, 0)), first_axis);
    return graph_.map({position, row, graph_.count(x_, row_axes)},
                      [](const Values& v) { return select(v[0] < v[2], v[0] + v[1] * v[2], v[0]); });
  }

  bool adds_integers() const {
    const DType result = signature_.result;
    return !is_float(x_.dtype) && (is_integer(result) || (result == DType::Float64 && bytes_of(x_.dtype) < 8));
  }

  /// The elements' sum in the dtype that the result is computed in.
  Term sum() {
    if (!adds_integers()) return fold(Op::Add, elements(), Hazard::Sum);
    // Wrapping a sum to a narrower integer gives what wrapping each element first would.
    return reduce(integer_sum_reducer(x_.dtype, signature_.result), {x_}, mask_)[0];
  }

  Term defined_only_if(Term condition, Term value, std::string otherwise) {
    if (is_float(value.dtype)) {
      return graph_.map({condition, value}, [](const Values& v) { return select(v[0], v[1], v[1].like(kNaN)); });
    }
    graph_.require({condition, std::move(otherwise)});
    return value;
  }

  void keep_only(Term kept) { mask_ = mask_ ? combined(Op::And, *mask_, kept) : kept; }
  bool skips_nan() const { return info_.skips_nan && is_float(x_.dtype); }
  Term widened(Term x) { return graph_.cast(x, compute_dtype(x.dtype)); }
  Term elements() { return widened(graph_.cast(x_, signature_.result)); }

  Term fold(Op op, Term x, std::optional<Hazard> hazard = {}) {
    if (x.dtype == DType::Bool) return graph_.cast(fold_flags(op_for(op, x.dtype), x, mask_), DType::Bool);
    return reduce(op_reducer(op, x.dtype), {x}, mask_, hazard)[0];
  }

  Term fold_flags(Op op, Term flags, std::optional<Term> mask) {
    return reduce(flag_reducer(op, bytes_of(compute_dtype(x_.dtype))), {flags}, mask)[0];
  }

  Term combined(Op op, Term a, Term b) {
    return graph_.map({a, b}, [&](const Values& v) { return numpy::combine(op, v[0], v[1]); });
  }

  Graph& graph_;
  const Signature& signature_;
  const ReductionInfo& info_;
  const ReductionTerms& terms_;
  StatisticSteps steps_;
  AxisSet axes_;
  Term x_;
  std::optional<Term> mask_;
};

class AlongAxes final : public Domain {
 public:
  AlongAxes(Graph& graph, const Signature& signature, const ReductionTerms& terms)
      : Domain(graph, std::string(info_of(signature.reduction).name)), signature_(signature), terms_(terms) {}

  Term sum(Term x) override { return writer(x).total(Op::Add); }
  Term product(Term x) override { return writer(x).total(Op::Mul); }
  Term mean(Term x) override { return writer(x).mean(); }
  Term spread(Term x, bool takes_root) override { return writer(x).spread(takes_root); }
  Term extreme(Term x, End end) override { return writer(x).extreme(op_toward(end)); }
  Term position_of_extreme(Term x, End end) override { return writer(x).position_of(op_toward(end)); }
  Term count(Term x) override { return writer(x).count(); }
  Term fold_truths(Term x, Op op) override {
    return op == Op::Add ? writer(x).count_nonzero() : writer(x).any_or_all(op);
  }
  Term norm(Term x) override { return writer(x).norm(); }
  Term log_sum_exp(Term x) override { return writer(x).log_sum_exp(); }

 private:
  ReductionWriter writer(Term x) const { return {graph(), signature_, terms_, x}; }

  const Signature& signature_;
  const ReductionTerms& terms_;
};

/// Arguments of the same kinds, from which the signature follows.
ReduceArgs example_of(const TensorReduceArgs& args) {
  ReduceArgs example{.axis = args.axis, .keepdims = args.keepdims, .dtype = args.dtype};
  if (args.where) example.where = View(nullptr, Spec(args.where->dtype(), Dims()));
  if (args.initial) example.initial = 0.0;
  if (args.correction) example.correction = 1;
  if (args.min_count) example.min_count = 1;
  if (args.ord) example.ord = guarded_value(*args.ord).as_double();
  return example;
}

}  // namespace

TensorType Reduce::infer() const {
  check_is_number(initial, "initial");
  check_is_number(correction, "correction");
  if (min_count) example_integer(*min_count, "min_count");
  if (where) check_broadcast(shape_of(*where), shape_of(x), "where");
  const Dims kept = reduced_shape(shape_of(x), signature.axes, advice_if_empty(signature));
  return {signature.result, without_axes(kept, dropped_axes(signature))};
}

Term Reduce::lower(Lowering& to) const {
  Graph& graph = to.graph();
  const Statistic& statistic = info_of(signature.reduction).statistic;
  Signature held = signature;
  if (!has_chosen_dtype) held.result = statistic.result_dtype(to[x].dtype);

  const auto number = [&](const std::optional<Tensor>& given, DType dtype) {
    return given ? std::optional(graph.cast(to[*given], dtype)) : std::nullopt;
  };
  const ReductionTerms terms{number(initial, held.result),
                             number(correction, DType::Float64),
                             number(ord, DType::Float64),
                             to.integer(min_count),
                             to[where],
                             to[unless]};
  if (terms.min_count) {
    graph.require({graph.map({*terms.min_count}, [](const Values& v) { return ~(v[0] < 0); }),
                   "is given as min_count; expected 0 or more", terms.min_count});
  }
  AlongAxes domain(graph, held, terms);
  return graph.without_axes(graph.cast(statistic.lower(domain, {to[x]}), compute_dtype(held.result)),
                            dropped_axes(held));
}

Tensor apply(Reduction reduction, const Tensor& x, const TensorReduceArgs& args) {
  const Signature signature = signature_of(reduction, Spec(x.dtype(), shape_of(x)), example_of(args));
  if (args.initial && !is_float(signature.result) && args.initial->is_known())
    initial_value(args.initial->value(), signature.result);
  return record(Reduce{.signature = signature,
                       .has_chosen_dtype = args.dtype.has_value(),
                       .x = x,
                       .where = args.where,
                       .initial = args.initial,
                       .correction = args.correction,
                       .min_count = args.min_count,
                       .ord = args.ord});
}

}  // namespace tilefold
