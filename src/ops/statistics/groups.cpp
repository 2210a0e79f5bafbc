// Statistics of groups, as folds that scatter each element to the state of its label.

#include "algebra/reducers.h"
#include "graph/shape_rules.h"
#include "ops/arrays/gather.h"
#include "ops/arrays/shapes.h"
#include "ops/numbers.h"
#include "ops/statistics/members.h"
#include "ops/statistics/observations.h"
#include "ops/statistics/summary_call.h"
#include "ops/views.h"
#include "scalar/float_pairs.h"
#include "scalar/sort_keys.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"
#include "tilefold/elementwise.h"
#include "tilefold/series.h"
#include "tilefold/sorting.h"

namespace tilefold {
namespace {

/// With the dimensions of the array.
Tensor spread_labels(const Tensor& labels, const Axes& axes, int64_t rank) {
  if (!is_integer(labels.dtype())) fail<TypeError>("labels has dtype {}; expected integers", name_of(labels.dtype()));
  const Dims spanned = axes.all ? list_of(normalize_axes(axes, rank)) : axes.list;
  if (spanned.empty()) throw ValueError("there is no axis for the labels to span");
  if (labels.rank() != spanned.size()) {
    fail<ValueError>("labels has {}; expected {}, one for each of the axes {}", counted(labels.rank(), "dimension"),
                     spanned.size(), tuple_text(spanned));
  }
  Dims dimensions(std::vector(rank, IndexingMap::kNone));
  for (int64_t i = 0; i < spanned.size(); ++i) dimensions[normalize_axis(spanned[i], rank)] = i;
  return arranged(labels, dimensions);
}

/// A uint64 that no int64 holds must not wrap to a negative label, which would pass unnoticed.
Value as_label(Value given) {
  const Value label = cast(given, DType::Int64);
  if (given.dtype != DType::UInt64) return label;
  return select(label < 0, label.builder->constant(Number::highest(DType::Int64)), label);
}

/// For a later call, in which one label would broadcast unnoticed.
constexpr const char* kOtherLength = "is the number of labels along an axis that has another length";

class OverGroups final : public Domain {
 public:
  OverGroups(Graph& graph, ReduceNode node, Term labels, std::optional<Term> where, Term ddof)
      : Domain(graph, node.label), node_(std::move(node)), labels_(labels), where_(where), ddof_(ddof) {}

  Term count(Term x) override { return total(x, observed(x).ones(DType::Int64)); }

  Term sum(Term x) override {
    const Observations seen = observed(x);
    if (!is_float(x.dtype)) return total(x, seen.values({sum_dtype(x.dtype), 0}));
    return seen.steps().last(Hazard::Sum, long_sum(seen), [](const Values& v) {
      // The error beside an infinity is NaN.
      const Value error = v.size() == 1 ? v[0].like(0) : select(abs(v[1]) > 0, v[1], v[1].like(0));
      return Values{v[0] + error};
    });
  }

  Term mean(Term x) override {
    const Observations seen = observed(x);
    const Terms sum = long_sum(seen);
    return seen.steps().last(Hazard::Sum, concat(Terms{total(x, seen.ones(kWide))}, sum), [](const Values& v) {
      return Values{v.size() == 2 ? (v[1] + 0) / v[0] : mean_of({v[1] + 0, v[2]}, v[0]), v[1]};
    });
  }

  Term spread(Term x, bool takes_root) override {
    const Observations seen = observed(x);
    const Term values = seen.values({kWide, 0});
    const Term rests = seen.has_long_digits() ? seen.rests() : graph().constant({kWide, 0});
    const Terms moments = fold(
        x, monoid_reducer("moments", moments_monoid(kWide)),
        {seen.ones(kWide), values, rests, graph().inlined_map({values}, [](const Values& v) { return v[0] - v[0]; })});
    return seen.steps().last(Hazard::Squares, {moments[0], moments[3], ddof_}, [&](const Values& v) {
      const Value variance = v[1] / (v[0] - v[2]);
      const Value is_defined = (v[0] > v[2]) & (v[0] > 0);
      return Values{select(is_defined, takes_root ? sqrt(variance) : variance, variance.like(kNaN)),
                    select(is_defined, variance, variance.like(1))};
    });
  }

  Term extreme(Term x, End end) override {
    const DType held = held_dtype(x);
    const Reducer reducer = op_reducer(op_for(end == End::Max ? Op::MaxNum : Op::MinNum, held), held);
    require_elements_unless_float(x);
    return fold(x, reducer, {observed(x).values(reducer.monoid.identity[0])})[0];
  }

  Term product(Term x) override {
    const Observations seen = observed(x);
    const DType held = is_float(x.dtype) ? kWide : sum_dtype(x.dtype);
    const Term product = fold(x, op_reducer(Op::Mul, held), {seen.values(Number::from_double(held, 1))})[0];
    return is_float(held) ? seen.steps().last(Hazard::Product, {product}, std::identity()) : product;
  }

  /// It is -1 for an empty group.
  Term position_of_extreme(Term x, End end) override {
    const Observations seen = observed(x);
    const Monoid monoid = best_value_monoid(op_toward(end), held_dtype(x));
    const Terms best =
        fold(x, monoid_reducer("position", monoid), {seen.values(monoid.identity[0]), seen.positions(node_.axes, 1)});
    return graph().map({best[1]}, [&](const Values& v) {
      return select(v[0] == v[0].builder->constant(monoid.identity[1]), v[0].like(-1), v[0]);
    });
  }

  Term element_at(Term x, End end) override {
    const Observations seen = observed(x);
    const Number if_none = Number::from_double(held_dtype(x), kNaN);
    require_elements_unless_float(x);
    return fold(x, monoid_reducer("earliest", earliest_value_monoid(if_none)),
                {seen.positions(node_.axes, end == End::Min ? 1 : -1), seen.values(if_none)})[1];
  }

  Term fold_truths(Term x, Op op) override {
    const Term truths =
        graph().inlined_map({observed(x).values({DType::Bool, op == Op::And ? 1U : 0U})},
                            [&](const Values& v) { return cast(v[0], op == Op::Add ? DType::Int64 : DType::UInt8); });
    return fold(x, op_reducer(op, truths.dtype), {truths})[0];
  }

  Term of_moments(const Variables& given, const PowerSums& sums, MomentFormula formula) override {
    const Terms state =
        fold(given.x, monoid_reducer("power sums", sums.monoid()), moment_elements(graph(), given, sums, where_));
    return finish_moments(graph(), given, sums, formula, state);
  }

  Neighbours neighbours(Term x, const Function& rank, Term level) override {
    const int64_t groups = node_.group_count.value_or(0);
    if (groups > std::numeric_limits<int32_t>::max())
      fail<ValueError>("num_groups is {}; an order statistic takes at most {}", groups,
                       std::numeric_limits<int32_t>::max());
    for (const int64_t axis : list_of(node_.axes)) {
      const Term count = graph().extent(labels_, axis);
      graph().require({graph().map({count, graph().extent(x, axis)}, [](const Values& v) { return v[0] == v[1]; }),
                       kOtherLength, count});
    }
    const Term limit = graph().constant(Number::from_signed(DType::Int64, groups));
    graph().require({graph().inlined_map({labels_, limit}, [](const Values& v) { return v[0] < v[1]; }),
                     fmt::format("there is a label of {0} or more, and num_groups is {0}", groups)});
    // The check may run later, so no label that fails it may reach the sort.
    const Term labels = graph().inlined_map(
        {labels_, limit}, [](const Values& v) { return select((v[0] < 0) | (v[0] >= v[1]), v[0].like(-1), v[0]); });
    const Observations seen = observed(x);
    // Labels that the elements have no part in are the same for all rows, which saves work.
    const Term keys = seen.keys();
    const bool has_gap_keys = !seen.has_long_digits();
    const Term own = has_gap_keys || !where_
                         ? graph().inlined_map({labels}, [&](const Values& v) { return cast(v[0], keys.dtype); })
                         : seen.labels(labels);
    const Terms found =
        graph().sort({name(), GroupSelection{rank, groups, has_gap_keys}, node_.axes}, x, keys, own, level);
    return {found[0], found[1], found[2]};
  }

 private:
  static DType held_dtype(Term x) { return x.dtype == DType::Bool ? DType::UInt8 : compute_dtype(x.dtype); }

  void require_elements_unless_float(Term x) {
    if (!is_float(x.dtype))
      graph().require({graph().cast(count(x), DType::Bool), "a group has no element, and an integer has no NaN"});
  }

  Observations observed(Term x) const { return {graph(), x, where_}; }

  Terms fold(Term like, Reducer reducer, Terms elements) const {
    ReduceNode node = node_;
    node.reducer = std::move(reducer);
    elements.push_back(labels_);
    return graph().reduce(node, like, elements);
  }

  Term total(Term like, Term element) const { return fold(like, op_reducer(Op::Add, element.dtype), {element})[0]; }

  /// A group's elements are added in turn, so the sum needs more digits than they have. Gives the sum, and for 64-bit
  /// elements also its rounding error.
  Terms long_sum(const Observations& seen) const {
    const Term values = seen.values({kWide, 0});
    if (bytes_of(seen.array().dtype) < 8) return {total(seen.array(), values)};
    return fold(seen.array(), monoid_reducer("sum", compensated_sum_monoid(kWide)), {values, seen.rests()});
  }

  ReduceNode node_;
  Term labels_;
  std::optional<Term> where_;
  Term ddof_;
};

struct GroupBy {
  static constexpr std::string_view kName = "grouped";
  static constexpr OperationKind kKind = OperationKind::Summary;

  /// The groups take the place of the first axis.
  AxisSet dropped() const { return AxisSet(axes).reset(list_of(axes)[0]); }

  TensorType infer() const {
    const Dims shape = grouped_shape(shape_of(call.x), shape_of(labels), axes, group_count);
    return {call.dtype(), call.result_shape(without_axes(shape, dropped()))};
  }

  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    const Term wide_labels = graph.map({to[labels]}, [](const Values& v) { return as_label(v[0]); });
    const Variables given = call.variables(to, call.dtype());
    OverGroups domain(
        graph, {.label = fmt::format("group_{}", name_of(call.summary)), .axes = axes, .group_count = group_count},
        wide_labels, to[call.where], given.ddof);
    const Term result = call.statistic().lower(domain, given);
    return graph.without_axes(graph.cast(result, compute_dtype(call.dtype())), dropped()
                                                                                   << (result.rank - given.x.rank));
  }
  void pull_back(Pullback& back) const {
    if (group_count == 0) return;
    const Tensor kept = labels >= 0 && kept_elements(call, true).value_or(true);
    members_of_groups(astype(labels, DType::Int64), axes, group_count, kept)->pull_back(back, call);
  }

  SummaryCall call;
  Tensor labels;
  AxisSet axes;
  int64_t group_count = 0;
};

class GroupMembers final : public Members {
 public:
  GroupMembers(Tensor labels, AxisSet axes, int64_t count, const Tensor& kept)
      : Members(kept), labels_(std::move(labels)), axes_(axes), count_(count) {}

  Tensor sum_for_results(const Tensors& elements, const Tensors& results, const PairTerm& term) const override {
    const Tensor terms = term(elements, lined_up(results));
    return record(GroupBy{{.summary = Summary::Sum, .x = terms, .where = kept()},
                          with_rank(labels_, terms.rank()),
                          axes_ << (terms.rank() - labels_.rank()),
                          count_});
  }

  Tensor sum_for_elements(const Tensors& elements, const Tensors& results, const PairTerm& term) const override {
    return cleaned(term(elements, lined_up(results)));
  }

 private:
  Tensor statistic_with_mask(const SummaryCall& call) const override {
    return record(GroupBy{call, labels_, axes_, count_});
  }

  Tensors lined_up(Tensors results) const {
    const int64_t first = list_of(axes_)[0];
    const AxisSet dropped = AxisSet(axes_).reset(first);
    for (Tensor& result : results) {
      const int64_t levels = result.rank() + static_cast<int64_t>(dropped.count()) - labels_.rank();
      result = expand_dims(result, list_of(dropped << levels));
      result = gathered(result, first + levels, with_rank(maximum(labels_, 0), result.rank()));
    }
    return results;
  }

  Tensor labels_;
  AxisSet axes_;
  int64_t count_;
};

}  // namespace

std::unique_ptr<Members> members_of_groups(const Tensor& labels, AxisSet axes, int64_t count, const Tensor& kept) {
  return std::make_unique<GroupMembers>(labels, axes, count, kept);
}

Tensor grouped(Summary summary, const Tensor& x, const Tensor& labels, const BasicGroupArgs<Tensor, Tensor>& args) {
  if (!args.num_groups) throw TypeError("num_groups is needed, since the labels have no values here");
  if (*args.num_groups < 0) fail<ValueError>("num_groups is {}; expected 0 or more", *args.num_groups);
  const SummaryCall call = SummaryCall::of(summary, x, args.where, args.ddof, args.with);
  const AxisSet axes = normalize_axes(args.axis, call.x.rank());
  const Tensor spread = spread_labels(labels, args.axis, call.x.rank());
  return SummaryCall::unflattened(record(GroupBy{call, spread, axes, *args.num_groups}), args.with);
}

/// Sorts the elements by label, sums each run of one label, and puts the sums back in the elements' places.
Tensor group_cumsum(const Tensor& x, const Tensor& labels, const BasicGroupScanArgs<Tensor>& args) {
  const int64_t axis = normalize_axis(args.axis, x.rank());
  const auto spread = [&](const Tensor& vector) { return spread_labels(vector, axis, x.rank()); };
  grouped_shape(shape_of(x), shape_of(spread(labels)), AxisSet().set(axis), 0);
  require(labels.extent(0) == x.extent(axis), kOtherLength, labels.extent(0));
  check_mask(args.where, x, "where");
  const Tensor is_kept = !isnan(x) && spread(labels) >= 0 && args.where.value_or(true);

  const Tensor order = argsort(labels);
  const Tensor indices = arange(x.extent(axis));
  const Tensor sorted = sort(labels);
  const Tensor starts_run = spread(astype(sorted != take_unchecked(sorted, maximum(indices - 1, 0)), DType::Int8)) != 0;
  const Tensor terms = take_unchecked(where(is_kept, x, astype(0, x.dtype())), order, axis);
  const Tensor sums = cumsum(terms, {.axis = axis, .reset = starts_run});
  const Tensor placed = take_unchecked(sums, argsort(order), axis);
  return where(is_kept, placed, is_float(x.dtype()) ? Tensor(kNaN) : Tensor(0));
}

}  // namespace tilefold
