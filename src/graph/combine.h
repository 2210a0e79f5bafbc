#pragma once

#include <vector>

#include "scalar/monoid.h"
#include "tilefold/tensor.h"

namespace tilefold {

/// Traces a user's `combine`, widening `dtypes` until it gives states of the kind that it takes.
Function traced_combine(const Combine& combine, std::vector<DType>& dtypes);

/// Adds a bool for "has elements" to the state, so that the identity is never an operand of `combine`.
Monoid with_flag(Monoid monoid);

}  // namespace tilefold
