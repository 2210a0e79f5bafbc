#pragma once

#include <vector>

#include "kernel/stage.h"

namespace tilefold::cuda {

/// The same stage with fewer instructions in its folds: a float's product and its sum are one, and so is a peak's step.
Stage for_threads(Stage stage);

/// A stage's joined folds, as one thread runs them over its elements. Masks are already applied.
struct ThreadFold {
  struct Pass {
    Function lift;  ///< (the body's results, carried) -> a state of `monoid`
    Function add;   ///< (the same, and a state) -> that state with the element after it
    Monoid monoid;
    Function finish;  ///< (count: int32, carried, state) -> carried
  };

  /// If a fold reads positions, each `lift` takes the element's position after the body's results.
  explicit ThreadFold(const Stage& stage);

  std::vector<Pass> passes;
  Monoid monoid;
};

}  // namespace tilefold::cuda
