#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/cuda/codegen/function_writer.h"
#include "backend/cuda/plan/schedule.h"

namespace tilefold::cuda {

/// The program's scalars that a stage takes, in the order of its arguments.
std::vector<int64_t> scalars_taken(const Stage& stage);

/// Writes the struct that the templates of device/cuda take. Nothing in it depends on an extent or a stride.
void write_stage(const std::string& name, const GpuStage& stage, const GpuSchedule& schedule,
                 std::span<const Access> accesses, FunctionWriter& writer);

}  // namespace tilefold::cuda
