#pragma once

#include <map>
#include <span>
#include <vector>

#include "kernel/stage.h"

namespace tilefold {

/// An axis that several stages have in common.
struct TileAxis {
  Extent extent = 0;
  std::map<int, int64_t> in_stage;  ///< By stage: which of its axes this is.
};
using TileAxes = std::vector<TileAxis>;

/// An operand of a stage.
struct Port {
  int stage = 0;
  int64_t operand = 0;
};

/// Two operands on one buffer. `to` reads it; `from`, in an earlier stage, writes or reads it.
struct Link {
  Port from;
  Port to;
};

/// The tile axes of a stage on its own: its A axes, or none if it is a custom stage that runs whole.
TileAxes own_tile_axes(std::span<const Stage> stages, int stage);

/// The tile axes that remain if two groups of stages are joined: those along which, for every link, index i of the
/// reader touches only what index i of the other stage touched. For `x - x.mean(1, keepdims=True)` that is axis 0.
TileAxes common_tile_axes(std::span<const Stage> stages, const TileAxes& a, const TileAxes& b,
                          std::span<const Link> links);

/// Sorts the axes into memory order, merges neighbours that every operand steps through evenly, and records the result
/// in the stages. Returns the hints of the extents.
Dims settle_tile_axes(std::span<Stage> stages, TileAxes axes);

}  // namespace tilefold
