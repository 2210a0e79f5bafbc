#pragma once

#include "backend/plan/tiling.h"

namespace tilefold {

/// The rows of a tile whose vectors lie across them, or the stretches of one row that take their place.
inline constexpr int64_t kSeriesRows = 16;

/// Cuts the lanes' A axis into chunks, and the run into stretches, each of which first goes over the block before it.
Tiling tile_window_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice);

/// Whether a window's rows are so few and long that a vector takes several stretches of one instead.
bool deals_stretches_to_lanes(const Problem& problem);

/// Cuts the lanes' A axis so that a tile's table stays in cache. Group gives the parts of a tile to several cores.
Tiling tile_keyed_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice);

}  // namespace tilefold
