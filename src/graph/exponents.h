#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.h"

// A state that leaves its stage, for the second step of a reduction or for another chunk's, may be out of range
// although the statistic is not. It therefore travels with exponents, which are 0 for ordinary data.

namespace tilefold {

/// The strictest hazard of the statistics that are taken from a reduction's or a scan's states, if there are any.
std::optional<Hazard> hazard_of_sweep(const Graph& graph, int sweep);

/// If a sweep takes power sums (algebra/power_sums.h), where in its state the origins and the sums start.
std::optional<int64_t> start_of_power_sums(const Node& sweep);

/// How a state of these dtypes travels: its scalars, and then the exponents of some of them.
class TravellingState {
 public:
  /// Without a hazard there are no exponents. Power sums have one for each scalar from `first_power` on.
  TravellingState(std::vector<DType> dtypes, std::optional<Hazard> hazard, std::optional<int64_t> first_power = {});

  /// Of the scalars and the exponents.
  std::vector<DType> dtypes() const;
  /// The scalars that have an exponent, in order.
  const std::vector<int64_t>& scaled_scalars() const { return scaled_; }

  /// Where `is_doubtful` is true, the plain state counts as doubtful whatever its values are.
  Terms split(Graph& graph, const Terms& state, std::optional<Term> is_doubtful = {}) const;
  /// For a state that is known to be in range.
  Terms with_zero_exponents(Graph& graph, Terms state) const;
  /// The reverse of `split`. Statistics that take the result see it without rounding.
  Terms join(Graph& graph, const Terms& parts) const;

 private:
  std::vector<DType> dtypes_;
  std::optional<Hazard> hazard_;
  bool has_signed_powers_;
  std::vector<int64_t> scaled_;
};

/// One scalar of `TravellingState::join`.
Term join_exponent(Graph& graph, Term significand, Term exponent);

}  // namespace tilefold
