#pragma once

#include "numpy_api.h"

namespace tilefold::python {

void bind_custom(nb::module_& module);

}  // namespace tilefold::python
