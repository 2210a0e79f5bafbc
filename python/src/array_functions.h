#pragma once

#include "numpy_api.h"

namespace tilefold::python {

/// Adds the functions on tensors that build, index, count and contract arrays, and those of complex numbers and times.
void bind_array_functions(nb::module_& module);

}  // namespace tilefold::python
