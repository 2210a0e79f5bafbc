#pragma once

#include "backend/plan/kernel_plans.h"

namespace tilefold {

/// Reports a custom stage whose tiles are shared among `cores`. `tile` has an extent for each of the stage's axes.
StageReport report_of_body(const Stage& stage, const Dims& tile, int64_t cores);

/// The same, given only an extent for each of the kernel's tile axes.
StageReport report_of_tiled_body(const Stage& stage, const Dims& tile_axes, int64_t cores);

}  // namespace tilefold
