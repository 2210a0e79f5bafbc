#pragma once

#include <vector>

#include "algebra/monoid.h"
#include "ops/lowering.h"

namespace tilefold {

/// A user's `combine` as operations, which a gradient records again on other tensors. It is a Combine itself.
struct CombineBody {
  Tensors operator()(const Tensors& earlier, const Tensors& later) const;

  Tensors parameters;
  Tensors results;
};

struct TracedCombine {
  Function function;
  CombineBody body;
};

/// Traces a user's `combine`, widening `dtypes` until it gives states of the kind that it takes.
TracedCombine traced_combine(const Combine& combine, std::vector<DType>& dtypes);

/// Adds a bool for "has elements" to the state, so that the identity is never an operand of `combine`.
Monoid with_flag(const Monoid& monoid);

/// A user's way to fold several arrays, each of which gives one scalar of the state.
struct UserMonoid {
  /// The results are the first scalars of the state.
  TensorTypes result_types(const Dims& shape) const;

  struct Operands {
    Term like;  ///< Has the shape that the arrays broadcast to.
    Terms elements;
  };
  Operands lower(const Lowering& to, const Tensors& x) const;
  /// The arrays in the dtypes that their states are computed in, and broadcast together.
  Tensors states_of(const Tensors& x) const;

  Monoid monoid;  ///< It has one more scalar than there are arrays if it has come through `with_flag`.
  std::vector<DType> dtypes;
  CombineBody body;
};

UserMonoid traced_monoid(const Combine& combine, const Tensors& x, const Tensors& identity, bool is_commutative);

}  // namespace tilefold
