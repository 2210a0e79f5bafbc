// Grouped reductions, as folds that are keyed by a label.

#include "algebra/reducers.h"
#include "ops/observations.h"
#include "ops/trace.h"
#include "scalar/float_pairs.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// As int64, with the dimensions of the array.
Term spread_labels(const Tensor& labels, const Axes& axes, int64_t rank) {
  Graph& graph = Trace::current().graph();
  if (!is_integer(labels.dtype())) fail<TypeError>("labels has dtype {}; expected integers", name_of(labels.dtype()));
  const Dims spanned = axes.all ? list_of(normalize_axes(axes, rank)) : axes.list;
  if (spanned.empty()) throw ValueError("there is no axis for the labels to span");
  if (labels.rank() != spanned.size()) {
    fail<ValueError>("labels has {}; expected {}, one for each of the axes {}", counted(labels.rank(), "dimension"),
                     spanned.size(), tuple_text(spanned));
  }
  Dims dimensions(std::vector(rank, IndexingMap::kNone));
  for (int64_t i = 0; i < spanned.size(); ++i) dimensions[normalize_axis(spanned[i], rank)] = i;
  return graph.map({graph.arrange(Trace::current().term(labels), dimensions)}, [](const Values& v) {
    const Value label = cast(v[0], DType::Int64);
    if (v[0].dtype != DType::UInt64) return label;
    return select(label < 0, label.builder->constant(Number::highest(DType::Int64)), label);
  });
}

class GroupWriter {
 public:
  GroupWriter(const Observations& observations, ReduceNode node, Term labels)
      : graph_(Trace::current().graph()),
        observations_(observations),
        steps_(observations.steps()),
        input_(observations.array().dtype),
        node_(std::move(node)),
        labels_(labels) {}

  Term write(Summary summary, Term ddof) const {
    switch (summary) {
      case Summary::Sum: return is_float(input_) ? float_sum() : total(observations_.values({sum_dtype(input_), 0}));
      case Summary::Mean: return mean();
      case Summary::Var:
      case Summary::Std: return spread(ddof, summary == Summary::Std);
      case Summary::Min:
      case Summary::Max: return extreme(summary == Summary::Max);
      case Summary::Count: return count();
    }
    unreachable();
  }

 private:
  Terms fold(Reducer reducer, Terms elements) const {
    ReduceNode node = node_;
    node.reducer = std::move(reducer);
    elements.push_back(labels_);
    return graph_.reduce(node, observations_.array(), elements);
  }

  Term total(Term element) const { return fold(op_reducer(Op::Add, element.dtype), {element})[0]; }
  Term count() const { return total(observations_.ones(DType::Int64)); }

  /// A group's elements are added in turn, so the sum needs more digits than they have: (sum, perhaps its error).
  Terms long_sum() const {
    const Term x = observations_.values({kWide, 0});
    if (bytes_of(input_) < 8) return {total(x)};
    return fold(monoid_reducer("sum", compensated_sum_monoid(kWide)), {x, observations_.rests()});
  }

  Term float_sum() const {
    return steps_.last(Hazard::Sum, long_sum(), [](const Values& v) {
      // The error beside an infinity is NaN.
      const Value error = v.size() == 1 ? v[0].like(0) : select(abs(v[1]) > 0, v[1], v[1].like(0));
      return Values{v[0] + error};
    });
  }

  Term mean() const {
    const Terms sum = long_sum();
    return steps_.last(Hazard::Sum, concat(Terms{total(observations_.ones(kWide))}, sum), [](const Values& v) {
      return Values{v.size() == 2 ? (v[1] + 0) / v[0] : mean_of({v[1] + 0, v[2]}, v[0]), v[1]};
    });
  }

  Term spread(Term ddof, bool takes_root) const {
    const Term x = observations_.values({kWide, 0});
    const Term rests = observations_.has_long_digits() ? observations_.rests() : graph_.constant({kWide, 0});
    const Terms moments = fold(
        monoid_reducer("moments", moments_monoid(kWide)),
        {observations_.ones(kWide), x, rests, graph_.inlined_map({x}, [](const Values& v) { return v[0] - v[0]; })});
    return steps_.last(Hazard::Squares, {moments[0], moments[3], ddof}, [&](const Values& v) {
      const Value variance = v[1] / (v[0] - v[2]);
      const Value is_defined = (v[0] > v[2]) & (v[0] > 0);
      return Values{select(is_defined, takes_root ? sqrt(variance) : variance, variance.like(kNaN)),
                    select(is_defined, variance, variance.like(1))};
    });
  }

  Term extreme(bool is_max) const {
    const DType held = input_ == DType::Bool ? DType::UInt8 : compute_dtype(input_);
    const Reducer reducer = op_reducer(op_for(is_max ? Op::MaxNum : Op::MinNum, held), held);
    if (!is_float(held))
      graph_.require({graph_.cast(count(), DType::Bool), "a group has no element, and an integer has no NaN"});
    return fold(reducer, {observations_.values(reducer.monoid.identity[0])})[0];
  }

  Graph& graph_;
  const Observations& observations_;
  StatisticSteps steps_;
  DType input_;
  ReduceNode node_;
  Term labels_;
};

DType result_dtype(Summary summary, DType input) {
  if (summary == Summary::Count) return DType::Int64;
  if (summary == Summary::Min || summary == Summary::Max) return input;
  return summary == Summary::Sum ? sum_dtype(input) : mean_dtype(input);
}

}  // namespace

Tensor grouped(Summary summary, const Tensor& x, const Tensor& labels, const BasicGroupArgs<Tensor, Tensor>& args) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  if (!args.num_groups) throw TypeError("num_groups is needed in a fused function, where no shape may depend on data");
  if (*args.num_groups < 0) fail<ValueError>("num_groups is {}; expected 0 or more", *args.num_groups);
  AxisSet axes = normalize_axes(args.axis, x.rank());
  const Observations observations(x, args.where);
  const GroupWriter writer(
      observations, {.label = fmt::format("group_{}", name_of(summary)), .axes = axes, .group_count = args.num_groups},
      spread_labels(labels, args.axis, x.rank()));
  const DType dtype = result_dtype(summary, x.dtype());
  const Term result = graph.cast(writer.write(summary, ddof_of(summary, args.ddof)), compute_dtype(dtype));
  return trace.result(graph.without_axes(result, axes.reset(list_of(axes)[0])), dtype);
}

}  // namespace tilefold
