#include <algorithm>
#include <atomic>
#include <cstring>

#include "backend/cpu/code_cache.h"
#include "backend/cpu/runner.h"
#include "backend/cpu/schedule.h"
#include "runtime/allocator.h"
#include "runtime/thread_pool.h"

namespace tilefold::cpu {
namespace {

struct States {
  std::byte* data;
  int64_t capacity;
};

/// Transposes matrices that lie end to end, each in its place.
template <int64_t ItemBytes>
void transpose_each(std::byte* matrix, int64_t count, int64_t rows, int64_t columns) {
  std::array<std::byte, kCacheLineBytes * kSmallExtent * ItemBytes> before;  // NOLINT(*-member-init)
  for (; count > 0; --count) {
    std::memcpy(before.data(), matrix, rows * columns * ItemBytes);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row, matrix += ItemBytes) {
        std::memcpy(matrix, &before[(row * columns + column) * ItemBytes], ItemBytes);
      }
    }
  }
}

/// The work on one chunk of the A axes.
class TileRun {
 public:
  TileRun(const Schedule& schedule, const Form& form, const Functions& code, const Cursor& origin, int64_t tile)
      : schedule_(schedule),
        form_(form),
        code_(code),
        origin_(origin),
        start_(origin),
        chunk_(schedule.tiles.seek(schedule.panels > 1 ? tile / schedule.panels : tile, start_)) {
    start_[Cursor::RunLeft] = schedule.run_length;
    start_[Cursor::ColumnsLeft] = schedule.cuts_columns ? chunk_.count : schedule.row_entries;
    if (schedule.panels == 1) return;
    first_column_ = tile % schedule.panels * schedule.row_entries;
    start_.advance(schedule.columns.step, first_column_);
    start_[Cursor::ColumnsLeft] = std::min(schedule.row_entries, schedule.columns.count - first_column_);
  }

  /// Leaves the state of the whole tree in the first block.
  void fold_all(States states) const { fold_items(states, 0, start_, schedule_.tree[0].count, 0); }

  /// Leaves the state of one group in its block of `partials`.
  void fold_group(States states, int64_t group, States partials) const {
    Cursor cursor = start_;
    const int64_t items = schedule_.groups.seek(group, cursor).count;
    fold_items(states, std::ssize(schedule_.groups.loops) - 1, cursor, items, 0);

    int64_t entry = 0;
    for (const MergeLevel& level : schedule_.group_merges) {
      entry += group % level.count * level.pitch;
      group /= level.count;
    }
    for (const int64_t bytes : schedule_.scalar_bytes) {
      std::memcpy(partials.data + entry * bytes, states.data, schedule_.block_entries * bytes);
      partials.data += partials.capacity * bytes;
      states.data += states.capacity * bytes;
    }
  }

  void merge_levels(States states, int64_t entry, const std::vector<MergeLevel>& levels) const {
    for (const MergeLevel& level : levels)
      code_.merge(states.data, states.capacity, entry, level.pitch, level.count, level.pitch);
  }

  /// Turns the first block into outputs.
  uint64_t finish(States states, RunMode mode) const {
    if (form_.period > 1) gather_lanes(states);
    if (!form_.is_across()) code_.fold_lanes(states.data, states.capacity, slots());
    return schedule_.panels > 1 ? finish_panel(states, mode)
                                : finish_slots(states, 0, chunk_.first * schedule_.slots_per_step, slots(), mode);
  }

 private:
  int64_t slots() const { return chunk_.count * schedule_.slots_per_step; }

  Cursor output_at(int64_t slot) const {
    const std::vector<Loop>& loops = schedule_.output_loops;
    Cursor cursor = origin_;
    for (int64_t i = std::ssize(loops); slot > 0; slot /= loops[i].count) {
      --i;
      cursor.advance(loops[i].step, slot % loops[i].count);
    }
    return cursor;
  }

  uint64_t finish_stretch(States states, int64_t entry, Cursor& first, int64_t count, RunMode mode) const {
    first[Cursor::Entry] = entry;
    return code_.finish(states.data, states.capacity, first.data(), schedule_.output_loops.back().step.data(), count,
                        storing_for(mode, Storing::Once));
  }

  uint64_t finish_slots(States states, int64_t entry, int64_t first, int64_t count, RunMode mode) const {
    const int64_t row_length = schedule_.output_loops.back().count;
    uint64_t failed = 0;
    for (int64_t done = 0; done < count;) {
      Cursor cursor = output_at(first + done);
      const int64_t stretch = std::min(row_length - (first + done) % row_length, count - done);
      failed |= finish_stretch(states, entry + done, cursor, stretch, mode);
      done += stretch;
    }
    return failed;
  }

  uint64_t finish_panel(States states, RunMode mode) const {
    const int64_t pitch = schedule_.row_entries;
    const int64_t columns = start_[Cursor::ColumnsLeft];
    const int64_t first_row = chunk_.first * schedule_.slots_per_step / pitch;
    const Loop& even = schedule_.output_rows;
    uint64_t failed = 0;
    for (int64_t row = 0, rows = slots() / pitch; row < rows;) {
      const int64_t slot = (first_row + row) * schedule_.columns.count + first_column_;
      if (even.count == 1) {
        failed |= finish_slots(states, pitch * row++, slot, columns, mode);
        continue;
      }
      // Finding each row anew would take divisions, which cost as much as a short one's arithmetic.
      Cursor cursor = output_at(slot);
      for (const int64_t end = std::min(rows, row + even.count - (first_row + row) % even.count); row < end; ++row) {
        failed |= finish_stretch(states, pitch * row, cursor, columns, mode);
        cursor.advance(even.step, 1);
      }
    }
    return failed;
  }

  /// Folds a subtree along one R axis into the block at `entry`, using the blocks after it as a stack.
  void fold_items(States states, int64_t level, const Cursor& first, int64_t items, int64_t entry) const {
    const bool is_cut_axis = level + 1 == std::ssize(schedule_.tree);
    if (is_cut_axis && items <= schedule_.tile_items) return fold_tile(states, first, items, entry);
    if (items == 1) return fold_items(states, level + 1, first, schedule_.tree[level + 1].count, entry);

    const int64_t split = tree_split(items);
    const int64_t block = schedule_.block_entries;
    Cursor later = first;
    later.advance(schedule_.tree[level].step, split);
    fold_items(states, level, first, split, entry);
    fold_items(states, level, later, items - split, entry + block);
    code_.merge(states.data, states.capacity, entry, slots() * form_.lanes, 2, block);
  }

  void fold_tile(States states, Cursor cursor, int64_t items, int64_t entry) const {
    cursor[Cursor::Entry] = entry;
    fold_leaves(states, 0, cursor, items);
    merge_levels(states, entry, schedule_.inner_merges);
    if (items > 1)
      code_.merge(states.data, states.capacity, entry, slots() * form_.lanes, items, schedule_.block_entries);
  }

  void fold_leaves(States states, int64_t loop, const Cursor& first, int64_t items) const {
    if (loop + 2 == std::ssize(schedule_.nest)) {
      return code_.leaves(states.data, states.capacity, first.data(), schedule_.leaf_steps.data(),
                          count_of(loop, items), count_of(loop + 1, items));
    }
    Cursor cursor = first;
    for (int64_t left = count_of(loop, items); left > 0; --left) {
      fold_leaves(states, loop + 1, cursor, items);
      cursor.advance(schedule_.nest[loop].step, 1);
    }
  }

  int64_t count_of(int64_t loop, int64_t items) const {
    if (loop == schedule_.r_cut_loop) return items;
    if (loop == schedule_.panel_loop) return ceil_div(start_[Cursor::ColumnsLeft], form_.width);
    if (loop != schedule_.a_cut_loop) return schedule_.nest[loop].count;
    return schedule_.cuts_columns ? ceil_div(chunk_.count, form_.width) : chunk_.count;
  }

  /// Packed vectors leave the columns of one lane together, and `fold_lanes` wants the lanes of one column.
  void gather_lanes(States states) const {
    constexpr std::array kBySize = {transpose_each<1>, transpose_each<2>, transpose_each<4>, transpose_each<8>};
    for (const int64_t bytes : schedule_.scalar_bytes) {
      kBySize[ceil_log2(bytes)](states.data, slots() / form_.period, form_.lanes, form_.period);
      states.data += states.capacity * bytes;
    }
  }

  const Schedule& schedule_;
  const Form& form_;
  const Functions& code_;
  const Cursor& origin_;
  Cursor start_;
  ChunkedLoops::Chunk chunk_;
  int64_t first_column_ = 0;
};

class FoldRunner final : public Runner {
 public:
  FoldRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : form_(choose_form(problem, tiling, host_target())),
        code_(code_for(*problem.stage, form_)),
        schedule_(problem, tiling, form_, host_target(), surroundings),
        threads_(surroundings.threads),
        is_group_(tiling.key.is_group) {}

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const override {
    return is_group_ ? run_group(origin, mode, scratch) : run_base(origin, mode, scratch);
  }

  int64_t scratch_bytes() const override { return schedule_.task_capacity * schedule_.state_bytes; }

 private:
  TileRun tile_run(const Cursor& origin, int64_t tile) const {
    return {schedule_, form_, code_->functions(), origin, tile};
  }

  States task_states(std::byte* scratch) const {
    return {scratch != nullptr ? scratch : thread_scratch(scratch_bytes()), schedule_.task_capacity};
  }

  uint64_t run_base(const Cursor& origin, RunMode mode, std::byte* scratch) const {
    std::atomic<uint64_t> failed = 0;
    parallel_for(schedule_.tile_count(), threads_, [&](int64_t tile) {
      const TileRun run = tile_run(origin, tile);
      const States states = task_states(scratch);
      run.fold_all(states);
      if (const uint64_t checks = run.finish(states, mode)) failed |= checks;
    });
    return failed;
  }

  /// Whichever task is the last of a tile's merges the partial states. Their places are fixed, so it does not matter.
  uint64_t run_group(const Cursor& origin, RunMode mode, std::byte* scratch) const {
    const int64_t tiles = schedule_.tile_count();
    const int64_t groups = schedule_.groups.chunk_count;
    const int64_t tile_bytes = schedule_.group_capacity * schedule_.state_bytes;
    const std::shared_ptr<void> workspace = allocate(tiles * tile_bytes);
    std::vector<std::atomic<int64_t>> groups_done(tiles);
    std::atomic<uint64_t> failed = 0;
    parallel_for(tiles * groups, threads_, [&](int64_t task) {
      const int64_t tile = task / groups;
      const TileRun run = tile_run(origin, tile);
      const States partials{static_cast<std::byte*>(workspace.get()) + tile * tile_bytes, schedule_.group_capacity};
      run.fold_group(task_states(scratch), task % groups, partials);
      if (++groups_done[tile] < groups) return;
      run.merge_levels(partials, 0, schedule_.group_merges);
      if (const uint64_t checks = run.finish(partials, mode)) failed |= checks;
    });
    return failed;
  }

  Form form_;
  std::shared_ptr<const Code> code_;
  Schedule schedule_;
  int64_t threads_;
  bool is_group_;
};

}  // namespace

std::unique_ptr<Runner> fold_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings) {
  return std::make_unique<FoldRunner>(problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
