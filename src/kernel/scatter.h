#pragma once

#include "kernel/stage.h"
#include "shape/canonical.h"

// What back ends need of a keyed fold.

namespace tilefold {

/// From the outputs of one group to those of the next.
Axis group_axis_of(const Stage& stage);

}  // namespace tilefold
