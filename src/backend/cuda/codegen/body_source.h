#pragma once

#include <span>
#include <string>

#include "backend/cuda/plan/stage.h"
#include "backend/source/custom_source.h"
#include "kernel/program.h"
#include "support/text.h"

namespace tilefold::cuda {

/// Throws a TypeError if a custom operation of the program has no CUDA source, or asks to be checked.
void expect_cuda_bodies(const Program& program);

/// Writes the member of a custom stage's struct that device/cuda/kit/custom.h calls. Throws a ValueError if an array is
/// not aligned.
void write_body_call(const std::string& stage_name, const GpuStage& stage, std::span<const Access> accesses,
                     TextWriter& out);

}  // namespace tilefold::cuda
