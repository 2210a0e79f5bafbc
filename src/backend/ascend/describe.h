#pragma once

#include <vector>

#include "backend/ascend/plan/vector_program.h"
#include "tilefold/explain.h"

namespace tilefold::ascend {

/// Reports each kernel of whichever form the tilings have chosen, resident or streaming.
std::vector<KernelPlan> describe_program(const FittedProgram& fitted, const Platform& platform);

}  // namespace tilefold::ascend
