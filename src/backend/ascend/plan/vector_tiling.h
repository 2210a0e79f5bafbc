#pragma once

#include <optional>

#include "backend/ascend/plan/vector_stage.h"
#include "backend/plan/tiling.h"

namespace tilefold {

struct VectorTiling {
  Layout layout;  ///< It has only the first operand's strides, in elements.
  Tiling tiling;
  StagePlan plan;
};

DeviceLimits limits_of(const Platform& platform);

/// The number of alternating A and R axes that the stage has after merging, with or without transposes.
int64_t pattern_rank(const VectorStage& stage);

/// Tiles a stage with the planner that emitted host code also runs. `plan.outcome` says whether a tile fits.
VectorTiling try_tiling(const VectorStage& stage, const Platform& platform, std::optional<int64_t> block_length = {});

/// As `try_tiling`, but throws NoRoom if no tile fits, or a ValueError if the stage has too many axes.
VectorTiling tile_stage(const VectorStage& stage, const Platform& platform, std::optional<int64_t> block_length = {});

}  // namespace tilefold
