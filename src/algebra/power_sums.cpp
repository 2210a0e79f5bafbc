#include "algebra/power_sums.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "algebra/passes.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// Negative zero, because adding it changes nothing and so costs nothing.
std::vector<Number> no_sums(int64_t count) { return op_monoid(Op::Add, PowerSums::kDType, count).identity; }

/// Keeps 0 / 0 out of an empty state.
Value per_weight(Value sum, Value weight) { return sum / select(weight > 0, weight, weight.like(1)); }

}  // namespace

PowerSums::PowerSums(const std::vector<Powers>& highest) {
  std::set<Powers> all;
  for (const auto [x, y] : highest) {
    for (int i = 1; i < (x + 1) * (y + 1); ++i) all.insert({i % (x + 1), i / (x + 1)});
    if (y > 0) variable_count_ = 2;
  }
  powers_.assign(all.begin(), all.end());
}

int64_t PowerSums::index_of(Powers powers) const {
  return powers == Powers{} ? 0 : 1 + variable_count_ + (std::ranges::find(powers_, powers) - powers_.begin());
}

Values PowerSums::sums_of(const Values& deviations) const {
  Values sums;
  for (const Powers& powers : powers_) {
    Value product = deviations[0].like(1);
    for (int64_t variable = 0; variable < variable_count_; ++variable) {
      for (int i = 0; i < powers[variable]; ++i) product = product * deviations[variable];
    }
    sums.push_back(product);
  }
  return sums;
}

/// Horner's rule, repeated as in Pascal's triangle. The sums of an empty state stay 0 however large the shift is.
Values PowerSums::shifted(Values state, const Values& shifts) const {
  for (int64_t variable = 0; variable < variable_count_; ++variable) {
    const int highest = std::ranges::max(powers_, {}, [&](Powers powers) { return powers[variable]; })[variable];
    for (int lowest = 1; lowest <= highest; ++lowest) {
      for (const Powers& powers : powers_ | std::views::reverse) {
        Powers lower = powers;
        if (lower[variable]-- < lowest) continue;
        Value& sum = state[index_of(powers)];
        sum = fma(shifts[variable], state[index_of(lower)], sum);
      }
    }
  }
  return state;
}

Value PowerSums::central_sum(const Values& state, Powers powers) const {
  Values shifts;
  for (int variable = 0; variable < variable_count_; ++variable)
    shifts.push_back(-per_weight(state[index_of({1 - variable, variable})], state[0]));
  return shifted(state, shifts)[index_of(powers)];
}

Values PowerSums::merged_at(const Values& origins, const Values& a, const Values& b) const {
  Values shifts;
  for (int64_t i = 0; i < variable_count_; ++i) shifts.push_back(b[1 + i] - origins[i]);
  const Values moved = shifted(b, shifts);
  Values merged = concat(Values{a[0] + b[0]}, origins);
  for (const Powers& powers : powers_) merged.push_back(a[index_of(powers)] + moved[index_of(powers)]);
  return merged;
}

Values PowerSums::merged_at_first(const Values& a, const Values& b) const {
  Values origins;
  for (int64_t i = 1; i <= variable_count_; ++i) origins.push_back(select(a[0] > 0, a[i], b[i]));
  return merged_at(origins, a, b);
}

Values PowerSums::merged_at_means(const Values& a, const Values& b) const {
  const Values rough = merged_at_first(a, b);
  Values means;
  Values shifts;
  for (int variable = 0; variable < variable_count_; ++variable) {
    const Value origin = rough[1 + variable];
    means.push_back(origin + per_weight(rough[index_of({1 - variable, variable})], rough[0]));
    shifts.push_back(origin - means.back());
  }
  return merged_at(means, shifted(a, shifts), b);
}

Monoid PowerSums::monoid() const {
  return make_monoid(no_sums(state_size()), [&](const Values& a, const Values& b) { return merged_at_means(a, b); });
}

Reducer PowerSums::reducer() const {
  const int64_t variables = variable_count_;
  Reducer reducer{"power sums", std::vector(state_size(), kDType), {}, monoid()};
  add_pass(
      reducer, op_monoid(Op::Add, kDType, 1 + variables),
      [&](const LiftParams& v) { return concat(Values{v.x}, slice(v.further, 0, variables)); },
      [](const FinishParams& v) {
        Values rough_means = v.state;
        for (size_t i = 1; i < rough_means.size(); ++i) rough_means[i] = per_weight(v.state[i], v.state[0]);
        return rough_means;
      });
  add_pass(
      reducer, op_monoid(Op::Add, kDType, powers_.size()),
      [&](const LiftParams& v) {
        Values deviations;
        for (int i = 0; i < variables; ++i) {
          const Value deviation = (v.further[i] - v.carried[1 + i]) + v.further[index_of({1 - i, i}) - 1];
          deviations.push_back(select(v.x > 0, deviation, deviation.like(0)));
        }
        return sums_of(deviations);
      },
      [](const FinishParams& v) { return concat(v.carried, v.state); });
  reducer.single = build_function(concat(reducer.elements, std::array{DType::Int64}),
                                  [&](const Values& v) { return slice(v, 0, state_size()); });
  return reducer;
}

Scanner PowerSums::scanner() const {
  const Monoid centred = monoid();
  const Monoid quick =
      make_monoid(centred.identity, [&](const Values& a, const Values& b) { return merged_at_first(a, b); });
  return {"power sums", quick, centred.identity, centred.combine, quick.combine};
}

/// Without `is_at_means` the origin is the latest observation, since the first one fades away.
Values PowerSums::decayed_and_merged(const Values& a, const Values& b, bool is_at_means) const {
  Values earlier = slice(a, 3, state_size());
  const Values later = slice(b, 3, state_size());
  // The decay over missing values is kept apart until the next observation, or a long gap would zero the sums.
  const Value has_observation = later[0] > 0;
  const Value gain = select(has_observation, a[1] * b[0], a[1].like(1));
  for (int64_t i = 0; i < state_size(); ++i) {
    const bool is_origin = i > 0 && i <= variable_count_;
    // A gain of 0 erases even an infinity.
    earlier[i] = select(gain == 0, is_origin ? later[i] : gain, is_origin ? earlier[i] : gain * earlier[i]);
  }
  const Value pairs = fma(gain * gain, a[2], fma(earlier[0] * 2, later[0], b[2]));
  return concat(Values{a[0] * gain, select(has_observation, b[1], a[1] * b[1]), pairs},
                is_at_means ? merged_at_means(later, earlier) : merged_at_first(later, earlier));
}

Scanner PowerSums::decaying_scanner() const {
  const std::vector<Number> identity =
      concat(std::vector(2, Number::from_double(kDType, 1)), no_sums(1 + state_size()));
  const auto monoid_with = [&](bool is_at_means) {
    return make_monoid(identity,
                       [&](const Values& a, const Values& b) { return decayed_and_merged(a, b, is_at_means); });
  };
  Scanner scanner{"decaying power sums", monoid_with(false), identity, monoid_with(true).combine,
                  monoid_with(false).combine};
  scanner.monoid.is_commutative = false;
  scanner.long_combine = scanner.advance;
  return scanner;
}

}  // namespace tilefold
