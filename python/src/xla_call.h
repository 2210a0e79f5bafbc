#pragma once

#include "numpy_api.h"

namespace tilefold::python {

/// Adds the handlers through which a compiled JAX program runs a formula on its own buffers, without the GIL.
void bind_xla_call(nb::module_& module);

}  // namespace tilefold::python
