// All the folds of a stage as one fold, so that a back end writes one loop for them. The joined state is the folds'
// states, end to end. For `sum(x)` beside `var(x)`:
//
//   state    (total) + (count, mean, squares)
//   pass 0   sum's only pass, and var's first, which adds up x
//   pass 1   sum has finished and only carries its state along; var adds up the squared deviations
//
// Joining never changes what any one fold computes, or the order of its operations.

#pragma once

#include <functional>
#include <vector>

#include "kernel/stage.h"
#include "scalar/builder.h"

namespace tilefold {

/// Merges two joined states.
Monoid joined_monoid(const std::vector<Fold>& folds);

/// The fold's elements, picked from the results of the sweep's body.
Values elements_of(const Fold& fold, const Values& results);

/// `state`, or the monoid's identity where the fold's mask is false.
Values masked_state(const Fold& fold, const Values& results, Values state, const Monoid& monoid);

/// The joined state of one element by itself, given the results of the sweep's body. `position` gives the element's
/// int64 position along the reduced axes. It is called only for a fold that reads positions, as `argmax` does.
Values element_state(const std::vector<Fold>& folds, const Values& results,
                     const std::function<Value()>& position = {});

/// For a scatter stage: (the results of the sweep's body) -> (the element's joined state, its label)
Function labelled_element(const Stage& stage);

/// One pass over a leaf, for all the folds at once. A back end builds its own inner step from `parts`.
struct JoinedPass {
  struct Part {
    LeafPass pass;               ///< It does nothing if the fold has had all its passes.
    std::vector<DType> carried;  ///< What the fold's previous pass handed on.
    /// The scalars that the fold adds to the pass's state. None if it uses an earlier fold's.
    std::vector<DType> state;
  };

  std::vector<Part> parts;  ///< One for each fold.
  Monoid monoid;
  Function finish;  ///< As LeafPass::finish, with the parts' carried values and states end to end.
};

/// If `shares_states`, folds whose first passes do the same work share one state there, as a mean and a variance can.
std::vector<JoinedPass> joined_passes(const std::vector<Fold>& folds, bool shares_states);

}  // namespace tilefold
