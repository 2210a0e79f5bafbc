#pragma once

#include <string>
#include <string_view>

#include "transforms/subgraph.h"

// How a subgraph of maps, reductions and scans travels to another process. Only the same version reads it.

namespace tilefold {

std::string to_bytes(const Subgraph& subgraph);
Subgraph subgraph_from(std::string_view bytes);

}  // namespace tilefold
