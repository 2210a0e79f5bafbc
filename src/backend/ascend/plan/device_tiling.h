#pragma once

#include <optional>

#include "backend/ascend/plan/device_stage.h"
#include "backend/plan/tiling.h"

namespace tilefold {

struct DeviceTiling {
  Layout layout;  ///< With the strides of the first operand alone, in elements.
  Tiling tiling;
  StagePlan plan;
};

DeviceLimits limits_of(const Platform& platform);

int64_t pattern_rank(const DeviceStage& stage);

/// The plan says whether it fits.
DeviceTiling try_tiling(const DeviceStage& stage, const Platform& platform, std::optional<int64_t> block_length = {});

/// Throws NoRoom, or a ValueError if the stage has too many axes.
DeviceTiling tile_for_device(const DeviceStage& stage, const Platform& platform,
                             std::optional<int64_t> block_length = {});

}  // namespace tilefold
