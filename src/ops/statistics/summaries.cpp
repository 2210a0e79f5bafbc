// Order statistics and higher moments along axes.

#include "algebra/reducers.h"
#include "graph/shape_rules.h"
#include "ops/statistics/members.h"
#include "ops/statistics/observations.h"
#include "ops/statistics/summary_call.h"
#include "scalar/sort_keys.h"

namespace tilefold {
namespace {

/// The folds along axes that take parameters. Those of NumPy's plain reductions are in axes.cpp, where a call can find
/// its plan without a trace.
class OverAxes final : public Domain {
 public:
  OverAxes(Graph& graph, std::string name, AxisSet axes, std::optional<Term> where, bool skips_nan)
      : Domain(graph, std::move(name)), axes_(axes), where_(where), skips_nan_(skips_nan) {}

  Term of_moments(const Variables& given, const PowerSums& sums, MomentFormula formula) override {
    const Terms elements = moment_elements(graph(), given, sums, where_, skips_nan_);
    return finish_moments(graph(), given, sums, formula,
                          graph().reduce({name(), sums.reducer(), axes_}, given.x, elements));
  }

  Neighbours neighbours(Term x, const Function& rank, Term level) override {
    using enum Selection::Gaps;
    const Term length = graph().count(x, axes_);
    if (!where_ && !is_float(x.dtype)) {
      const Term keys =
          graph().inlined_map({x}, [](const Values& v) { return key_of(v[0], key_dtype(v[0].dtype, false)); });
      const Terms found = graph().sort({name(), Selection{rank, None}, axes_}, x, keys, {}, level);
      return {found[0], found[1], length};
    }
    const Observations seen(graph(), x, where_);
    const Selection selection{rank, where_ || skips_nan_ ? Skipped : Last};
    const Terms found = graph().sort({name(), selection, axes_}, x, seen.keys(), seen.gap_labels(), level);
    if (selection.gaps == Last)
      return {found[0], found[1], length, graph().map({found[2], length}, [](const Values& v) { return v[0] < v[1]; })};
    return {found[0], found[1], found[2], skips_nan_ || !is_float(x.dtype) ? std::nullopt : std::optional(has_nan(x))};
  }

 private:
  Term has_nan(Term x) const {
    const Term values = Observations(graph(), x, where_, false).values({compute_dtype(x.dtype), 0});
    const Term flags = graph().inlined_map({values}, [](const Values& v) { return is_nan(v[0]); });
    return graph().cast(graph().reduce({name(), flag_reducer(Op::Or, bytes_of(values.dtype)), axes_}, x, {flags})[0],
                        DType::Bool);
  }

  AxisSet axes_;
  std::optional<Term> where_;
  bool skips_nan_;
};

struct Summarize {
  static constexpr std::string_view kName = "summary";
  static constexpr OperationKind kKind = OperationKind::Summary;

  AxisSet dropped() const { return keepdims ? AxisSet() : axes; }

  TensorType infer() const {
    return {call.dtype(), call.result_shape(without_axes(reduced_shape(shape_of(call.x), axes, {}), dropped()))};
  }

  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    OverAxes domain(graph, fmt::format("{}{}", skips_nan ? "nan" : "", name_of(call.summary)), axes, to[call.where],
                    skips_nan);
    const Term result = call.statistic().lower(domain, call.variables(to, call.dtype()));
    return graph.without_axes(graph.cast(result, compute_dtype(call.dtype())), dropped()
                                                                                   << (result.rank - call.x.rank()));
  }
  void pull_back(Pullback& back) const {
    members_along_axes(axes, dropped(), kept_elements(call, skips_nan))->pull_back(back, call);
  }

  SummaryCall call;
  AxisSet axes;
  bool keepdims = false;
  bool skips_nan = false;
};

}  // namespace

Tensor summarized(const SummaryCall& call, AxisSet axes, bool keepdims) {
  return record(Summarize{call, axes, keepdims});
}

Tensor summarize(Summary summary, const Tensor& x, const TensorSummaryArgs& args) {
  const SummaryCall call = SummaryCall::of(summary, x, args.where, args.ddof, args.with);
  const AxisSet axes = normalize_axes(args.axis, call.x.rank());
  return SummaryCall::unflattened(record(Summarize{call, axes, args.keepdims, args.skips_nan}), args.with);
}

}  // namespace tilefold
