#pragma once

#include "numpy_api.h"

namespace tilefold::python {

void bind_series(nb::module_& module);

}  // namespace tilefold::python
