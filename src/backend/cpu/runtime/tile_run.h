#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/cpu/runtime/schedule.h"

namespace tilefold::cpu {

struct States {
  std::byte* data;
  int64_t capacity;
};

/// A fold's work on one chunk of the A axes. It keeps references to its arguments. Given a tape, it only writes its
/// calls there, which will do for `fold_all` and `finish` unless the form is FoldPacked.
class TileRun {
 public:
  TileRun(const Schedule& schedule, const FoldForm& form, const FoldFunctions& code, const Cursor& origin, int64_t tile,
          Tape* tape = nullptr);
  /// Leaves the state of the whole tree in the first block.
  void fold_all(States states) const { fold_items(states, 0, start_, schedule_.tree[0].count, 0); }
  /// Leaves the state of one subtree in its block of `partials`.
  void fold_subtree(States states, int64_t subtree, States partials) const;
  void merge_levels(States states, int64_t entry, const std::vector<MergeLevel>& levels) const;
  /// Turns the first block into outputs.
  uint64_t finish(States states, RunMode mode) const;

 private:
  int64_t slots() const { return chunk_.count * schedule_.slots_per_step; }
  Cursor output_at(int64_t slot) const;
  uint64_t finish_stretch(States states, int64_t entry, Cursor& first, int64_t count, RunMode mode) const;
  uint64_t finish_slots(States states, int64_t entry, int64_t first, int64_t count, RunMode mode) const;
  uint64_t finish_panel(States states, RunMode mode) const;
  /// Folds a subtree along one R axis into the block at `entry`, using the blocks after it as a stack. Its state is
  /// then merged into the `merges` blocks before that one, in turn.
  void fold_items(States states, int64_t level, const Cursor& first, int64_t items, int64_t entry,
                  int64_t merges = 0) const;
  void fold_tile(States states, Cursor cursor, int64_t items, int64_t entry, int64_t merges) const;
  void fold_leaves(States states, int64_t loop, const Cursor& first, int64_t items, const BlockCall& blocks) const;
  int64_t count_of(int64_t loop, int64_t items) const;
  /// Packed vectors leave the columns of one lane together, and `fold_lanes` wants the lanes of one column.
  void gather_lanes(States states) const;

  const Schedule& schedule_;
  const FoldForm& form_;
  int64_t lanes_;  ///< Of one output.
  const FoldFunctions& code_;
  const Cursor& origin_;
  Tape* tape_;
  Cursor start_;
  ChunkedLoops::Chunk chunk_;
  int64_t first_column_ = 0;
};

}  // namespace tilefold::cpu
