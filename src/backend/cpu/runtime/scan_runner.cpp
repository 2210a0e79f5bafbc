#include <atomic>
#include <cstring>
#include <thread>

#include "backend/cpu/plan/costs.h"
#include "backend/cpu/runtime/prefetch.h"
#include "backend/cpu/runtime/runner.h"
#include "backend/cpu/runtime/schedule.h"
#include "runtime/allocator.h"
#include "runtime/thread_pool.h"
#include "support/arithmetic.h"

namespace tilefold::cpu {
namespace {

/// Columns are scanned a *panel* of rows at a time. A panel fits the first cache, so each line is loaded only once.
constexpr int64_t kPanelBytes = 4096;

/// The thread with the previous ticket is running already, so the wait is short unless the system has paused that
/// thread.
void wait_for_turn(const std::atomic<int64_t>& turn, int64_t ticket) {
  constexpr int kMaxSpins = 2048;
  for (int spins = 0; turn.load(std::memory_order_acquire) != ticket; spins = std::min(spins + 1, kMaxSpins)) {
    if (spins == kMaxSpins) std::this_thread::yield();
    pause_briefly();
  }
}

class ScanRunner final : public Runner {
 public:
  ScanRunner(const ScanForm& form, const StageCode& code, const Problem& problem, const Tiling& tiling,
             const Surroundings& surroundings)
      : stage_(problem.stage),
        form_(form),
        tiles_(output_tiles(problem.layout, tiling)),
        block_length_(tiling.block_length),
        panel_length_(tiling.block_length),
        threads_(surroundings.threads) {
    const Stage& stage = *problem.stage;
    const Layout& layout = problem.layout;
    const auto& order = problem.order_as<ScanOrder>();
    code_ = functions_of<ScanFunctions>(code);
    for (int64_t axis = 1; axis <= order.run_axis; axis += 2)
      runs_.push_back({layout.axes[axis].extent, step_along(layout.axes[axis])});

    const Axis& columns = layout.axes[layout.innermost_a()];
    const bool cuts_rows = tiling.data.a_split_axis < layout.innermost_a();
    const int64_t max_columns = cuts_rows ? columns.extent : tiles_.factor;
    if (cuts_rows) whole_columns_ = columns.extent;
    if (form.has_run_per_lane() && !layout.ends_reduced()) {
      const int64_t unit = ceil_align(kPieceSteps, order.interval_steps);
      panel_length_ = ceil_align(ceil_div(kPanelBytes, max_columns * lane_bytes(stage)), unit);
    }

    Steps steps{.outer = tiles_.loops.back().step,
                .inner = step_along(columns),
                .lane = form.has_run_per_lane() ? step_along(columns) : runs_.back().step,
                .run = runs_.back().step};
    aim_scan_prefetches(problem, form, surroundings, panel_length_, threads_ * block_length_, steps);
    steps_ = steps.packed(std::ssize(stage.operands));
    if (surroundings.streams_stores && suits_streaming(problem, form, max_columns)) storing_ = Storing::Streamed;

    const Scanner& scanner = stage.scan().scanner;
    const int64_t per_strip = form.has_run_per_lane() ? form.width : 1;
    carry_capacity_ = ceil_align((cuts_rows ? tiles_.factor : 1) * ceil_align(max_columns, per_strip), kCapacityUnit);
    carry_bytes_ = carry_capacity_ * total_bytes(scanner.carry_dtypes());
    if (!form.is_split) return;
    panel_length_ = std::min(panel_length_, block_length_);
    panel_entries_ = ceil_div(max_columns, per_strip) * ceil_div(panel_length_, order.interval_length()) *
                     (order.interval_steps + 1) * form.width;
    workspace_capacity_ = ceil_align(ceil_div(block_length_, panel_length_) * panel_entries_, kCapacityUnit);
    workspace_bytes_ = workspace_capacity_ * total_bytes(scanner.monoid.dtypes());
  }

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const override {
    const Storing storing = storing_for(mode, storing_);
    if (const auto& split = code_->split) return run_split(*split, origin, storing);

    return run_batches(tiles_.chunk_count, threads_, [&](auto batch) {
      uint64_t failed = 0;
      std::byte* const carries = scratch != nullptr ? scratch : thread_scratch(scratch_bytes());
      for (const int64_t tile : batch) failed |= scan_tile(origin, tile, storing, carries);
      // A caller that lends scratch does this itself, once for many runs.
      if (scratch == nullptr && storing == Storing::Streamed) complete_streamed_stores();
      return failed;
    });
  }

  int64_t scratch_bytes() const override { return carry_bytes_ + workspace_bytes_; }

  bool record(const Cursor& origin, RunMode mode, Tape& tape) const override {
    if (threads_ > 1 || code_->split || storing_ == Storing::Streamed) return false;
    tape.parts.push_back(
        {stage_.get(), form_, {reinterpret_cast<void*>(code_->start_scan), reinterpret_cast<void*>(code_->scan)}});
    std::byte* const carries = tape.add_memory(scratch_bytes());
    for (int64_t tile = 0; tile < tiles_.chunk_count; ++tile)
      scan_tile(origin, tile, storing_for(mode, storing_), carries, &tape);
    return true;
  }

 private:
  uint64_t scan_tile(Cursor start, int64_t tile, Storing storing, std::byte* carries, Tape* tape = nullptr) const {
    const ScanCall call = call_for(tile, start, storing, carries);
    call_or_record(tape, code_->start_scan, start, steps_, call);
    return scan_runs(0, start, call, tape);
  }

  static bool suits_streaming(const Problem& problem, const ScanForm& form, int64_t columns) {
    return std::ranges::all_of(problem.stage->outputs.stores, [&](const Store& store) {
      const Axis& run = problem.layout.axes[problem.order_as<ScanOrder>().run_axis];
      const int64_t item_bytes = bytes_of(problem.stage->operands[store.operand].dtype);
      if (form.access[store.operand].is_interleaved) return true;
      if (!form.has_run_per_lane())
        return run.extent * item_bytes >= kMinRaggedRowBytes || run.extent * item_bytes % kCacheLineBytes == 0;
      return form.width * item_bytes >= kCacheLineBytes && run.stride_bytes[store.operand] % kCacheLineBytes == 0 &&
             columns >= form.width;
    });
  }

  /// Moves the cursor to the tile.
  ScanCall call_for(int64_t tile, Cursor& start, Storing storing, std::byte* scratch) const {
    const int64_t count = tiles_.seek(tile, start).count;
    return {.rows = whole_columns_ ? count : 1,
            .columns = whole_columns_.value_or(count),
            .storing = storing,
            .carries = scratch,
            .carry_capacity = carry_capacity_,
            .workspace = scratch + carry_bytes_,
            .workspace_capacity = workspace_capacity_};
  }

  /// Calls a function on each panel of the `length` elements from `cursor` on.
  uint64_t each_panel(ScanFunction function, Cursor cursor, int64_t length, ScanCall call, Tape* tape = nullptr) const {
    uint64_t failed = 0;
    for (int64_t left = length; left > 0; left -= call.length) {
      call.length = std::min(left, panel_length_);
      failed |= call_or_record(tape, function, cursor, steps_, call);
      cursor.advance(runs_.back().step, call.length);
      call.workspace_entry += panel_entries_;
    }
    return failed;
  }

  /// The carries go on from one run to the next, over all the R axes.
  uint64_t scan_runs(size_t loop, Cursor cursor, const ScanCall& call, Tape* tape) const {
    const auto& [count, step] = runs_[loop];
    const int64_t pitch = loop + 1 == runs_.size() ? block_length_ : 1;
    uint64_t failed = 0;
    for (int64_t left = count; left > 0; left -= pitch, cursor.advance(step, pitch)) {
      poll_caller();
      failed |= loop + 1 == runs_.size() ? each_panel(code_->scan, cursor, std::min(left, pitch), call, tape)
                                         : scan_runs(loop + 1, cursor, call, tape);
    }
    return failed;
  }

  /// Threads take the blocks in order. Each finds its prefixes, waits for the carry, passes that on, and only then
  /// finishes its results, from cache. The tiles take turns, and each has a chain of its own, so that the chains
  /// overlap.
  uint64_t run_split(const ScanFunctions::Split& split, const Cursor& origin, Storing storing) const {
    const int64_t blocks = ceil_div(runs_.back().count, block_length_);
    struct alignas(128) Chain {
      std::atomic<int64_t> turn = 0;
    };
    WorkVector<Chain> chains(tiles_.chunk_count);
    const int64_t pitch = ceil_align(carry_bytes_, int64_t{alignof(Chain)});
    WorkVector<std::byte> passed_on(tiles_.chunk_count * pitch);
    alignas(128) std::atomic<int64_t> tickets = 0;
    return run_tasks(tiles_.chunk_count * blocks, threads_, [&](int64_t) {
      // Nothing may throw once a ticket is taken, since the next thread will wait for it.
      std::byte* const scratch = thread_scratch(scratch_bytes());
      Cursor start = origin;
      const int64_t ticket = tickets++;
      const int64_t tile = ticket % tiles_.chunk_count;
      const int64_t block = ticket / tiles_.chunk_count;
      const int64_t first = block * block_length_;
      const int64_t length = std::min(block_length_, runs_.back().count - first);
      const ScanCall own = call_for(tile, start, storing, scratch);
      ScanCall shared = own;
      shared.carries = passed_on.data() + tile * pitch;
      start.advance(runs_.back().step, first);
      each_panel(split.find_prefixes, start, length, own);

      wait_for_turn(chains[tile].turn, block);
      if (first == 0) code_->start_scan(start.data(), steps_.data(), &shared);
      std::memcpy(own.carries, shared.carries, carry_bytes_);
      each_panel(split.advance_carries, start, length, shared);
      chains[tile].turn.store(block + 1, std::memory_order_release);

      const uint64_t failed = each_panel(code_->scan, start, length, own);
      complete_streamed_stores();
      return failed;
    });
  }

  std::shared_ptr<const Stage> stage_;
  ScanForm form_;
  std::shared_ptr<const ScanFunctions> code_;
  ChunkedLoops tiles_;
  std::optional<int64_t> whole_columns_;  ///< The length of a row of columns, if a tile has several such rows.
  std::vector<Loop> runs_;                ///< The R axes.
  std::vector<int64_t> steps_;
  int64_t block_length_;
  int64_t panel_length_;
  int64_t threads_;
  Storing storing_ = Storing::Cached;
  int64_t carry_capacity_ = 0;
  int64_t carry_bytes_ = 0;
  int64_t panel_entries_ = 0;
  int64_t workspace_capacity_ = 0;
  int64_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const ScanForm& form, const StageCode& code, const Problem& problem,
                                    const Tiling& tiling, const Surroundings& surroundings) {
  return std::make_unique<ScanRunner>(form, code, problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
