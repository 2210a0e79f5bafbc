// The mean over exponentially decaying windows, which is a plain scan.

#include "algebra/scanners.h"
#include "graph/shape_rules.h"
#include "ops/scans.h"
#include "ops/statistics/observations.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"

namespace tilefold {
namespace {

struct DecayingMean {
  static constexpr std::string_view kName = "move_exp_mean";

  /// An `alpha` of one dimension lies along the axis.
  Dims alpha_along_axis() const {
    Dims dimensions = {0};
    while (dimensions.size() < x.rank() - axis) dimensions.push_back(IndexingMap::kNone);
    return dimensions;
  }

  TensorType infer() const {
    check_broadcast(alpha.rank() == 1 ? arranged_shape(shape_of(alpha), alpha_along_axis()) : shape_of(alpha),
                    shape_of(x), "alpha");
    if (min_weight) check_broadcast(shape_of(*min_weight), shape_of(x), "min_weight");
    return {mean_dtype(x.dtype()), shape_of(x)};
  }

  Term checked_alpha(const Lowering& to) const {
    Graph& graph = to.graph();
    const Term given = graph.cast(to[alpha], kWide);
    const Term is_valid =
        graph.map({given}, [](const Values& v) { return (v[0] >= v[0].like(0)) & (v[0] <= v[0].like(1)); });
    graph.require(alpha.is_known() ? Requirement{is_valid, "is given as alpha; expected 0 to 1", given}
                                   : Requirement{is_valid, "alpha has an element that is not between 0 and 1"});
    if (given.rank == 0) return given;
    return graph.broadcast(given.rank == 1 ? graph.arrange(given, alpha_along_axis()) : given, graph.extents(to[x]),
                           "alpha");
  }

  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    const DType dtype = mean_dtype(x.dtype());
    const Observations observations(graph, to[x], {});
    const Term rate = checked_alpha(to);
    const Term weight = observations.ones(kWide);
    const Term decay = graph.map({rate}, [](const Values& v) { return v[0].like(1) - v[0]; });
    const auto decay_if = [&](bool is_observed) {
      return graph.inlined_map({weight, decay}, [&](const Values& v) {
        return is_observed ? select(v[0] > 0, v[1], v[1].like(1)) : select(v[0] > 0, v[1].like(1), v[1]);
      });
    };
    const Term values = observations.values({kWide, 0});
    Terms elements = {decay_if(true), decay_if(false), weight, values};
    if (min_weight) elements.push_back(graph.inlined_map({rate, weight}, [](const Values& v) { return v[0] * v[1]; }));
    // The rounding to a narrower float makes the mean of equal values exact by itself.
    const bool tracks_equality = dtype == kWide;
    const Scanner scanner = decaying_sums_scanner(kWide, elements.size() - 3, tracks_equality);
    if (tracks_equality) elements.push_back(values);
    const Terms sums = graph.scan({std::string(kName), scanner, axis}, to[x], elements, fresh_carry(graph, scanner));

    // Narrow floats need the rescue too, for an infinity whose weight has underflowed.
    Term mean = graph.range_step(RangeStep::Role::Value, Hazard::Recurrence, {sums[1], sums[2]}, [&](const Values& v) {
      return Values{cast(v[1] / v[0], compute_dtype(dtype)), v[1]};
    });
    if (tracks_equality) {
      mean = graph.map({mean, sums[1], sums.back()},
                       [](const Values& v) { return select(is_nan(v[2]) | (v[1] == 0), v[0], v[2]); });
    }
    if (!min_weight) return mean;
    const Term enough = graph.cast(graph.broadcast(to[*min_weight], graph.extents(mean), "min_weight"), kWide);
    return graph.map({mean, sums[0], sums[3], enough},
                     [](const Values& v) { return select(v[1] * v[2] >= v[3], v[0], v[0].like(kNaN)); });
  }

  Tensor x;
  Tensor alpha;
  std::optional<Tensor> min_weight;
  int64_t axis = 0;
};

}  // namespace

Tensor move_exp_mean(const Tensor& x, const Tensor& alpha, const BasicDecayArgs<Tensor>& args) {
  return record(DecayingMean{x, alpha, args.min_weight, normalize_axis(args.axis, x.rank())});
}

}  // namespace tilefold
