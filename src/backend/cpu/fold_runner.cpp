#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>

#include "backend/cpu/code_cache.h"
#include "backend/cpu/runner.h"
#include "backend/cpu/schedule.h"
#include "kernel/rescue.h"
#include "runtime/allocator.h"
#include "runtime/float_mode.h"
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

/// A problem's code and loops. It runs all the tiles, or chosen ones.
class Folder {
 public:
  Folder(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : form_(choose_form(problem, tiling, host_target())),
        code_(code_for(*problem.stage, form_)),
        schedule_(problem, tiling, form_, host_target(), surroundings),
        threads_(surroundings.threads),
        is_group_(tiling.key.is_group) {}

  /// Calls `report(tile, failed checks, whether its arithmetic left the range)` for each tile with a failed check.
  template <class Report>
  void run(const Cursor& origin, RunMode mode, std::byte* scratch, std::span<const int64_t> chosen,
           const Report& report) const {
    const int64_t tiles = chosen.empty() ? schedule_.tile_count() : std::ssize(chosen);
    const auto tile_at = [&](int64_t i) { return chosen.empty() ? i : chosen[i]; };
    if (!is_group_) {
      return parallel_for(tiles, threads_, [&](int64_t i) {
        const TileRun run = tile_run(origin, tile_at(i));
        const States states = task_states(scratch);
        run.fold_all(states);
        if (const uint64_t checks = run.finish(states, mode)) report(tile_at(i), checks, take_range_flags());
      });
    }

    // Whichever task is the last of a tile's merges the partial states. Their places are fixed, so it does not matter.
    const int64_t groups = schedule_.groups.chunk_count;
    const int64_t tile_bytes = schedule_.group_capacity * schedule_.state_bytes;
    const std::shared_ptr<void> workspace = allocate(tiles * tile_bytes);
    std::vector<Tally> tallies(tiles);
    parallel_for(tiles * groups, threads_, [&](int64_t task) {
      const int64_t i = task / groups;
      const TileRun run = tile_run(origin, tile_at(i));
      const States partials{static_cast<std::byte*>(workspace.get()) + i * tile_bytes, schedule_.group_capacity};
      run.fold_group(task_states(scratch), task % groups, partials);
      if (take_range_flags()) tallies[i].has_left_range = true;
      if (++tallies[i].groups_done < groups) return;
      run.merge_levels(partials, 0, schedule_.group_merges);
      if (const uint64_t checks = run.finish(partials, mode))
        report(tile_at(i), checks, take_range_flags() || tallies[i].has_left_range);
    });
  }

  int64_t scratch_bytes() const { return schedule_.task_capacity * schedule_.state_bytes; }

 private:
  struct Tally {
    std::atomic<int64_t> groups_done = 0;
    std::atomic<bool> has_left_range = false;
  };

  TileRun tile_run(const Cursor& origin, int64_t tile) const {
    // Earlier work on this thread must not be taken for the tile's.
    take_range_flags();
    return {schedule_, form_, code_->functions(), origin, tile};
  }

  States task_states(std::byte* scratch) const {
    return {scratch != nullptr ? scratch : thread_scratch(scratch_bytes()), schedule_.task_capacity};
  }

  Form form_;
  std::shared_ptr<const Code> code_;
  Schedule schedule_;
  int64_t threads_;
  bool is_group_;
};

class FoldRunner final : public Runner {
 public:
  FoldRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : folder_(problem, tiling, surroundings) {}

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const override {
    std::atomic<uint64_t> failed = 0;
    folder_.run(origin, mode, scratch, {}, [&](int64_t, uint64_t checks, bool) { failed |= checks; });
    return failed;
  }

  int64_t scratch_bytes() const override { return folder_.scratch_bytes(); }

 private:
  Folder folder_;
};

/// Runs a tile again if it has a doubtful statistic, and the processor's flags say that this is not merely the work of
/// a NaN or of zeros.
class RescuingRunner final : public Runner {
 public:
  RescuingRunner(Problem problem, const Problem& doubting, const Tiling& tiling, const Surroundings& surroundings)
      : problem_(std::move(problem)),
        tiling_(tiling),
        surroundings_(surroundings),
        folder_(doubting, tiling, surroundings),
        doubt_(uint64_t{1} << problem_.stage->outputs.checks.size()) {}
  ~RescuingRunner() override { delete rescue_.load(); }

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const override {
    std::atomic<uint64_t> failed = 0;
    std::mutex mutex;
    std::vector<int64_t> again;
    folder_.run(origin, mode, scratch, {}, [&](int64_t tile, uint64_t checks, bool has_left_range) {
      if ((checks & doubt_) != 0 && has_left_range) {
        const std::scoped_lock guard(mutex);
        again.push_back(tile);
      } else if (checks != doubt_) {
        failed |= checks & ~doubt_;
      }
    });
    if (again.empty()) return failed;
    const std::shared_ptr<void> larger = scratch != nullptr ? allocate(rescue().scratch_bytes()) : nullptr;
    rescue().run(origin, mode, static_cast<std::byte*>(larger.get()), again,
                 [&](int64_t, uint64_t checks, bool) { failed |= checks; });
    return failed;
  }

  int64_t scratch_bytes() const override { return folder_.scratch_bytes(); }

 private:
  /// Compiled when first needed. A lock here might be left held by a fork.
  const Folder& rescue() const {
    if (const Folder* known = rescue_) return *known;
    auto made = std::make_unique<const Folder>(rescued(problem_), tiling_, surroundings_);
    const Folder* earlier = nullptr;
    return rescue_.compare_exchange_strong(earlier, made.get()) ? *made.release() : *earlier;
  }

  Problem problem_;
  Tiling tiling_;
  Surroundings surroundings_;
  Folder folder_;
  uint64_t doubt_;
  mutable std::atomic<const Folder*> rescue_ = nullptr;
};

}  // namespace

std::unique_ptr<Runner> fold_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings) {
  if (const std::optional<Problem> doubting = with_doubt_check(problem))
    return std::make_unique<RescuingRunner>(problem, *doubting, tiling, surroundings);
  return std::make_unique<FoldRunner>(problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
