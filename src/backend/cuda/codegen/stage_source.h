// Prints a stage as a struct of constants and scalar functions. The loops are templates in device/cuda/kit, which take
// that struct. In outline, `sum(x * x, axis=1)` becomes
//
//   struct Stage0 {
//     static constexpr int kLanes = 4, ...;
//     struct Elements { load(...); compute(...) { return {x * x}; } };
//     struct Merge { identity(); combine(a, b); };
//     struct Pass0 { lift(...); finish(...); };
//     struct Outputs { compute(...); store(...); };
//   };

#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/cuda/codegen/function_writer.h"
#include "backend/cuda/plan/schedule.h"

namespace tilefold::cuda {

/// The program's scalars that a stage takes, in the order of its arguments.
std::vector<int64_t> scalars_taken(const Stage& stage);

/// The type of an element in memory.
std::string_view stored_type(DType dtype);

/// The text holds no extent, and no stride but those of dense lanes, so most new shapes reuse compiled code.
void write_stage(const std::string& name, const GpuStage& stage, const GpuSchedule& schedule,
                 std::span<const Access> accesses, FunctionWriter& writer);

}  // namespace tilefold::cuda
