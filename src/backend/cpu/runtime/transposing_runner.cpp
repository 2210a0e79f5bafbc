#include <algorithm>
#include <array>
#include <bit>

#include "backend/cpu/plan/costs.h"
#include "backend/cpu/plan/transposition.h"
#include "backend/cpu/runtime/runner.h"
#include "backend/cpu/runtime/schedule.h"
#include "backend/cpu/runtime/transpose.h"

namespace tilefold::cpu {
namespace {

class TransposingRunner final : public Runner {
 public:
  TransposingRunner(const Transposition& plan, const StageCode& code, const Problem& problem,
                    const Surroundings& surroundings)
      : stage_(problem.stage),
        staged_(plan.staged),
        rows_({{problem.layout.axes[plan.rows].extent, step_along(problem.layout.axes[plan.rows])}}, plan.block_rows),
        threads_(surroundings.threads) {
    code_ = functions_of<MapFunctions>(code);
    std::vector<Loop> loops;
    for (int64_t axis = 0; axis < problem.layout.rank(); axis += 2) {
      if (axis != plan.rows && axis != plan.columns)
        loops.push_back({problem.layout.axes[axis].extent, step_along(problem.layout.axes[axis])});
    }
    const Axis& columns = problem.layout.axes[plan.columns];
    loops.push_back({columns.extent, step_along(columns)});
    columns_ = {std::move(loops), plan.block_columns};

    const Axis& block_columns = plan.block.layout.axes[2];
    // An operand that is not staged goes on in the next block of columns.
    const Cursor ahead = step_along(block_columns, plan.block_columns);
    steps_ =
        Steps{.outer = step_along(plan.block.layout.axes[0]), .lane = step_along(block_columns), .near = ahead}.packed(
            std::ssize(stage_->operands));
    const auto suits_streaming = [&](const Store& store) {
      const int64_t stride = columns.stride_bytes[store.operand];
      return stride == bytes_of(stage_->operands[store.operand].dtype) &&
             (stride * plan.block_columns >= kMinRaggedRowBytes ||
              rows_.loops[0].step[Cursor::Addresses + store.operand] % kCacheLineBytes == 0);
    };
    if (surroundings.streams_stores && std::ranges::all_of(stage_->outputs.stores, suits_streaming))
      storing_ = Storing::Streamed;
  }

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* /*scratch*/) const override {
    return run_batches(rows_.chunk_count * columns_.chunk_count, threads_, [&](auto batch) {
      uint64_t failed = 0;
      for (const int64_t block : batch) {
        poll_caller();
        failed |= run_block(origin, block, storing_for(mode, storing_));
      }
      if (storing_ == Storing::Streamed) complete_streamed_stores();
      return failed;
    });
  }

  int64_t scratch_bytes() const override { return 0; }

 private:
  uint64_t run_block(Cursor start, int64_t block, Storing storing) const {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): clearing them would cost as much as the block.
    alignas(kCacheLineBytes) std::array<std::byte, Transposition::kBufferBytes + kCacheLineBytes> buffers;
    const int64_t across = columns_.chunks_per_row;
    const int64_t rows = rows_.seek(block / across % rows_.chunk_count, start).count;
    const int64_t columns = columns_.seek(block / across / rows_.chunk_count * across + block % across, start).count;
    const auto in_buffer = [&](const Transposition::Staged& own) {
      return Runs{&buffers[own.offset], own.pitch, rows};
    };
    const auto in_array = [&](const Transposition::Staged& own) {
      const int64_t field = Cursor::Addresses + own.operand;
      return Runs{std::bit_cast<std::byte*>(start[field]), columns_.loops.back().step[field], columns};
    };

    Cursor with_buffers = start;
    for (const Transposition::Staged& own : staged_) {
      with_buffers[Cursor::Addresses + own.operand] = std::bit_cast<int64_t>(in_buffer(own).first);
      if (!stage_->operands[own.operand].is_output) transpose(in_array(own), in_buffer(own), own.item_bytes);
    }
    const uint64_t failed = code_->map(with_buffers.data(), steps_.data(), rows, columns, storing);
    for (const Transposition::Staged& own : staged_) {
      if (stage_->operands[own.operand].is_output && storing != Storing::Never)
        transpose(in_buffer(own), in_array(own), own.item_bytes);
    }
    return failed;
  }

  std::shared_ptr<const Stage> stage_;
  std::shared_ptr<const MapFunctions> code_;
  std::vector<Transposition::Staged> staged_;
  ChunkedLoops rows_;
  ChunkedLoops columns_;  ///< With all the other axes outside them.
  std::vector<int64_t> steps_;
  int64_t threads_;
  Storing storing_ = Storing::Cached;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const Transposition& plan, const StageCode& code, const Problem& problem,
                                    const Surroundings& surroundings) {
  return std::make_unique<TransposingRunner>(plan, code, problem, surroundings);
}

}  // namespace tilefold::cpu
