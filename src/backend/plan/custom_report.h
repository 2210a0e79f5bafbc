#pragma once

#include "backend/plan/kernel_plans.h"

namespace tilefold {

/// For a custom stage whose tiles have these extents, one for each of its axes, and are dealt to so many cores.
StageReport report_of_body(const Stage& stage, const Dims& tile, int64_t cores);

/// The same, given an extent for each tile axis.
StageReport report_of_tiled_body(const Stage& stage, const Dims& tile_axes, int64_t cores);

/// Says in the plan of a kernel with custom operations who shares them, or why nobody does.
void describe_binding(const Kernel& kernel, int64_t sharers, const Platform& platform, KernelPlan& plan);

}  // namespace tilefold
