#include <algorithm>
#include <limits>

#include "backend/cpu/runtime/prefetch.h"
#include "backend/cpu/runtime/runner.h"
#include "backend/cpu/runtime/schedule.h"
#include "backend/cpu/runtime/tape.h"
#include "runtime/thread_pool.h"

namespace tilefold::cpu {
namespace {

/// If an operand is transposed, rows are taken in blocks of this many columns, so that its cache lines serve the next
/// rows too.
constexpr int64_t kTransposedColumns = 256;

bool has_transposed_operand(const Loop& rows, const Loop& columns, int64_t operands) {
  for (int64_t field = Cursor::Addresses; field < Cursor::Addresses + operands; ++field) {
    if (std::abs(columns.step[field]) >= kCacheLineBytes && rows.step[field] != 0 &&
        std::abs(rows.step[field]) < kCacheLineBytes)
      return true;
  }
  return false;
}

bool suits_streaming(const Stage& stage, const MapForm& form, const Loop& rows, const Loop& columns) {
  const bool is_packed = form.loop.is<MapPacked>();
  return std::ranges::all_of(stage.outputs.stores, [&](const Store& store) {
    const int64_t field = Cursor::Addresses + store.operand;
    const int64_t bytes = columns.step[field] * columns.count * (is_packed ? form.width : 1);
    const bool is_even = is_packed || (rows.step[field] % kCacheLineBytes == 0 && columns.count % form.width == 0);
    return bytes >= kMinRaggedRowBytes || (is_even && bytes % kCacheLineBytes == 0);
  });
}

class MapRunner final : public Runner {
 public:
  MapRunner(const MapForm& form, const StageCode& code, const Problem& problem, const Tiling& tiling,
            const Surroundings& surroundings)
      : stage_(problem.stage),
        form_(form),
        tiles_(output_tiles(problem.layout, tiling)),
        threads_(surroundings.threads) {
    code_ = functions_of<MapFunctions>(code);
    for (int64_t axis = tiling.data.a_split_axis; axis < problem.layout.rank(); axis += 2) {
      nest_.push_back({problem.layout.axes[axis].extent, step_along(problem.layout.axes[axis])});
    }
    if (nest_.size() == 1) {
      nest_.insert(nest_.begin(), Loop());
      cut_loop_ = 1;
    }
    const int64_t operands = std::ssize(problem.stage->operands);
    if (has_transposed_operand(nest_[nest_.size() - 2], nest_.back(), operands)) max_columns_ = kTransposedColumns;
    const Loop row{std::min(cut_loop_ + 1 == nest_.size() ? tiles_.factor : nest_.back().count, max_columns_),
                   nest_.back().step};
    if (!form.overwritten.empty()) storing_ = Storing::Once;
    if (surroundings.streams_stores && suits_streaming(*problem.stage, form, nest_[nest_.size() - 2], row))
      storing_ = Storing::Streamed;
    Steps steps{.outer = nest_[nest_.size() - 2].step, .lane = nest_.back().step};
    aim_map_prefetches(*problem.stage, surroundings, row.count, storing_ == Storing::Streamed, steps);
    steps_ = steps.packed(operands);
  }

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const override {
    const Storing storing = storing_for(mode, storing_);
    return run_tasks(tiles_.chunk_count, threads_, [&](int64_t tile) {
      Cursor start = origin;
      const int64_t count = tiles_.seek(tile, start).count;
      const uint64_t failed = run_loop(0, start, count, storing);
      // A caller that lends scratch does this itself, once for many runs.
      if (scratch == nullptr && storing == Storing::Streamed) complete_streamed_stores();
      return failed;
    });
  }

  int64_t scratch_bytes() const override { return 0; }

  bool record(const Cursor& origin, RunMode mode, Tape& tape) const override {
    if (threads_ > 1 || storing_ == Storing::Streamed) return false;
    tape.parts.push_back({stage_.get(), form_, {reinterpret_cast<void*>(code_->map)}});
    for (int64_t tile = 0; tile < tiles_.chunk_count; ++tile) {
      Cursor start = origin;
      const int64_t count = tiles_.seek(tile, start).count;
      run_loop(0, start, count, storing_for(mode, storing_), &tape);
    }
    return true;
  }

 private:
  uint64_t run_loop(size_t loop, Cursor cursor, int64_t cut_count, Storing storing, Tape* tape = nullptr) const {
    const auto count_of = [&](size_t index) { return index == cut_loop_ ? cut_count : nest_[index].count; };
    uint64_t failed = 0;
    if (loop + 2 < nest_.size()) {
      for (int64_t left = count_of(loop); left > 0; --left, cursor.advance(nest_[loop].step, 1))
        failed |= run_loop(loop + 1, cursor, cut_count, storing, tape);
      return failed;
    }
    for (int64_t left = count_of(loop + 1);; cursor.advance(nest_.back().step, max_columns_)) {
      failed |= call_or_record(tape, code_->map, cursor, steps_, count_of(loop), std::min(left, max_columns_), storing);
      left -= max_columns_;
      if (left <= 0) return failed;
    }
  }

  std::shared_ptr<const Stage> stage_;
  MapForm form_;
  std::shared_ptr<const MapFunctions> code_;
  ChunkedLoops tiles_;
  std::vector<Loop> nest_;  ///< The loops within a tile. The last two run in compiled code.
  size_t cut_loop_ = 0;
  std::vector<int64_t> steps_;
  int64_t max_columns_ = std::numeric_limits<int64_t>::max();
  int64_t threads_;
  Storing storing_ = Storing::Cached;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const MapForm& form, const StageCode& code, const Problem& problem,
                                    const Tiling& tiling, const Surroundings& surroundings) {
  return std::make_unique<MapRunner>(form, code, problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
