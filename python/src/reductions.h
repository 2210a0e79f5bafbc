#pragma once

#include "numpy_api.h"

namespace tilefold::python {

/// Adds a function for each reduction, and the two through which the package runs or plans one by name.
void bind_reductions(nb::module_& module);

}  // namespace tilefold::python
