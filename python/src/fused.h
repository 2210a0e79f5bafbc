#pragma once

#include "numpy_api.h"

namespace tilefold::python {

/// Adds the functions that run and plan traced formulas.
void bind_fused(nb::module_& module);

}  // namespace tilefold::python
