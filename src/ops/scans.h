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

}  // namespace tilefold
