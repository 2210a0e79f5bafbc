#pragma once

#include <optional>

#include "backend/ascend/plan/device_stage.h"

namespace tilefold {

DeviceStage device_stage(const Program& program, const Stage& stage, const Platform& platform);

/// Its axes are the custom stage's own, and `reduced` has those that a tile takes whole.
DeviceStage device_stage(const Program& program, const CustomRun& run, const Platform& platform);

/// All of a program as one stage, if it consists of reductions over the same axes and of steps between them.
std::optional<DeviceStage> resident_stage(const Program& program, const Platform& platform);

}  // namespace tilefold
