// Statistics of groups, as folds that scatter each element to the state of its label.

#include "algebra/reducers.h"
#include "graph/shape_rules.h"
#include "ops/statistics/observations.h"
#include "ops/statistics/statistics.h"
#include "ops/views.h"
#include "scalar/float_pairs.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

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
    const DType held = x.dtype == DType::Bool ? DType::UInt8 : compute_dtype(x.dtype);
    const Reducer reducer = op_reducer(op_for(end == End::Max ? Op::MaxNum : Op::MinNum, held), held);
    if (!is_float(held))
      graph().require({graph().cast(count(x), DType::Bool), "a group has no element, and an integer has no NaN"});
    return fold(x, reducer, {observed(x).values(reducer.monoid.identity[0])})[0];
  }

 private:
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

  DType dtype() const { return info_of(summary).statistic.result_dtype(x.dtype()); }
  /// The groups take the place of the first axis.
  AxisSet dropped() const { return AxisSet(axes).reset(list_of(axes)[0]); }

  TensorType infer() const {
    check_mask(where, x, "where");
    check_ddof(summary, ddof);
    return {dtype(), without_axes(grouped_shape(shape_of(x), shape_of(labels), axes, group_count), dropped())};
  }

  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    const Term wide_labels = graph.map({to[labels]}, [](const Values& v) { return as_label(v[0]); });
    OverGroups domain(graph,
                      {.label = fmt::format("group_{}", name_of(summary)), .axes = axes, .group_count = group_count},
                      wide_labels, to[where], lowered_ddof(to, ddof));
    const Term result = info_of(summary).statistic.lower(domain, to[x]);
    return graph.without_axes(graph.cast(result, compute_dtype(dtype())), dropped());
  }

  Tensor x;
  Tensor labels;
  std::optional<Tensor> where;
  std::optional<Tensor> ddof;
  Summary summary = {};
  AxisSet axes;
  int64_t group_count = 0;
};

}  // namespace

Tensor grouped(Summary summary, const Tensor& x, const Tensor& labels, const BasicGroupArgs<Tensor, Tensor>& args) {
  if (!args.num_groups) throw TypeError("num_groups is needed, since the labels have no values here");
  if (*args.num_groups < 0) fail<ValueError>("num_groups is {}; expected 0 or more", *args.num_groups);
  const AxisSet axes = normalize_axes(args.axis, x.rank());
  return record(
      GroupBy{x, spread_labels(labels, args.axis, x.rank()), args.where, args.ddof, summary, axes, *args.num_groups});
}

}  // namespace tilefold
