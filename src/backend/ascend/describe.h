#pragma once

#include <vector>

#include "backend/ascend/plan/device_program.h"
#include "tilefold/explain.h"

namespace tilefold {

std::vector<KernelPlan> explain_on_device(const FittedProgram& fitted, const Platform& platform);

}  // namespace tilefold
