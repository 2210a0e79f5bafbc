#pragma once

#include <vector>

#include "fusion/placement.h"

namespace tilefold {

/// Writes the stages, in their order, and the program's scalars and checks.
std::vector<Stage> write_stages(const BoundGraph& bound, const Placement& placement, bool opens_extents,
                                Program& program);

}  // namespace tilefold
