// Turns a function into calls on whole planes, for a chip without registers. `(x - mean) * w`, on halves, becomes
//
//     Load   x32        <- x               for each element
//     Apply  difference <- x32 - mean      for each element, with `mean` broadcast
//     Load   w32        <- w               for each shared value
//     Apply  product    <- difference * w32
//     Store  y          <- product
//
// Each value is computed at the outermost level that it can be, and gets a plane of its own. tensor_planes.h then
// makes them share. Outside the copied arrays, a half is held as the float32 that equals it.

#pragma once

#include <span>

#include "backend/ascend/plan/vector_calls.h"

namespace tilefold {

/// The chain's body must be in tensor operations. `work` has a pool for each level.
TensorCalls tensor_calls_of(const VectorCall& chain, std::span<PlanePool> work);

/// A function that the kit calls on sets of planes of words, such as a monoid's `combine`. Its parameters are in
/// Area::In and then in Area::States, its results in Area::Out, and its spare planes in Area::Work. The planes of the
/// results may be those of either set of parameters.
struct TensorRoutine {
  TensorCalls calls;
  int64_t spare_planes = 0;
};

/// `first_set` is the number of parameters in Area::In.
TensorRoutine routine_of(const Function& function, int64_t first_set);
TensorRoutine routine_of(const LegalizedMonoid& monoid);

/// Whether the chip has calls that fold by this monoid.
bool folds_in_hardware(const LegalizedMonoid& monoid);

}  // namespace tilefold
