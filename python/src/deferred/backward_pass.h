#pragma once

#include "../numpy_api.h"

namespace tilefold::python::deferred {

/// Adds the class that records one function on a tape (tape.h), and pulls cotangents back through it. The gradient of
/// each step is one more pending step, so a flush fuses both directions.
void bind_backward_pass(nb::module_& module);

}  // namespace tilefold::python::deferred
