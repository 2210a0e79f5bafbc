#pragma once

#include <vector>

#include "tilefold/explain.h"
#include "tiling/device_program.h"

namespace tilefold {

std::vector<KernelPlan> explain_on_device(const FittedProgram& fitted, const Platform& platform);

}  // namespace tilefold
