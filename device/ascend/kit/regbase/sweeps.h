// Calls a vector function that walks a tile by its outputs, so that each output's values and states stay in registers.
// Every such step has two functions. *Rows* is for a tile whose last axis is reduced: an output's elements lie along
// the lanes. *Columns* is for one whose last axis is kept: each lane is an output.

#pragma once

#include "tile.h"
#include "vectors.h"

namespace tilefold::kit {

/// `leaves` runs of `steps` each, and a short rest. A reduction folds each leaf by itself and then the leaves, which
/// keeps its rounding error near that of a tree.
struct Leaves {
  __aicore__ inline explicit Leaves(uint32_t count)
      : leaves(static_cast<uint16_t>(MinOf(CeilDiv(count, STEPS), MAX_LEAVES))),
        steps(static_cast<uint16_t>(count / MaxOf<uint32_t>(leaves, 1))) {}

  static constexpr uint32_t STEPS = 16;
  static constexpr uint32_t MAX_LEAVES = 64;

  uint16_t leaves;
  uint16_t steps;
};

/// An output's elements are one *line*, or several with padding between them if it has several reduced axes.
template <class Data>
__aicore__ inline uint16_t LinesOf(const Tile<Data>& tile) {
  return static_cast<uint16_t>(CeilDiv(tile.Valid(R_AXES), tile.RowPitch()));
}

template <auto ROWS, auto COLUMNS, class Data, class... Arguments>
__aicore__ inline void MapTile(const Tile<Data>& tile, Arguments... arguments) {
  if (tile.IsTailR()) {
    asc_vf_call<ROWS>(arguments..., static_cast<uint16_t>(tile.Outputs()), tile.Unit(R_AXES), tile.Valid(R_AXES));
  } else {
    asc_vf_call<COLUMNS>(arguments..., static_cast<uint16_t>(tile.Valid(R_AXES)), tile.Unit(A_AXES), tile.Outputs());
  }
}

template <auto ROWS, auto COLUMNS, class Data, class... Arguments>
__aicore__ inline void ReduceTile(const Tile<Data>& tile, Arguments... arguments) {
  if (tile.IsTailR()) {
    const Leaves line(tile.RowLength() / LANES);
    asc_vf_call<ROWS>(arguments..., static_cast<uint16_t>(tile.Outputs()), tile.Unit(R_AXES), tile.RowLength(),
                      line.leaves, line.steps, LinesOf(tile), tile.RowPitch());
  } else {
    const Leaves column(tile.Valid(R_AXES));
    asc_vf_call<COLUMNS>(arguments..., static_cast<uint16_t>(tile.Valid(R_AXES)), tile.Unit(A_AXES), tile.Outputs(),
                         column.leaves, column.steps);
  }
}

}  // namespace tilefold::kit
