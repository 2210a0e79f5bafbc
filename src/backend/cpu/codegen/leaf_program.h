#pragma once

#include <vector>

#include "backend/cpu/target.h"
#include "kernel/stage.h"

namespace tilefold::cpu {

/// A sweep's body and all its folds as one reducer, so that each pass loads an element once for all of them.
struct LeafProgram {
  struct Pass {
    /// (step: int32) -> *tags*: the values that depend only on the step's number, such as the index that `argmax`
    /// keeps.
    Function tags;
    /// (the sweep's sources, tags, carried, state) -> state
    Function step;
    Monoid monoid;
    /// As LeafPass::finish.
    Function finish;
    /// For each scalar of the state, as Reducer::needs_chains.
    std::vector<bool> needs_chains;
  };

  /// If `is_buffered`, each step takes the body's results in place of its sources.
  static LeafProgram of(const Target& target, const Stage& stage, bool is_buffered);
  /// Each step takes the parameters of `body`, which has the results of the sweep's own.
  static LeafProgram of(const Target& target, std::vector<Fold> folds, const Function& body);

  std::vector<Pass> passes;
  Monoid monoid;
};

}  // namespace tilefold::cpu
