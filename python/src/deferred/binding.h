#pragma once

#include "../numpy_api.h"

namespace tilefold::python::deferred {

/// Adds the deferred arrays, and the calls of fused functions that they live in.
void bind_deferred(nb::module_& module);

}  // namespace tilefold::python::deferred
