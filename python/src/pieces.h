#pragma once

#include "numpy_api.h"

namespace tilefold::python {

/// Adds partial states, and the view of a graph that is needed to run it chunk by chunk.
void bind_pieces(nb::module_& module);

}  // namespace tilefold::python
