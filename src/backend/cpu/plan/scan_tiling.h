#pragma once

#include "backend/plan/tiling.h"

namespace tilefold {

/// A tile is a chunk of the A axes, by one block of the run axis. Base gives each core whole runs. Group gives the
/// cores one run's blocks in turn, and hands the carry along.
Tiling tile_scan_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice);

}  // namespace tilefold
