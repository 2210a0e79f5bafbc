// The moments of one or two variables, of any order, for skews, kurtoses, covariances and correlations.
//
// A state is (weight, an origin for each variable, sums of products of powers of the deviations from the origins). An
// origin always lies among the elements or at their mean, so data far from zero lose no digits. To merge two states,
// their sums are moved to one origin by the binomial theorem.

#pragma once

#include <array>
#include <vector>

#include "algebra/reducer.h"
#include "algebra/scanner.h"

namespace tilefold {

class PowerSums {
 public:
  /// The exponents of x and y in one sum.
  using Powers = std::array<int, 2>;
  static constexpr DType kDType = DType::Float64;

  /// It has these sums, and all with lower exponents.
  explicit PowerSums(const std::vector<Powers>& highest);

  int64_t variable_count() const { return variable_count_; }
  int64_t state_size() const { return 1 + variable_count_ + std::ssize(powers_); }
  /// The sums for one element with these deviations.
  Values sums_of(const Values& deviations) const;
  /// One of a state's sums, about the means.
  Value central_sum(const Values& state, Powers powers) const;

  /// The elements of all these are states.
  Monoid monoid() const;
  Reducer reducer() const;
  /// For moving windows. Within an interval the origin is the first element's, so that no step divides.
  Scanner scanner() const;
  /// For exponential windows. Each element and result begins with three more scalars: the decay before the first
  /// observation, that after the last, and the sum of the products of the weights of distinct observations.
  Scanner decaying_scanner() const;

 private:
  int64_t index_of(Powers powers) const;
  /// Moves the origin by `-shifts`.
  Values shifted(Values state, const Values& shifts) const;
  Values merged_at(const Values& origins, const Values& a, const Values& b) const;
  /// These differ in the origins of the result: the means, or those of `a` unless it is empty.
  Values merged_at_means(const Values& a, const Values& b) const;
  Values merged_at_first(const Values& a, const Values& b) const;
  Values decayed_and_merged(const Values& a, const Values& b, bool is_at_means) const;

  std::vector<Powers> powers_;
  int64_t variable_count_ = 1;
};

}  // namespace tilefold
