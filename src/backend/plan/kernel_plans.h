#pragma once

#include <vector>

#include "backend/plan/tiling.h"
#include "kernel/program.h"
#include "tilefold/explain.h"

namespace tilefold {

/// One stage of a kernel, as a planner has tiled it.
struct StageReport {
  Layout layout;
  std::vector<int64_t> axis_stride;  ///< In elements of the first operand.
  Tiling tiling;
  std::string order;
  std::vector<SweepPlan> sweeps;
};

/// The axes of one of the stage's sweeps, and as yet no vector functions.
SweepPlan outline_of(const Stage& stage, const Sweep& sweep);

/// There is a report for each stage, or one for them all. `kept_bytes` stay in local memory beside any stage's own.
KernelPlan summarize(const Program& program, const Kernel& kernel, const std::vector<StageReport>& stages,
                     const Platform& platform, bool is_resident, int64_t kept_bytes = 0);

}  // namespace tilefold
