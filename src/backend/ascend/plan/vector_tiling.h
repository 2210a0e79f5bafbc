#pragma once

#include <optional>

#include "backend/ascend/plan/vector_stage.h"
#include "backend/plan/tiling.h"

namespace tilefold {

struct VectorTiling {
  Layout layout;  ///< It has only the first operand's strides, in elements.
  Tiling tiling;
  StagePlan plan;
  ProductPlan product = {};  ///< Of a product, or of a triangular scan.
};

DeviceLimits limits_of(const Platform& platform);

/// The number of alternating A and R axes that the stage has after merging, with or without transposes.
int64_t pattern_rank(const VectorStage& stage);

/// Tiles a stage with the planner that emitted host code also runs. `plan.outcome` says whether a tile fits. `feeder`
/// is the product before a stage that has a `fed_operand`; its plan changes if it is to feed that stage.
VectorTiling tile_stage(const VectorStage& stage, const DeviceLimits& limits, std::optional<int64_t> block_length,
                        VectorTiling* feeder = nullptr);

/// Tiles a plain cumulative sum as a product with a triangle of ones.
VectorTiling tile_triangular(const VectorStage& scan, const DeviceLimits& limits);

/// Throws NoRoom if no tile fits, or a ValueError if the stage has too many axes.
void check_fits(const VectorStage& stage, const VectorTiling& tiled, const Platform& platform,
                std::optional<int64_t> block_length);

}  // namespace tilefold
