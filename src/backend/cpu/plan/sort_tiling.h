// How a CPU runs a sort stage. Compiled code writes the keys of a tile's rows into scratch, the loops of
// keys/key_loops.h work there, and compiled code turns the states that they leave into results. A row that is too long
// for the cache comes in *pieces*, which are the tiling's R chunks.

#pragma once

#include <string_view>

#include "backend/plan/tiling.h"

namespace tilefold {

enum class SortForm : uint8_t {
  WholeRows,       ///< All the keys of a row are in scratch at once.
  Bracketed,       ///< A sample brackets each rank, and one pass collects the few keys inside the brackets.
  BestOfPieces,    ///< Each piece keeps its lowest keys, and these are sorted.
  SortedWindows,   ///< Each lane of a vector keeps a short window sorted.
  RankedWindows,   ///< A piece is sorted once, and a window is a set of its ranks.
  CountedWindows,  ///< Each key is compared with all of its short window.
};

std::string_view name_of(SortForm form);
SortForm sort_form_of(const Problem& problem);

/// The tiles follow from the cache's size by rule, since the work for each key hardly depends on them.
Tiling tile_sort_for_cpu(const Problem& problem, const Platform& platform);

}  // namespace tilefold
