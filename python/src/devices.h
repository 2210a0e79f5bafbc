#pragma once

#include "numpy_api.h"

namespace tilefold::python {

/// The model of an Ascend device: `simulate`, and what it reports.
void bind_devices(nb::module_& module);

}  // namespace tilefold::python
