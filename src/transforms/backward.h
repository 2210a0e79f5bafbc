#pragma once

#include <vector>

#include "ops/trace.h"
#include "tilefold/view.h"

// A function's gradient as a function of its own, for callers that run the two at different times. For
// `y = logsumexp(x, 1)`:
//
//     with_residuals   (x)                           -> (y, largest, total)
//     backward_of      (x, y, largest, total, dy)    -> (exp(x - largest) / total * dy)
//
// Both hold for the shapes of one example call. Their numbers are the function's own.

namespace tilefold {

struct GradientRequest {
  std::vector<Spec> arrays;
  std::vector<Number> numbers;
  std::vector<bool> wanted;         ///< For each array.
  std::vector<bool> has_cotangent;  ///< For each result.
  std::vector<bool> is_lost = {};   ///< For each result, whether the caller has not kept it. Empty if it has them all.
};

struct Backward {
  /// It takes the function's arrays, all its results, and the cotangents that there are. It uses a result rather than
  /// compute it again.
  Recording recording;
  /// The arrays that its results are the gradients of. A wanted one is missing if its gradient is zero.
  std::vector<int64_t> targets;
};

Backward backward_of(const Recording& forward, const GradientRequest& request);

/// Appends the *residuals* to the function's results: the reductions, sorts and custom operations that its gradient
/// needs. All else is computed again.
Recording with_residuals(const Recording& forward, const GradientRequest& request);

/// For each array of a backward pass, whether a second derivative may reach it through an operation that does not read
/// it. The caller must keep those too.
std::vector<bool> arrays_behind_unread_operands(const Recording& backward);

/// For each result, whether a gradient can flow from it to a wanted array.
std::vector<bool> differentiable_results(const Recording& forward, const std::vector<bool>& wanted);

}  // namespace tilefold
