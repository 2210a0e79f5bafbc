#include "ops/statistics/moments.h"

#include "ops/statistics/observations.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// Rounding may leave it a little below 0.
Value squares_of(const Moments& m, int variable = 0) {
  return at_least(m.central_sum(2 - 2 * variable, 2 * variable), 0);
}

Value per_degree_of_freedom(Value sum, const Moments& m) {
  return select((m.freedom > 0) & (m.weight > 0), sum / m.freedom, sum.like(kNaN));
}

Values variance_formula(const Moments& m, const Variables& /*given*/) {
  return {per_degree_of_freedom(squares_of(m), m), squares_of(m)};
}

Values deviation_formula(const Moments& m, const Variables& given) {
  return {sqrt(variance_formula(m, given)[0]), squares_of(m)};
}

// Equal elements give 0 / 0. With too few elements to correct the bias, SciPy leaves it, and so do these.

Values skew_formula(const Moments& m, const Variables& given) {
  const Value n = m.weight;
  const Value scale = squares_of(m) * sqrt(squares_of(m) / at_least(n, 1));
  const Value cubes = m.central_sum(3, 0);
  const Value skew = select(scale > 0, cubes / scale, n.like(kNaN));
  return {given.is_biased ? skew : select(n > 2, skew * sqrt(n * (n - 1)) / (n - 2), skew), scale + abs(cubes)};
}

Values kurtosis_formula(const Moments& m, const Variables& given) {
  const Value n = m.weight;
  const Value scale = squares_of(m) * squares_of(m);
  const Value fourth_powers = n * m.central_sum(4, 0);
  Value kurtosis = select(scale > 0, fourth_powers / scale, n.like(kNaN));
  if (!given.is_biased)
    kurtosis = select(n > 3, (kurtosis * (n + 1) - (n - 1) * 3) * (n - 1) / ((n - 2) * (n - 3)) + 3, kurtosis);
  return {given.is_excess ? kurtosis - 3 : kurtosis, scale + abs(fourth_powers)};
}

Values covariance_formula(const Moments& m, const Variables& /*given*/) {
  const Value products = m.central_sum(1, 1) + 0;
  return {per_degree_of_freedom(products, m), abs(products)};
}

Values correlation_formula(const Moments& m, const Variables& /*given*/) {
  const Value scale = squares_of(m, 0) * squares_of(m, 1);
  const Value ratio = at_most(at_least(m.central_sum(1, 1) / sqrt(scale), -1), 1);
  const Value least = apply(Op::Min, {scale, apply(Op::Min, {squares_of(m, 0), squares_of(m, 1)})});
  return {select(scale > 0, ratio, ratio.like(kNaN)), select(scale < kInfinity, least, scale)};
}

/// Weights that fade underflow all the time, so the processor's flags cannot tell which tiny sums are doubtful. One
/// observation has no spread, and deviations from an origin that is not tiny lose nothing that matters to underflow.
Value doubted_if_fading(Value checked, Value pairs, const Values& origins) {
  Value is_harmless = checked < kInfinity;
  for (const Value& origin : origins) is_harmless = is_harmless & ((abs(origin) > 0x1p-200) | (pairs == 0));
  return select(is_harmless, checked.like(1), checked);
}

}  // namespace

Term variance_over(Domain& over, const Variables& given, bool takes_root) {
  return over.of_moments(given, PowerSums({{2, 0}}), takes_root ? deviation_formula : variance_formula);
}

Term skew_over(Domain& over, const Variables& given) {
  return over.of_moments(given, PowerSums({{3, 0}}), skew_formula);
}

Term kurtosis_over(Domain& over, const Variables& given) {
  return over.of_moments(given, PowerSums({{4, 0}}), kurtosis_formula);
}

Term covariance_over(Domain& over, const Variables& given) {
  return over.of_moments(given, PowerSums({{1, 1}}), covariance_formula);
}

Term correlation_over(Domain& over, const Variables& given) {
  return over.of_moments(given, PowerSums({{2, 0}, {1, 1}, {0, 2}}), correlation_formula);
}

Terms moment_elements(Graph& graph, const Variables& given, const PowerSums& sums, std::optional<Term> where,
                      bool skips_nan) {
  const Terms variables = given.y ? Terms{given.x, *given.y} : Terms{given.x};
  if (given.y && skips_nan) {
    const Term is_whole = Observations(graph, *given.y, where).ones(DType::Bool);
    where = Observations(graph, given.x, is_whole).ones(DType::Bool);
  }
  Terms elements;
  Terms rests;
  bool has_rests = false;
  for (const Term& variable : variables) {
    const Observations seen(graph, variable, where, skips_nan);
    if (elements.empty()) elements.push_back(seen.ones(kWide));
    elements.push_back(seen.values({kWide, 0}));
    rests.push_back(seen.rests());
    has_rests = has_rests || seen.has_long_digits();
  }
  // A 64-bit integer deviates from its own origin, by what float64 loses of it.
  for (size_t i = 0; std::ssize(elements) < sums.state_size(); ++i)
    elements.push_back(has_rests ? graph.inlined_map(rests, [&](const Values& v) { return sums.sums_of(v)[i]; })
                                 : rests[0]);
  return elements;
}

Term finish_moments(Graph& graph, const Variables& given, const PowerSums& sums, MomentFormula formula,
                    const Terms& state, std::optional<Term> pairs) {
  const StatisticSteps steps(graph, mean_dtype(promote(given.x.dtype, given.y.value_or(given.x).dtype)), kWide);
  return steps.last(
      Hazard::Squares, concat(state, Terms{given.ddof}, pairs ? Terms{*pairs} : Terms()), [&](const Values& v) {
        const Value weight = v[0];
        const Value ddof = v[state.size()];
        // With weights w, one degree of freedom takes sum(w^2) / sum(w).
        const Value freedom = pairs ? ddof * v.back() / weight + (ddof.like(1) - ddof) * weight : weight - ddof;
        const Values own = slice(v, 0, sums.state_size());
        Values results = formula({weight, freedom, [&](int x, int y) { return sums.central_sum(own, {x, y}); }}, given);
        if (pairs) results[1] = doubted_if_fading(results[1], v.back(), slice(own, 1, sums.variable_count()));
        return results;
      });
}

}  // namespace tilefold
