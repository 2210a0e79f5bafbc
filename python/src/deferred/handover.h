#pragma once

#include "callee.h"

namespace tilefold::python::deferred {

/// Whether NumPy is quicker than any kernel: on scalars, on small arrays whose shapes keep changing, on a loop's
/// arithmetic with tiny plain arrays, which would have to be copied, and at moving a few elements.
bool is_better_left_to_numpy(const Scope& scope, const Callee& callee, const Operands& operands);

}  // namespace tilefold::python::deferred
