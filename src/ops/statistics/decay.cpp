// Statistics of exponentially decaying windows, which are plain scans.

#include "algebra/scanners.h"
#include "graph/shape_rules.h"
#include "ops/elementwise.h"
#include "ops/scans.h"
#include "ops/statistics/members.h"
#include "ops/statistics/observations.h"
#include "ops/statistics/summary_call.h"
#include "ops/views.h"
#include "scalar/float_parts.h"
#include "support/sequence.h"
#include "tilefold/scan.h"
#include "tilefold/series.h"

namespace tilefold {
namespace {

/// The first three scalars of an element of `decaying_sums_scanner`.
struct Fading {
  Term before;
  Term after;
  Term weight;
};

class OverDecay final : public Domain {
 public:
  /// `presence` is 1 for each observation, and 0 for the other elements.
  OverDecay(Graph& graph, std::string name, int64_t axis, const Variables& given, Term presence, Term rate,
            bool adjusts)
      : Domain(graph, std::move(name)),
        axis_(axis),
        given_(given),
        presence_(presence),
        rate_(rate),
        adjusts_(adjusts) {}

  Term sum(Term x) override {
    const Terms sums = scan(decaying_sums_scanner(kWide, 1, false), weighted(observed(x).values({kWide, 0})));
    // Narrow floats need the rescue too, for an infinity whose weight has underflowed.
    return graph().range_step(RangeStep::Role::Value, Hazard::Recurrence, sums, [&](const Values& v) {
      const Value sum = select(v[0] == 0, v[0], v[0] * v[2]);
      return Values{cast(select(v[1] > 0, sum, sum.like(kNaN)), compute_dtype(given_.result)), v[2]};
    });
  }

  Term mean(Term x) override {
    const Term values = observed(x).values({kWide, 0});
    // The rounding to a narrower float makes the mean of equal values exact by itself.
    const bool tracks_equality = given_.result == kWide;
    const Terms sums = scan(decaying_sums_scanner(kWide, 1, tracks_equality),
                            concat(weighted(values), tracks_equality ? Terms{values} : Terms()));
    const Term mean = graph().range_step(
        RangeStep::Role::Value, Hazard::Recurrence, {sums[1], sums[2]},
        [&](const Values& v) { return Values{cast(v[1] / v[0], compute_dtype(given_.result)), v[1]}; });
    if (!tracks_equality) return mean;
    return graph().map({mean, sums[1], sums.back()},
                       [](const Values& v) { return select(is_nan(v[2]) | (v[1] == 0), v[0], v[2]); });
  }

  Term spread(Term /*x*/, bool takes_root) override { return variance_over(*this, given_, takes_root); }

  Term of_moments(const Variables& given, const PowerSums& sums, MomentFormula formula) override {
    const auto [before, after, weight] = fading();
    Terms elements = moment_elements(graph(), given, sums, {});
    elements[0] = weight;
    for (int64_t i = 1 + sums.variable_count(); i < sums.state_size(); ++i) {
      if (!graph()[elements[i]].is_host_scalar) elements[i] = times_weight(elements[i], weight);
    }
    const Term no_pairs = graph().constant(Number::from_double(kWide, -0.0));
    const Terms state = scan(sums.decaying_scanner(), concat(Terms{before, after, no_pairs}, elements));
    return finish_moments(graph(), given, sums, formula, slice(state, 3, sums.state_size()), state[2]);
  }

  /// The weight of the observations so far, out of 1.
  Term weight_so_far() const {
    const Fading plain = plain_fading();
    const Terms sums =
        scan(decaying_sums_scanner(kWide, 0, false), {plain.before, plain.after, times_weight(rate_, presence_)});
    return graph().map(sums, [](const Values& v) { return v[0] * v[1]; });
  }

 private:
  Observations observed(Term x) const { return {graph(), x, {}}; }

  Terms scan(const Scanner& scanner, const Terms& elements, bool is_exclusive = false) const {
    return graph().scan({.label = name(), .scanner = scanner, .axis = axis_, .is_exclusive = is_exclusive}, given_.x,
                        elements, fresh_carry(graph(), scanner));
  }

  Term times_weight(Term x, Term weight) const {
    return graph().inlined_map({x, weight}, [](const Values& v) { return v[0] * v[1]; });
  }

  Terms weighted(Term values) const {
    const auto [before, after, weight] = fading();
    return {before, after, weight, adjusts_ ? values : times_weight(values, weight)};
  }

  Fading plain_fading() const {
    const Term decay = graph().map({rate_}, [](const Values& v) { return v[0].like(1) - v[0]; });
    const auto decay_if = [&](bool is_observed) {
      return graph().inlined_map({presence_, decay}, [&](const Values& v) {
        return is_observed ? select(v[0] > 0, v[1], v[1].like(1)) : select(v[0] > 0, v[1].like(1), v[1]);
      });
    };
    return {decay_if(true), decay_if(false), presence_};
  }

  /// Without adjustment, an observation and all before it share a weight of 1, in the ratio of alpha to the decay since
  /// the last one. A first scan finds that decay.
  Fading fading() const {
    const Fading plain = plain_fading();
    if (adjusts_) return plain;
    const Terms so_far = scan(decaying_sums_scanner(kWide, 0, false), {plain.before, plain.after, presence_}, true);
    const auto share = [&](bool is_own) {
      return graph().map({so_far[0], so_far[1], plain.before, rate_, presence_}, [&](const Values& v) {
        const Value earlier = select(v[1] > 0, v[0] * v[2], v[0].like(0));
        const Value own = select(v[1] > 0, v[3], v[0].like(1));
        return select(v[4] > 0, (is_own ? own : earlier) / (earlier + own), own.like(is_own ? 0 : 1));
      });
    };
    return {share(false), graph().constant(Number::from_double(kWide, 1)), share(true)};
  }

  int64_t axis_;
  const Variables& given_;
  Term presence_;
  Term rate_;
  bool adjusts_;
};

/// The same statistics as linear recurrences, for their gradients. Each observation moves the mean by its *share* of
/// the weight so far, so deviations are taken from the last mean, and keep their digits.
class DecayRecurrences {
 public:
  DecayRecurrences(Tensor is_present, const Tensor& alpha, int64_t axis, bool adjusts)
      : is_present_(std::move(is_present)), decay_(1 - alpha), direction_{axis} {
    const Tensor presence = astype(is_present_, kWide);
    if (adjusts) {
      share_ = presence / where(is_present_, running(decay_, presence), 1);
      return;
    }
    const Tensor earlier = decay_ * direction_.delayed(running(where(is_present_, 0, decay_), presence), 0);
    const Tensor own = where(cumsum(presence, {.axis = axis, .exclusive = true}) > 0, alpha, 1);
    share_ = where(is_present_, own, 0) / where(is_present_, earlier + own, 1);
  }

  Tensor sum(const Tensor& x) const { return running(decay_, observed(x)); }
  Tensor mean(const Tensor& x) const { return running(1 - share_, share_ * observed(x)); }
  /// Without any correction of its bias.
  Tensor covariance(const Tensor& x, const Tensor& y) const {
    const auto deviation = [&](const Tensor& z) { return observed(z) - direction_.delayed(mean(z), 0); };
    return running(1 - share_, share_ * (1 - share_) * deviation(x) * deviation(y));
  }
  /// What `ddof` leaves of a weight of 1.
  Tensor freedom(const Tensor& ddof) const {
    return ddof * running(square(1 - share_), 2 * share_ * (1 - share_)) + (1 - ddof);
  }

 private:
  Tensor observed(const Tensor& x) const { return where(is_present_, astype(x, kWide), 0); }
  Tensor running(const Tensor& a, const Tensor& b) const { return linear_recurrence(a, b, {.axis = direction_.axis}); }

  Tensor is_present_;
  Tensor decay_;
  ScanDirection direction_;
  Tensor share_;
};

struct Decay {
  static constexpr std::string_view kName = "decaying";

  DType dtype() const { return mean_dtype(call.common_dtype()); }

  /// An `alpha` of one dimension lies along the axis.
  Dims alpha_along_axis() const {
    Dims dimensions = {0};
    while (dimensions.size() < call.x.rank() - axis) dimensions.push_back(IndexingMap::kNone);
    return dimensions;
  }

  TensorType infer() const {
    const Dims& shape = shape_of(call.x);
    check_broadcast(alpha.rank() == 1 ? arranged_shape(shape_of(alpha), alpha_along_axis()) : shape_of(alpha), shape,
                    "alpha");
    if (min_weight) check_broadcast(shape_of(*min_weight), shape, "min_weight");
    return {dtype(), shape};
  }

  Term checked_alpha(const Lowering& to) const {
    Graph& graph = to.graph();
    const Term given = graph.cast(to[alpha], kWide);
    const Term is_valid =
        graph.map({given}, [](const Values& v) { return (v[0] >= v[0].like(0)) & (v[0] <= v[0].like(1)); });
    graph.require(alpha.is_known() ? Requirement{is_valid, "is given as alpha; expected 0 to 1", given}
                                   : Requirement{is_valid, "alpha has an element that is not between 0 and 1"});
    if (given.rank == 0) return given;
    return graph.broadcast(given.rank == 1 ? graph.arrange(given, alpha_along_axis()) : given,
                           graph.extents(to[call.x]), "alpha");
  }

  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    const Variables given = call.variables(to, dtype(), /*default_ddof=*/1);
    const auto has_y = given.y ? std::optional(Observations(graph, *given.y, {}).ones(DType::Bool)) : std::nullopt;
    OverDecay domain(graph, fmt::format("move_exp_{}", name_of(call.summary)), axis, given,
                     Observations(graph, given.x, has_y).ones(kWide), checked_alpha(to), adjusts);
    const Term value = graph.cast(call.statistic().lower(domain, given), compute_dtype(dtype()));
    if (!min_weight) return value;
    const Term enough = graph.cast(graph.broadcast(to[*min_weight], graph.extents(value), "min_weight"), kWide);
    return graph.map({value, domain.weight_so_far(), enough},
                     [](const Values& v) { return select(v[1] >= v[2], v[0], v[0].like(kNaN)); });
  }

  /// A result that is NaN passes no gradient, and neither does a deviation of 0.
  void pull_back(Pullback& back) const {
    const Tensor rate = astype(alpha.rank() == 1 ? arranged(alpha, alpha_along_axis()) : alpha, kWide);
    const DecayRecurrences over(kept_elements(call, true).value_or(true), rate, axis, adjusts);
    const Tensor passes = call.summary == Summary::Std ? back.result() > 0 : !isnan(back.result());
    const auto safe = [&](const Tensor& z) { return where(passes, z, 1); };
    const Tensor& x = call.x;
    const Tensor y = call.y.value_or(x);
    Tensor value;
    if (call.summary == Summary::Sum || call.summary == Summary::Mean) {
      value = call.summary == Summary::Sum && adjusts ? over.sum(x) : over.mean(x);
    } else if (call.summary == Summary::Corr) {
      value = over.covariance(x, y) * rsqrt(safe(over.covariance(x, x))) * rsqrt(safe(over.covariance(y, y)));
    } else {
      value = over.covariance(x, y) / safe(over.freedom(call.ddof.value_or(1)));
    }
    back.through({where(passes, call.summary == Summary::Std ? sqrt(safe(value)) : value, 0)});
  }

  SummaryCall call;
  Tensor alpha;
  std::optional<Tensor> min_weight;
  int64_t axis = 0;
  bool adjusts = true;
};

}  // namespace

Tensor decaying(Summary summary, const Tensor& x, const Tensor& alpha, const BasicDecayArgs<Tensor>& args) {
  const SummaryCall call = SummaryCall::of(summary, x, {}, args.ddof, args.with);
  // Their formulas take the weights for counts.
  if (summary == Summary::Skew || summary == Summary::Kurtosis)
    fail<TypeError>("an exponential window has no {}", name_of(summary));
  return record(Decay{call, alpha, args.min_weight, normalize_axis(args.axis, call.x.rank()), args.adjust});
}

}  // namespace tilefold
