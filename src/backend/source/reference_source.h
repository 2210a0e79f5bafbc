#pragma once

#include <string>

#include "graph/binding.h"

namespace tilefold {

/// The body of a C++ function that computes the graph node by node, with device/reference.h. It reads `inputs`, and
/// returns the outputs. It uses neither fusion nor tiling, so an emitted program can check its kernel against it.
std::string reference_source(const Graph& traced, const Binding& example);

}  // namespace tilefold
