#pragma once

#include <map>
#include <span>
#include <vector>

#include "kernel/stage.h"

namespace tilefold {

/// One axis that several stages have in common: its number in each of them.
struct TileAxis {
  int64_t extent = 0;
  std::map<int, int64_t> in_stage;
};
using TileAxes = std::vector<TileAxis>;

/// An operand of a stage.
struct Port {
  int stage = 0;
  int64_t operand = 0;
};

/// Two operands on one buffer. The first, in the earlier stage, writes it or reads it too.
struct Link {
  Port from;
  Port to;
};

/// All the A axes of a stage by itself, unless it runs whole.
TileAxes own_tile_axes(std::span<const Stage> stages, int stage);

/// The axes of two sets of stages along which all the links between them keep to their index.
TileAxes common_tile_axes(std::span<const Stage> stages, const TileAxes& a, const TileAxes& b,
                          std::span<const Link> links);

/// Orders the axes as they lie in memory, merges neighbours that every operand steps through evenly, and enters them
/// in the stages. Gives their extents.
Dims settle_tile_axes(std::span<Stage> stages, TileAxes axes);

}  // namespace tilefold
