#pragma once

#include <vector>

#include "algebra/monoid.h"
#include "graph/graph.h"
#include "tilefold/tensor.h"

namespace tilefold {

/// Traces a user's `combine`, widening `dtypes` until it gives states of the kind that it takes.
Function traced_combine(const Combine& combine, std::vector<DType>& dtypes);

/// Adds a bool for "has elements" to the state, so that the identity is never an operand of `combine`.
Monoid with_flag(Monoid monoid);

/// A user's fold with an identity.
struct UserMonoid {
  Monoid monoid;
  Term like;  ///< Has the shape that the arrays broadcast to.
  Terms elements;
  std::vector<DType> dtypes;  ///< Of the results, which are the first scalars of the state.
};

UserMonoid traced_monoid(const Combine& combine, const Tensors& x, const Tensors& identity, bool is_commutative);

}  // namespace tilefold
