#include <algorithm>

#include "backend/cpu/cpu.h"
#include "backend/cpu/plan/stage_tiling.h"
#include "backend/cpu/runtime/runner.h"
#include "runtime/allocator.h"
#include "runtime/caller.h"
#include "support/arithmetic.h"

namespace tilefold::cpu {
namespace {

/// Runs a RowPipeline. Each task takes a stretch of the results' rows, and has its own rows of the intermediates.
class PipelinedKernels final : public Executable {
 public:
  PipelinedKernels(RowPipeline pipeline, const Resources& resources)
      : pipeline_(std::move(pipeline)), threads_(resources.threads) {
    for (const auto& [buffer, table] : pipeline_.tables) {
      Rows& rows = tables_[buffer];
      rows = {&table, scratch_bytes_, slot_count_};
      scratch_bytes_ += table.kept_rows * slot_bytes(table);
      slot_count_ += table.kept_rows;
      if (table.kept_rows == 0) result_rows_ = std::max(result_rows_, table.row_count);
      for (const RowPipeline::Writer& writer : table.writers)
        rows.runners.push_back(runner_of_row(writer, table, resources));
    }
  }

  void run(const Frame& frame) const override {
    constexpr int64_t kTasksPerThread = 2;
    const int64_t tasks = threads_ == 1 ? 1 : std::min(kTasksPerThread * threads_, result_rows_);
    parallel_for(tasks, threads_, [&](int64_t i) {
      Task task{frame, thread_scratch(scratch_bytes_), WorkVector<Slot>(slot_count_)};
      for (int64_t row = result_rows_ * i / tasks; row < result_rows_ * (i + 1) / tasks; ++row) {
        poll_caller();
        for (const auto& entry : tables_) {
          if (entry.second.table->kept_rows == 0) compute(task, entry.second, row, 0);
        }
      }
      complete_streamed_stores();
    });
  }

  void compile_ahead(Ahead what) const override {
    for (const auto& entry : tables_) {
      for (const auto& runner : entry.second.runners) runner->compile_ahead(what);
    }
  }

 private:
  struct Rows {
    const RowPipeline::Table* table = nullptr;
    int64_t scratch_offset = 0;
    int64_t first_slot = 0;
    std::vector<std::unique_ptr<Runner>> runners = {};  ///< For one row of each writer.
  };
  struct Slot {
    int64_t row = -1;
    int64_t last_use = 0;
    int64_t readers = 0;  ///< Stages that wait for their other rows, and so need this one to stay.
  };
  using HeldSlots = SmallVector<int64_t, 32>;
  struct Task {
    const Frame& frame;
    std::byte* scratch;
    WorkVector<Slot> slots;
    int64_t time = 0;
  };

  /// The extra line keeps rows from mapping to the same sets of the cache.
  static int64_t slot_bytes(const RowPipeline::Table& table) {
    return ceil_align(table.row_bytes, kCacheLineBytes) + kCacheLineBytes;
  }

  std::unique_ptr<Runner> runner_of_row(const RowPipeline::Writer& writer, const RowPipeline::Table& table,
                                        const Resources& resources) const {
    auto row = std::make_shared<Stage>(*writer.stage);
    row->tile_axes = {};
    if (writer.row_axis) row->shape[*writer.row_axis] = 1;
    Surroundings surroundings{.code = resources.code,
                              .streams_stores = table.kept_rows == 0 && has_large_outputs(*writer.stage)};
    for (Operand& operand : row->operands) {
      operand.is_local = false;
      std::optional<int64_t>& ahead = surroundings.next_tile_bytes.emplace_back();
      if (pipeline_.is_intermediate(operand.buffer)) ahead = 0;
    }
    const Problem problem = problem_of(row, {});
    return runner_for(problem, tile_for_cpu(problem, one_core(resources.platform), {}), surroundings);
  }

  static intptr_t address_of(const Task& task, const Rows& rows, int64_t slot) {
    return reinterpret_cast<intptr_t>(task.scratch) + rows.scratch_offset +
           (slot - rows.first_slot) * slot_bytes(*rows.table);
  }

  /// Finds or computes a row of an intermediate, and gives its slot with one more reader.
  int64_t acquire(Task& task, const Rows& rows, int64_t row) const {
    const std::span own = std::span(task.slots).subspan(rows.first_slot, rows.table->kept_rows);
    auto slot = std::ranges::find(own, row, &Slot::row);
    const bool is_missing = slot == own.end();
    if (is_missing)
      slot = std::ranges::min_element(own, {}, [](const Slot& x) { return std::pair(x.readers, x.last_use); });
    if (is_missing && slot->readers > 0) throw InternalError("a pipeline keeps too few rows");
    *slot = {row, ++task.time, slot->readers + 1};
    const int64_t index = rows.first_slot + (slot - own.begin());
    if (is_missing) compute(task, rows, row, address_of(task, rows, index));
    return index;
  }

  /// `address` is where the row of an intermediate goes.
  void compute(Task& task, const Rows& rows, int64_t row, intptr_t address) const {
    const RunMode mode = rows.table->kept_rows == 0 ? task.frame.mode : RunMode::Store;
    for (size_t i = 0; i < rows.runners.size(); ++i) {
      const RowPipeline::Writer& writer = rows.table->writers[i];
      const int64_t step = row - writer.first_row;
      if (step < 0 || step >= writer.row_count) continue;
      HeldSlots held;
      rows.runners[i]->run(origin_of_row(task, writer, step, address, held), mode, task.scratch);
      for (const int64_t slot : held) --task.slots[slot].readers;
    }
  }

  /// Acquires the rows that the writer reads for its row `step`.
  Cursor origin_of_row(Task& task, const RowPipeline::Writer& writer, int64_t step, intptr_t address,
                       HeldSlots& held) const {
    const Stage& stage = *writer.stage;
    Cursor origin = origin_of(stage, task.frame);
    for (int64_t place = 0; place < std::ssize(stage.operands); ++place) {
      const Operand& operand = stage.operands[place];
      const RowPipeline::Writer::FirstRow& first = writer.operand_rows[place];
      const Rows* const source = first ? &tables_.at(operand.buffer) : nullptr;
      int64_t& start = origin[Cursor::Addresses + place];
      if (!first || source->table->kept_rows == 0) {
        start += writer.row_axis ? step * operand.stride_bytes[*writer.row_axis] : 0;
        continue;
      }
      if (!operand.is_output) held.push_back(acquire(task, *source, *first + step));
      start = operand.offset_bytes % source->table->row_bytes +
              (operand.is_output ? address : address_of(task, *source, held[held.size() - 1]));
    }
    return origin;
  }

  RowPipeline pipeline_;
  int64_t threads_;
  std::map<int64_t, Rows> tables_;
  int64_t scratch_bytes_ = 0;
  int64_t slot_count_ = 0;
  int64_t result_rows_ = 0;
};

}  // namespace

std::unique_ptr<Executable> prepare(const RowPipeline& pipeline, const Resources& resources) {
  return std::make_unique<PipelinedKernels>(pipeline, resources);
}

}  // namespace tilefold::cpu
