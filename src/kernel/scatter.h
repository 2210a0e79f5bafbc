#pragma once

#include "kernel/stage.h"
#include "shape/canonical.h"

// What back ends need of a keyed fold.

namespace tilefold {

/// The monoids of a sweep's folds as one, with their states end to end.
Monoid joined_monoid(const Stage& stage);

/// From the results of the sweep's body to an element's own state, and then its label.
Function labelled_element(const Stage& stage);

/// From the outputs of one group to those of the next.
Axis group_axis_of(const Stage& stage);

}  // namespace tilefold
