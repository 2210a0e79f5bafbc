#pragma once

#include <nanobind/nanobind.h>

namespace tilefold::python {

/// Platforms, plans, the reports of tuning, and the progress of a call.
void bind_inspection(nanobind::module_& module);

}  // namespace tilefold::python
