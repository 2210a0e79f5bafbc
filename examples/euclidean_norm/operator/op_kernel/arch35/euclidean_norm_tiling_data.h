// The TilingData of euclidean_norm, which the host fills and the kernel reads. Emitted by Tilefold.

#pragma once

#include "tilefold/tiling_data.h"

namespace NsEuclideanNorm {

namespace kit = tilefold::kit;

/// The most axes that are left after merging.
constexpr int32_t MAX_PATTERN_RANK = 9;

using StageData = kit::StageData<MAX_PATTERN_RANK, /*operands*/ 2, /*scalars*/ 1>;
using TilingData = kit::TilingData<StageData, /*stages*/ 1>;
using EmptyTilingData = kit::EmptyTilingData<StageData::SCALARS>;

}  // namespace NsEuclideanNorm
