// The rule for whether an element-wise value is stored, or computed again wherever it is used. In `x * exp(w)`, with a
// row `w` and a table `x`, the exponential is expensive and each of its elements is used once for each row, so it is
// stored. In `x * (w + 1)` the sum costs less than a load would save, so it is not.

#pragma once

#include <cstdint>

namespace tilefold {

/// What a value costs, and how much it is used.
struct Demand {
  /// Storing it bounds the size of the code or the repeated work, however little local memory there is.
  bool is_heavy() const;
  /// With `spares_memory`, a value that is only used twice or so is computed again.
  bool is_worth_storing(bool spares_memory) const;

  int64_t weight = 0;  ///< The cost of computing one element from stored values.
  bool converts = false;
  double elements = 0;
  int64_t uses = 0;
  int64_t max_uses_in_sweep = 0;
  double evaluations = 0;  ///< Over all the uses.
  double max_evaluations_of_use = 0;
  bool overflows_sweep = false;  ///< A sweep that uses it has no room for more work.
};

}  // namespace tilefold
