// Grouped reductions, as folds that are keyed by a label.

#include "graph/observations.h"
#include "graph/trace.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "scalar/reducers.h"
#include "support/fail.h"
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
        input_(observations.array().dtype),
        node_(std::move(node)),
        labels_(labels) {}

  Term write(Summary summary, Term ddof) const {
    switch (summary) {
      case Summary::Sum: return is_float(input_) ? float_sum() : total(observations_.values({sum_dtype(input_), 0}));
      case Summary::Mean:
        return graph_.map({float_sum(), total(observations_.ones(kWide))}, [](const Values& v) { return v[0] / v[1]; });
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

  /// A group's elements are added in turn, so the sum needs more digits than they have.
  Term float_sum() const {
    const Term x = observations_.values({kWide, 0});
    if (bytes_of(input_) < 8) return graph_.map({total(x)}, [](const Values& v) { return v[0] + 0; });
    const Terms parts = fold(monoid_reducer("sum", compensated_sum_monoid(kWide)),
                             {x, graph_.constant(Number::from_double(kWide, -0.0))});
    // The error beside an infinity is NaN.
    return graph_.map(parts, [](const Values& v) { return v[0] + select(abs(v[1]) > 0, v[1], v[1].like(0)); });
  }

  Term spread(Term ddof, bool takes_root) const {
    const Term x = observations_.values({kWide, 0});
    const Terms moments = fold(monoid_reducer("moments", moments_monoid(kWide)),
                               {observations_.ones(kWide), x, graph_.constant({kWide, 0}),
                                graph_.map({x}, [](const Values& v) { return v[0] - v[0]; })});
    return graph_.map({moments[0], moments[3], ddof}, [&](const Values& v) {
      const Value variance = v[1] / (v[0] - v[2]);
      return select((v[0] > v[2]) & (v[0] > 0), takes_root ? sqrt(variance) : variance, variance.like(kNaN));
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
