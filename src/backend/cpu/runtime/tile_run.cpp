#include "backend/cpu/runtime/tile_run.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backend/cpu/runtime/tape.h"
#include "runtime/caller.h"

namespace tilefold::cpu {
namespace {

/// Transposes matrices that lie end to end, each in its place.
template <int64_t ItemBytes>
void transpose_each(std::byte* matrix, int64_t count, int64_t rows, int64_t columns) {
  std::array<std::byte, kCacheLineBytes * kMaxPackedColumns * ItemBytes> before;  // NOLINT(*-member-init)
  for (; count > 0; --count) {
    std::memcpy(before.data(), matrix, rows * columns * ItemBytes);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row, matrix += ItemBytes) {
        std::memcpy(matrix, &before[(row * columns + column) * ItemBytes], ItemBytes);
      }
    }
  }
}

}  // namespace

TileRun::TileRun(const Schedule& schedule, const FoldForm& form, const FoldFunctions& code, const Cursor& origin,
                 int64_t tile, Tape* tape)
    : schedule_(schedule),
      form_(form),
      lanes_(form.lanes_per_output()),
      code_(code),
      origin_(origin),
      tape_(tape),
      start_(origin),
      chunk_(schedule.tiles.seek(schedule.panels > 1 ? tile / schedule.panels : tile, start_)) {
  start_[Cursor::RunLeft] = schedule.run_length;
  start_[Cursor::ColumnsLeft] = schedule.cuts_columns ? chunk_.count : schedule.row_entries;
  if (schedule.panels == 1) return;
  first_column_ = tile % schedule.panels * schedule.row_entries;
  start_.advance(schedule.columns.step, first_column_);
  start_[Cursor::ColumnsLeft] = std::min(schedule.row_entries, schedule.columns.count - first_column_);
}

void TileRun::fold_subtree(States states, int64_t subtree, States partials) const {
  Cursor cursor = start_;
  const int64_t items = schedule_.subtrees.seek(subtree, cursor).count;
  fold_items(states, std::ssize(schedule_.subtrees.loops) - 1, cursor, items, 0);

  int64_t entry = 0;
  for (const MergeLevel& level : schedule_.subtree_merges) {
    entry += subtree % level.count * level.pitch;
    subtree /= level.count;
  }
  for (const int64_t bytes : schedule_.scalar_bytes) {
    std::memcpy(partials.data + entry * bytes, states.data, schedule_.block_entries * bytes);
    partials.data += partials.capacity * bytes;
    states.data += states.capacity * bytes;
  }
}

void TileRun::merge_levels(States states, int64_t entry, const std::vector<MergeLevel>& levels) const {
  for (const MergeLevel& level : levels)
    call_or_record(tape_, code_.merge, states.data, states.capacity, entry, level.pitch, level.count, level.pitch);
}

uint64_t TileRun::finish(States states, RunMode mode) const {
  if (form_.loop.is<FoldPacked>()) gather_lanes(states);
  if (!form_.has_output_per_lane()) call_or_record(tape_, code_.fold_lanes, states.data, states.capacity, slots());
  return schedule_.panels > 1 ? finish_panel(states, mode)
                              : finish_slots(states, 0, chunk_.first * schedule_.slots_per_step, slots(), mode);
}

Cursor TileRun::output_at(int64_t slot) const {
  const std::vector<Loop>& loops = schedule_.output_loops;
  Cursor cursor = origin_;
  for (int64_t i = std::ssize(loops); slot > 0; slot /= loops[i].count) {
    --i;
    cursor.advance(loops[i].step, slot % loops[i].count);
  }
  return cursor;
}

uint64_t TileRun::finish_stretch(States states, int64_t entry, Cursor& first, int64_t count, RunMode mode) const {
  first[Cursor::Entry] = entry;
  return call_or_record(tape_, code_.finish, states.data, states.capacity, first, schedule_.output_loops.back().step,
                        count, storing_for(mode, Storing::Once));
}

uint64_t TileRun::finish_slots(States states, int64_t entry, int64_t first, int64_t count, RunMode mode) const {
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

uint64_t TileRun::finish_panel(States states, RunMode mode) const {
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
    // Calling `output_at` for each row would take divisions, which cost as much as finishing a short row.
    Cursor cursor = output_at(slot);
    for (const int64_t end = std::min(rows, row + even.count - (first_row + row) % even.count); row < end; ++row) {
      failed |= finish_stretch(states, pitch * row, cursor, columns, mode);
      cursor.advance(even.step, 1);
    }
  }
  return failed;
}

void TileRun::fold_items(States states, int64_t level, const Cursor& first, int64_t items, int64_t entry,
                         int64_t merges) const {
  const bool is_cut_axis = level + 1 == std::ssize(schedule_.tree);
  if (is_cut_axis && items <= schedule_.tile_items) return fold_tile(states, first, items, entry, merges);
  if (items == 1) return fold_items(states, level + 1, first, schedule_.tree[level + 1].count, entry, merges);

  poll_caller();
  const int64_t split = tree_split(items);
  Cursor later = first;
  later.advance(schedule_.tree[level].step, split);
  fold_items(states, level, first, split, entry);
  fold_items(states, level, later, items - split, entry + schedule_.block_entries, merges + 1);
}

void TileRun::fold_tile(States states, Cursor cursor, int64_t items, int64_t entry, int64_t merges) const {
  const int64_t block = schedule_.block_entries;
  cursor[Cursor::Entry] = entry;
  fold_leaves(states, 0, cursor, items, {merges, block, states.data + states.capacity * schedule_.state_bytes});
  // Its tiles are one leaf deep, and it has done the merges.
  if (form_.loop.is<FoldBlocked>()) return;
  merge_levels(states, entry, schedule_.inner_merges);
  if (items > 1)
    call_or_record(tape_, code_.merge, states.data, states.capacity, entry, slots() * lanes_, items, block);
  for (int64_t i = 1; i <= merges; ++i)
    call_or_record(tape_, code_.merge, states.data, states.capacity, entry - i * block, slots() * lanes_, 2, block);
}

void TileRun::fold_leaves(States states, int64_t loop, const Cursor& first, int64_t items,
                          const BlockCall& blocks) const {
  if (loop + 2 == std::ssize(schedule_.nest)) {
    return call_or_record(tape_, code_.leaves, states.data, states.capacity, first, schedule_.leaf_steps,
                          count_of(loop, items), count_of(loop + 1, items), blocks);
  }
  Cursor cursor = first;
  for (int64_t left = count_of(loop, items); left > 0; --left) {
    fold_leaves(states, loop + 1, cursor, items, blocks);
    cursor.advance(schedule_.nest[loop].step, 1);
  }
}

int64_t TileRun::count_of(int64_t loop, int64_t items) const {
  if (loop == schedule_.r_cut_loop) return items;
  if (loop == schedule_.panel_loop) return ceil_div(start_[Cursor::ColumnsLeft], form_.width);
  if (loop != schedule_.a_cut_loop) return schedule_.nest[loop].count;
  return schedule_.cuts_columns ? ceil_div(chunk_.count, form_.width) : chunk_.count;
}

void TileRun::gather_lanes(States states) const {
  const int64_t columns = schedule_.columns.count;
  constexpr std::array kBySize = {transpose_each<1>, transpose_each<2>, transpose_each<4>, transpose_each<8>};
  for (const int64_t bytes : schedule_.scalar_bytes) {
    kBySize[ceil_log2(bytes)](states.data, slots() / columns, lanes_, columns);
    states.data += states.capacity * bytes;
  }
}

}  // namespace tilefold::cpu
