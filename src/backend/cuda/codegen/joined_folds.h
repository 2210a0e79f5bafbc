#pragma once

#include <vector>

#include "kernel/stage.h"

namespace tilefold::cuda {

/// All the folds of a sweep as one, with their states end to end and their masks applied.
struct JoinedFolds {
  struct Pass {
    Function lift;  ///< (the body's results, carried) -> a state of `monoid`
    Monoid monoid;
    Function finish;  ///< (count: int32, carried, state) -> carried
  };

  /// If the sweep reads positions, the body's results end with the element's own.
  explicit JoinedFolds(const Stage& stage);

  std::vector<Pass> passes;
  Monoid monoid;
};

}  // namespace tilefold::cuda
