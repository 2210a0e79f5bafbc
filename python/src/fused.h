#pragma once

#include "engine/formula.h"
#include "graph/binding.h"
#include "numpy_api.h"

namespace tilefold::python {

/// Adds the functions that run and plan traced formulas.
void bind_fused(nb::module_& module);

/// For the values that the formula was traced on, and those that it captured.
Binding binding_for(const TracedFormula& formula, const nb::tuple& values);

}  // namespace tilefold::python
