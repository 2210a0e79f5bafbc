#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "tilefold/view.h"

namespace tilefold {

/// A hash of all that a function's results depend on besides its arguments: its steps, its numbers and the arrays that
/// it has captured. Names and the order of independent steps play no part.
std::string identity_of_function(const Graph& graph, std::span<const Number> numbers, std::span<const View> captured);

/// False if that cannot be told: an identity is empty, or the two were made by releases that write graphs differently.
bool are_different_functions(std::string_view a, std::string_view b);

}  // namespace tilefold
