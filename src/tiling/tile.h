#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tiling/tiling.h"

namespace tilefold {

/// A device widens narrower scalars when it loads them.
inline constexpr int64_t kLeastWidthBytes = 4;

/// An axis cut into chunks. Later axes of its kind, every second one, are taken whole.
struct Cut {
  int64_t axis = 0;
  int64_t factor = 1;
};

struct Tile {
  Cut a;
  Cut r;
};

/// The canonical axes as a planner counts them.
struct TileSpace {
  /// The points in one step along the cut axis.
  int64_t inner_size(int64_t axis) const;
  int64_t size(Cut cut) const { return cut.factor * inner_size(cut.axis); }
  int64_t chunk_count(Cut cut) const;
  /// The chunks in the whole space.
  int64_t loop_count(Cut cut) const;

  std::vector<int64_t> extents;
  /// A chunk is the whole axis or a multiple of this.
  std::vector<int64_t> granules;
};

/// Starts from the smallest tile and widens it axis by axis, from the innermost, as far as `fits` allows. `fits` must
/// not turn true again as a factor grows.
Tile grow_tile(const TileSpace& space, const std::function<bool(const Tile&)>& fits);

/// Fills in where the tile cuts the axes, and how many chunks that makes.
TilingData describe_tile(const TileSpace& space, const Tile& tile);

/// Of one scalar of each dtype, none counting for less than `least`.
int64_t total_bytes(const std::vector<DType>& dtypes, int64_t least = 1);

/// Enough that a core which falls behind leaves the others little to wait for.
inline constexpr int64_t kMostTasksPerCore = 16;

/// How many cores some work pays for, and how many tasks keep them evenly busy.
struct Shares {
  int64_t cores = 1;
  int64_t tasks = 1;
};
Shares share_out(double work, const Platform& platform);

/// Deals the A chunks to cores: the first few, the big cores, get one more than the rest.
void deal_to_cores(TilingData& data, int64_t cores);

/// The Empty template, which is the same on every platform.
Tiling tile_empty(const Problem& problem, const Platform& platform);

}  // namespace tilefold
