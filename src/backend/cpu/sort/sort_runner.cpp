#include "backend/cpu/sort/sort_runner.h"

#include <algorithm>

#include "backend/cpu/plan/sort_tiling.h"
#include "backend/cpu/target.h"

namespace tilefold::cpu {
namespace {

/// Each task allocates its scratch, so there are fewer than in other stages.
constexpr int64_t kSortTasksPerThread = 4;

ChunkedLoops pieces_of(const Layout& layout, const TilingData& data) {
  std::vector<Loop> loops;
  for (int64_t axis = 1; axis <= data.r_split_axis; axis += 2)
    loops.push_back({layout.axes[axis].extent, step_along(layout.axes[axis])});
  return {std::move(loops), data.r_chunk_length};
}

/// Moves the cursor to a chunk, and further back if that is short. Gives the chunk's own part.
ChunkedLoops::Chunk seek_whole(const ChunkedLoops& loops, int64_t index, Cursor& cursor) {
  const ChunkedLoops::Chunk chunk = loops.seek(index, cursor);
  if (chunk.count < loops.factor) cursor.advance(loops.loops.back().step, chunk.count - loops.factor);
  return chunk;
}

}  // namespace

SortRunner::SortRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
    : code_(*surroundings.code),
      problem_(problem),
      data_(tiling.data),
      levels_(problem),
      tiles_(output_tiles(problem.layout, tiling)),
      pieces_(pieces_of(problem.layout, tiling.data)),
      threads_(surroundings.threads),
      shares_rows_(tiling.key.is_group),
      streams_stores_(surroundings.streams_stores) {
  // The first call of each takes a lock, which a prepared call may not.
  key_loops<int32_t>();
  key_loops<int64_t>();
}

uint64_t SortRunner::run(const Cursor& origin, RunMode mode, std::byte* /*scratch*/) const {
  const LevelValues levels = levels_.at(origin);
  const int64_t tiles = tiles_.chunk_count;
  const int64_t tasks = shares_rows_ || threads_ == 1 ? 1 : std::min(tiles, threads_ * kSortTasksPerThread);
  return run_tasks(tasks, threads_, [&](int64_t index) {
    const uint64_t failed = run_task({origin, mode, levels, Share::of(tiles, tasks, index), tasks == 1 ? threads_ : 1});
    complete_streamed_stores();
    return failed;
  });
}

Cursor SortRunner::corner_of(const Task& task, int64_t tile) const {
  poll_caller();
  Cursor corner = task.origin;
  seek_whole(tiles_, tile, corner);
  return corner;
}

SortRunner::Piece SortRunner::piece_of(Cursor corner, int64_t piece) const {
  poll_caller();
  const auto [first, count] = seek_whole(pieces_, piece, corner);
  const int64_t repeated = (pieces_.factor - count) * data_.r_inner_size;
  return {std::move(corner), first * data_.r_inner_size - repeated, repeated};
}

int64_t SortRunner::share_count(const Task& task) const {
  return task.threads == 1 ? 1 : std::clamp<int64_t>(piece_count(), 1, task.threads * kSortTasksPerThread);
}

void SortRunner::run_shares(const Task& task, const std::function<void(Share, int64_t)>& work) const {
  const int64_t shares = share_count(task);
  if (shares == 1) return work({0, piece_count()}, 0);
  parallel_for(shares, task.threads, [&](int64_t index) {
    work(Share::of(piece_count(), shares, index), index);
    complete_streamed_stores();
  });
}

/// With the A axes of a tile, and the R axes from the cut on. With a pitch of 0, it has only one row.
BoxMap::Sides SortRunner::box_with(Cut keys, int64_t row_pitch) const {
  const std::array<Cut, 2> cuts = {Cut{data_.a_split_axis, data_.a_chunk_length}, keys};
  std::array<int64_t, 2> pitches = {row_pitch, 1};
  BoxMap::Sides box;
  for (int64_t axis = layout().rank(); axis-- > 0;) {
    const Cut& cut = cuts[axis % 2];
    if (axis < cut.axis || pitches[axis % 2] == 0) continue;
    BoxMap::Side side{layout().axes[axis], pitches[axis % 2]};
    if (axis == cut.axis) side.axis.extent = cut.factor;
    pitches[axis % 2] *= side.axis.extent;
    if (side.axis.extent > 1) box.insert(box.begin(), std::move(side));
  }
  return box;
}

BoxMap SortRunner::reader_of_pieces(int64_t pitch) const {
  return BoxMap::of_elements(code_, *problem_.stage, keys_and_labels(), box_of_pieces(pitch));
}

BoxMap::Sides SortRunner::box_of_pieces(int64_t pitch) const {
  return box_with({data_.r_split_axis, data_.r_chunk_length}, pitch);
}

std::vector<int64_t> SortRunner::keys_and_labels() const {
  const SortStage& own = sort();
  return own.label ? std::vector{own.key, *own.label} : std::vector{own.key};
}

BoxMap SortRunner::reader_of(int64_t keys, int64_t pitch) const {
  return BoxMap::of_elements(code_, *problem_.stage, keys_and_labels(),
                             box_with({keys == 1 ? layout().rank() : innermost_run_axis(layout()), keys}, pitch));
}

BoxMap SortRunner::writer_of(int64_t slots, int64_t pitch) const {
  const auto& order = problem_.order_as<SortOrder>();
  BoxMap::Sides box = box_with({layout().rank(), 1}, pitch);
  if (level_count() > 1) box.insert(box.begin(), {order.levels, rows() * pitch});
  if (slots > 1) box.push_back({{slots, order.slots.stride_bytes}, 1});
  return BoxMap::of_outputs(code_, *problem_.stage, std::move(box), streams_stores_);
}

int64_t SortRunner::pitch_for(int64_t count) const {
  constexpr int64_t kLineKeys = kCacheLineBytes / sizeof(int32_t);
  if (layout().ends_reduced() || count < 4 * kLineKeys) return count;
  return (ceil_div(count, kLineKeys) | 1) * kLineKeys;
}

bool SortRunner::uses_state(int64_t state) const {
  return std::ranges::count(problem_.stage->outputs.sources, Source{Source::Kind::State, state}) > 0;
}

std::unique_ptr<Runner> sort_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings) {
  const SortQuery& query = problem.stage->as<SortStage>()->query;
  if (window_of(query)) return sliding_runner(problem, tiling, surroundings);
  if (sort_form_of(problem) == SortForm::Bracketed) return bracketing_runner(problem, tiling, surroundings);
  if (sort_form_of(problem) == SortForm::BestOfPieces) return best_of_pieces_runner(problem, tiling, surroundings);
  if (std::holds_alternative<GroupSelection>(query)) return group_selecting_runner(problem, tiling, surroundings);
  return (std::holds_alternative<Selection>(query) ? selecting_runner : sorting_runner)(problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
