#pragma once

#include "numpy_api.h"

namespace tilefold::python {

/// Adds the symbolic Tensor, and the function that records what is done with it.
void bind_tensors(nb::module_& module);

}  // namespace tilefold::python
