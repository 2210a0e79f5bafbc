#pragma once

#include <string>

#include "engine/formula.h"
#include "numpy_api.h"
#include "transforms/backward.h"

namespace tilefold::python {

/// Equal for requests that have the same gradient.
std::string key_of(const TracedFormula& forward, const GradientRequest& request);

/// For each input, whether the graph reads its elements, and not just its shape.
std::vector<bool> inputs_read_by(const Graph& graph);

/// Adds what PyTorch's and JAX's transforms need of a formula: its gradient, its results' shapes, and batched calls.
void bind_gradients(nb::module_& module);

}  // namespace tilefold::python
