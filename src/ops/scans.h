#pragma once

#include <optional>

#include "ops/lowering.h"

// What the scans share.

namespace tilefold {

/// Throws unless `initial` is absent, or suits a scan of this shape and result dtype.
void check_initial(const std::optional<Tensor>& initial, const Dims& shape, int64_t axis, DType result);

/// The carry of no elements.
Terms fresh_carry(Graph& graph, const Scanner& scanner);

/// The same, with `initial`, if there is one, in place of its first scalar.
Terms first_carry(const Lowering& to, const Scanner& scanner, Term like, int64_t axis,
                  const std::optional<Tensor>& initial, DType result);

/// Which way a scan goes, and whether each result leaves out its own element. The rest is for gradients, which run the
/// other way.
struct ScanDirection {
  /// Moves each element one step on, and puts `first`, which broadcasts, in the first place.
  Tensor delayed(const Tensor& x, const Tensor& first) const;
  /// For states `h[t] = f(h[t - 1], ...)`, where f has the derivative `factors[t]`: each state's whole cotangent, from
  /// its result and through all later states.
  Tensor state_cotangents(const Tensor& factors, const Tensor& cotangent) const;
  /// The same for the state before the first element. It keeps the axis.
  Tensor initial_cotangent(const Tensor& factors, const Tensor& cotangent) const;
  /// `initial` with the scan's axis, or one that broadcasts as if it had it.
  Tensor with_axis(const Tensor& initial, int64_t rank) const;

  int64_t axis = 0;
  bool is_reversed = false;
  bool is_exclusive = false;
};

/// Adds a gradient that has one element along the axis.
void add_to_initial(Pullback& back, const Tensor& initial, const Tensor& gradient, int64_t axis);

}  // namespace tilefold
