#pragma once

#include "numpy_api.h"

namespace tilefold::python {

/// Adds a function for each reduction, and the one through which the package runs them by name.
void bind_reductions(nb::module_& module);

}  // namespace tilefold::python
