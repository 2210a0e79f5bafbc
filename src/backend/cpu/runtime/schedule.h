#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/abi.h"
#include "backend/cpu/plan/form.h"
#include "backend/cpu/runtime/runner.h"
#include "backend/plan/tiling.h"

namespace tilefold::cpu {

Cursor step_along(const Axis& axis, int64_t elements = 1);

struct Loop {
  int64_t count = 1;
  Cursor step;
};

/// Loops, outermost first, of which the last is taken a chunk at a time.
struct ChunkedLoops {
  struct Chunk {
    int64_t first;  ///< Counted over all the loops.
    int64_t count;
  };

  ChunkedLoops() = default;
  ChunkedLoops(std::vector<Loop> all, int64_t chunk_length);

  /// Moves the cursor to the start of a chunk.
  Chunk seek(int64_t chunk, Cursor& cursor) const;

  std::vector<Loop> loops;
  int64_t factor = 1;
  int64_t chunks_per_row = 1;
  int64_t chunk_count = 1;
};

/// Over the A axes, down to the one that the tiling cuts. Each chunk is a tile.
ChunkedLoops output_tiles(const Layout& layout, const Tiling& tiling);

/// One call to `merge`, on a tree whose items have all been computed.
struct MergeLevel {
  int64_t count = 1;
  int64_t pitch = 0;  ///< In entries.
};

/// A fold's tiling, worked out into loops over cursors.
///
/// A *block* holds a state for every lane of every output of a tile. `leaves` fills a block for each of the tile's
/// leaves. They are arranged with the innermost R axis slowest, so that each axis takes a single call to `merge`.
struct Schedule {
  Schedule(const Problem& problem, const Tiling& tiling, const FoldForm& form, const Surroundings& surroundings);

  int64_t tile_count() const { return tiles.chunk_count * panels; }

  int64_t run_length = 0;
  int64_t row_entries = 0;  ///< The states in one row of a tile, if a vector spans several columns.
  ChunkedLoops tiles;
  int64_t slots_per_step = 1;  ///< A tile's outputs in one step along the A axis that is cut.
  /// If tiles cut the columns too, each chunk of `tiles` is this many tiles, with `row_entries` columns or fewer.
  int64_t panels = 1;
  Loop columns;

  /// The R axes down to the one that is cut, in items of their trees.
  std::vector<Loop> tree;
  int64_t tile_items = 1;  ///< The maximum number of items of that last axis in one tile.

  /// The loops within a tile, in the order of memory. The last two run in compiled code.
  std::vector<Loop> nest;
  int64_t a_cut_loop = -1;  ///< The loops of `nest` that are shorter in a partial tile, or -1.
  int64_t r_cut_loop = -1;
  int64_t panel_loop = -1;
  bool cuts_columns = false;             ///< The cut A axis is the one that vectors lie across.
  std::vector<int64_t> leaf_steps;       ///< Steps, packed.
  std::vector<MergeLevel> inner_merges;  ///< For the R axes that lie whole in a tile, innermost first.

  /// If the fold is split: the subtrees that tasks take, along the first loops of `tree`.
  ChunkedLoops subtrees;
  std::vector<MergeLevel> subtree_merges;

  std::vector<Loop> output_loops;
  Loop output_rows;  ///< Over the rows of columns that are equally spaced in the outputs.

  std::vector<int64_t> scalar_bytes;  ///< Of each scalar of the state.
  int64_t state_bytes = 0;
  int64_t block_entries = 0;
  int64_t task_capacity = 0;      ///< The entries that one task needs.
  int64_t panel_bytes = 0;        ///< For BlockCall::panel, which follows a task's states.
  int64_t partials_capacity = 0;  ///< The entries that hold the states of all the subtrees of one tile.

 private:
  void add_subtrees(ChunkedLoops loops);
};

}  // namespace tilefold::cpu
