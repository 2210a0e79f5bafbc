#pragma once

#include "backend/plan/tiling.h"

// Chooses a stage's tile: the one with the lowest estimated cost among those that fit a
// core's cache. A tiling *splits* the stage (the Group template) if several cores share the elements of one output.
// The cuts respect the problem's order, so no tiling changes a result. On 8 cores:
//
//     sum of (4096, 1000) along axis 1   a tile is some whole rows, and each core takes several tiles
//     sum of (2, 2^24) along axis 1      split: each row is cut into subtrees, whose partial sums are merged

namespace tilefold {

/// In a window or a scatter along rows: the rows in a tile, or the stretches of one long row that replace them.
inline constexpr int64_t kRunsPerTile = 16;

/// A CPU reads its tiles in place, so only states take up local memory.
Tiling tile_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice = {});

// The parts of `tile_for_cpu`.

/// A tile is a chunk of the A axes by one block of the run axis. If the scan is split, the cores take the blocks of one
/// run in turn, and pass the carry on.
Tiling tile_scan_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice);

/// Cuts one A axis into chunks, and the run into stretches. Each stretch first reads the block before it.
Tiling tile_window_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice);

/// Whether a window's rows are so few and long that each lane takes a stretch of one row, instead of a row.
bool has_stretch_per_lane(const Problem& problem);

/// The axis that leads from one lane of a window's vector to the next.
Axis window_lanes(const Problem& problem, const Tiling& tiling);

/// Cuts one A axis so that a tile's table stays in cache. If the scatter is split, its parts go to several cores.
Tiling tile_scatter_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice);

/// Whether every output is too large for any cache.
bool has_large_outputs(const Stage& stage);

/// Whether the stage's results, local buffers aside, take more than half of all the cores' own caches.
bool has_far_outputs(const Stage& stage, const Platform& platform);

}  // namespace tilefold
