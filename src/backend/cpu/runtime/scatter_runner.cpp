#include "backend/cpu/plan/costs.h"
#include "backend/cpu/runtime/runner.h"
#include "backend/cpu/runtime/schedule.h"
#include "runtime/allocator.h"
#include "runtime/thread_pool.h"

namespace tilefold::cpu {
namespace {

/// A single run interleaves this many of its parts, so that consecutive elements with one label do not wait for each
/// other.
constexpr int64_t kInterleavedParts = 4;
/// Down columns, the bytes that are prefetched ahead of a tile's rows.
constexpr int64_t kBytesAhead = 8192;
/// Two such tiles fit any core's own caches.
constexpr int64_t kMaxPrefetchedTileBytes = 128 << 10;
/// Compiled code cannot be interrupted, so a long part is scattered in pieces.
constexpr int64_t kMaxRowsPerCall = 1 << 16;

class ScatterRunner final : public Runner {
 public:
  ScatterRunner(const ScatterForm& form, const StageCode& code, const Problem& problem, const Tiling& tiling,
                const Surroundings& surroundings)
      : stage_(problem.stage),
        form_(form),
        groups_(stage_->as<ScatterStage>()->group_count),
        elements_(problem.layout.reduced_count),
        order_(problem.order_as<ScatterOrder>()),
        tiles_(output_tiles(problem.layout, tiling)),
        threads_(surroundings.threads),
        is_split_(tiling.key.is_group),
        group_(step_along(group_axis_of(*stage_))) {
    const Layout& layout = problem.layout;
    const Axis& lanes = layout.axes[tiling.data.a_split_axis];
    const Axis& run = layout.axes[order_.run_axis];
    code_ = functions_of<ScatterFunctions>(code);
    for (int64_t axis = 1; axis <= order_.run_axis; axis += 2)
      runs_.push_back({layout.axes[axis].extent, step_along(layout.axes[axis])});

    width_ = form.width;
    entry_bytes_ = total_bytes(stage_->state_dtypes()) * width_;
    table_bytes_ = ceil_align(checked_mul(groups_ + 1, strips_in(tiles_.factor) * entry_bytes_), 2 * kCacheLineBytes);
    if (form.loop.is<ScatterSingle>() && run.extent == elements_ && table_bytes_ <= kFirstCacheBytes)
      interleaved_parts_ = kInterleavedParts;
    steps_ = Steps{.outer = group_,
                   .inner = interleaved_parts_ > 1 ? step_along(run, order_.part_length) : step_along(lanes, width_),
                   .lane = step_along(lanes),
                   .run = step_along(run),
                   .near = tiling.data.a_split_axis > order_.run_axis ? ahead_in_columns(lanes, run) : Cursor()}
                 .packed(std::ssize(stage_->operands));
  }

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* /*scratch*/) const override {
    const Storing storing = storing_for(mode, Storing::Once);
    if (is_split_) return run_split(origin, storing);

    return run_batches(tiles_.chunk_count, threads_, [&](auto batch) {
      uint64_t failed = 0;
      const auto memory = lend_scratch(bytes_of_tables());
      for (const int64_t index : batch) {
        failed |= run_tile(tile_at(origin, index, memory.get()), storing);
      }
      return failed;
    });
  }

  int64_t scratch_bytes() const override { return 0; }

  bool record(const Cursor& origin, RunMode mode, Tape& tape) const override {
    if (threads_ > 1 || is_split_ || groups_ == 0) return false;
    tape.parts.push_back({stage_.get(), form_, std::bit_cast<FunctionAddresses>(*code_)});
    std::byte* const tables = tape.add_memory(bytes_of_tables());
    for (int64_t index = 0; index < tiles_.chunk_count; ++index)
      run_tile(tile_at(origin, index, tables, &tape), storing_for(mode, Storing::Once));
    return true;
  }

 private:
  struct Tile {
    Cursor start;
    int64_t columns;
    std::byte* tables;
    Tape* tape;
  };

  /// Of a tile that is not split.
  int64_t bytes_of_tables() const { return checked_mul(std::min(order_.parts, 1 + interleaved_parts_), table_bytes_); }

  /// A tile of few rows is over before prefetching down them could pay, so it prefetches the columns after its own.
  Cursor ahead_in_columns(const Axis& columns, const Axis& run) const {
    const int64_t row_bytes = tiles_.factor * lane_bytes(*stage_);
    if (tiles_.factor < columns.extent && row_bytes * order_.part_length <= kMaxPrefetchedTileBytes)
      return step_along(columns, tiles_.factor + width_);
    return step_along(run, ceil_align(ceil_div(kBytesAhead, row_bytes), kPieceSteps));
  }

  int64_t strips_in(int64_t columns) const { return ceil_div(columns, width_); }

  Tile tile_at(Cursor origin, int64_t index, void* tables, Tape* tape = nullptr) const {
    const int64_t columns = tiles_.seek(index, origin).count;
    return {origin, columns, static_cast<std::byte*>(tables), tape};
  }

  TableCall call_on(const Tile& tile, int64_t table) const {
    const int64_t strips = strips_in(tile.columns);
    return {.strips = strips,
            .columns = tile.columns,
            .groups = groups_,
            .group_pitch = strips * entry_bytes_,
            .strip_pitch = entry_bytes_,
            .table = tile.tables + table * table_bytes_};
  }

  uint64_t run_tile(const Tile& tile, Storing storing) const {
    int64_t largest = -1;
    for (int64_t part = 0; part < order_.parts; part += interleaved_parts_) {
      const int64_t table = std::min<int64_t>(part, 1);
      largest = std::max(largest, fill(tile, part, table));
      merge(tile, table + std::min(interleaved_parts_, order_.parts - part), 0, groups_);
    }
    stage_->as<ScatterStage>()->check_label(largest);
    return finish(tile, 0, groups_, storing);
  }

  /// All the parts' tables are filled, and then merged and finished a range of groups at a time.
  uint64_t run_split(const Cursor& origin, Storing storing) const {
    const int64_t tile_bytes = checked_mul(order_.parts, table_bytes_);
    const std::shared_ptr<void> workspace = allocate(checked_mul(tiles_.chunk_count, tile_bytes));
    const auto tile = [&](int64_t index) {
      return tile_at(origin, index, static_cast<std::byte*>(workspace.get()) + index * tile_bytes);
    };
    const int64_t fills = ceil_div(order_.parts, interleaved_parts_);
    WorkVector<int64_t> largest(tiles_.chunk_count * fills);
    const uint64_t flags = run_tasks(std::ssize(largest), threads_, [&](int64_t task) {
      const int64_t part = task % fills * interleaved_parts_;
      largest[task] = fill(tile(task / fills), part, part);
      return uint64_t{0};
    });
    stage_->as<ScatterStage>()->check_label(std::ranges::max(largest));

    const int64_t ranges = std::clamp<int64_t>(tile_bytes / (8 * kFirstCacheBytes), 1, kMaxTasksPerCore * threads_);
    return flags | run_tasks(tiles_.chunk_count * ranges, ranges > 1 ? threads_ : 1, [&](int64_t task) {
             const int64_t first = groups_ * (task % ranges) / ranges;
             const int64_t end = groups_ * (task % ranges + 1) / ranges;
             merge(tile(task / ranges), order_.parts, first, end);
             return finish(tile(task / ranges), first, end, storing);
           });
  }

  /// Fills a table each for this part and those that are interleaved with it. Gives the largest label.
  int64_t fill(const Tile& tile, int64_t part, int64_t table) const {
    const int64_t count = std::min(interleaved_parts_, order_.parts - part);
    for (int64_t i = 0; i < count; ++i)
      call_or_record(tile.tape, code_->clear_table, call_on(tile, table + i).table,
                     (groups_ + 1) * strips_in(tile.columns));
    const int64_t first = part * order_.part_length;
    const int64_t shortest = std::min(order_.part_length, elements_ - first - (count - 1) * order_.part_length);
    TableCall call = call_on(tile, table);
    if (count == 1) return scatter(tile, first, first + shortest, call);
    call.strips = count;
    call.strip_pitch = table_bytes_;
    const int64_t largest = scatter(tile, first, first + shortest, call);
    --call.strips;
    return std::max(largest, scatter(tile, first + shortest, first + order_.part_length, call));
  }

  int64_t scatter(const Tile& tile, int64_t first, int64_t end, TableCall call) const {
    int64_t largest = -1;
    for (; first < end; first += call.length) {
      Cursor cursor = tile.start;
      for (int64_t loop = std::ssize(runs_), rest = first; loop-- > 0; rest /= runs_[loop].count)
        cursor.advance(runs_[loop].step, rest % runs_[loop].count);
      call.length = std::min({end - first, runs_.back().count - first % runs_.back().count, kMaxRowsPerCall});
      poll_caller();
      largest = std::max(largest, call_or_record(tile.tape, code_->scatter, cursor, steps_, call));
      if (tile.tape != nullptr) tile.tape->parts.back().calls.back().limit = groups_;
    }
    return largest;
  }

  /// Merges the groups in [first, end) of this many tables into the first table.
  void merge(const Tile& tile, int64_t tables, int64_t first, int64_t end) const {
    const TableCall call = call_on(tile, 0);
    std::byte* const into = call.table + first * call.group_pitch;
    for (int64_t table = 1; table < tables; ++table)
      call_or_record(tile.tape, code_->merge_tables, into, into + table * table_bytes_, (end - first) * call.strips);
  }

  uint64_t finish(Tile tile, int64_t first, int64_t end, Storing storing) const {
    TableCall call = call_on(tile, 0);
    call.groups = end - first;
    call.storing = storing;
    call.table += first * call.group_pitch;
    tile.start.advance(group_, first);
    return call_or_record(tile.tape, code_->finish_table, tile.start, steps_, call);
  }

  std::shared_ptr<const Stage> stage_;
  ScatterForm form_;
  int64_t groups_;
  int64_t elements_;
  ScatterOrder order_;
  std::shared_ptr<const ScatterFunctions> code_;
  ChunkedLoops tiles_;
  int64_t threads_;
  bool is_split_;
  Cursor group_;
  std::vector<Loop> runs_;  ///< The R axes.
  std::vector<int64_t> steps_;
  int64_t width_ = 1;
  int64_t entry_bytes_ = 0;  ///< Of one group in one strip.
  int64_t table_bytes_ = 0;
  int64_t interleaved_parts_ = 1;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const ScatterForm& form, const StageCode& code, const Problem& problem,
                                    const Tiling& tiling, const Surroundings& surroundings) {
  return std::make_unique<ScatterRunner>(form, code, problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
