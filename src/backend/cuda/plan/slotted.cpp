#include "backend/cuda/plan/slotted.h"

#include <algorithm>

#include "support/fail.h"

namespace tilefold {
namespace {

/// Enough to hide the wait for an entry of a table.
constexpr int64_t kThreadsPerCore = 1024;
/// A table is cleared and merged, which must cost less than folding its part.
constexpr int64_t kMinElementsPerEntry = 4;
constexpr int64_t kMinPartSteps = 8;
constexpr int64_t kMaxTableBytes = int64_t{1} << 42;
/// Every class reads all the labels of its part again. A warp also reads all the values.
constexpr int64_t kMaxClassesOfThreads = 64;
constexpr int64_t kMaxClassesOfWarps = 8;
/// A block's entries. At 24 bytes each, they fit the shared memory that any kernel may have.
constexpr int64_t kMaxBlockEntries = 2048;
/// As in sort.h.
constexpr int64_t kMergedTogether = 8;

int64_t blocks_for(int64_t threads) { return ceil_div(threads, kGpuThreads); }

int64_t entry_bytes(const GpuStage& stage) {
  const SortStage& sort = *stage.stage->as<SortStage>();
  const DType key = stage.stage->elements.body.result_dtypes()[sort.key];
  const DType position = stage.needs_wide_indices() ? DType::UInt64 : DType::UInt32;
  return has_sections(sort) ? struct_bytes({key, position, key}) : struct_bytes({key, position});
}

}  // namespace

GpuSchedule schedule_scatter(const GpuStage& stage, const Platform& platform) {
  const int64_t rows = stage.kept_points();
  const int64_t length = stage.reduced_points();
  const int64_t entries = checked_mul(rows, stage.slot_points());
  const int64_t state_bytes = struct_bytes(stage.state_dtypes());
  const bool takes_columns = !stage.runs_along_rows && stage.vector_axis().extent >= kGpuWarp;
  GpuSchedule schedule{.team = takes_columns || length < kGpuWarp / 2 ? 1 : kGpuWarp, .steps = 4};
  const int64_t sharers = ceil_div(platform.cores * kThreadsPerCore, rows * schedule.team);
  const int64_t min_part = std::max(kMinElementsPerEntry * stage.slot_points(), kMinPartSteps * schedule.team);
  const int64_t parts = std::clamp<int64_t>(length / min_part, 1, sharers);
  schedule.group_steps = ceil_align(std::max<int64_t>(ceil_div(length, parts), 1), schedule.team);
  schedule.groups = std::max<int64_t>(ceil_div(length, schedule.group_steps), 1);
  const int64_t classes =
      floor_power_of_two(std::min({ceil_div(sharers, parts), ceil_div(stage.slot_points() + 1, schedule.team),
                                   schedule.team == 1 ? kMaxClassesOfThreads : kMaxClassesOfWarps}));
  schedule.blocks = blocks_for(checked_mul(rows * schedule.team, schedule.groups * classes));
  schedule.partial_bytes = checked_mul(checked_mul(entries, schedule.groups), state_bytes);

  if (schedule.partial_bytes > kMaxTableBytes)
    fail<MemoryError>("no GPU has room for {} bytes of states of groups", schedule.partial_bytes);
  schedule.passes = {{"fold_tables", schedule.blocks, 0, {{{classes}}}}};
  if (entries == 0) return schedule;

  const int64_t spare = floor_power_of_two(ceil_div(platform.cores * kThreadsPerCore, entries));
  schedule.merge_team = std::min({ceil_power_of_two(ceil_div(schedule.groups, 4)), spare, kGpuWarp});
  const bool has_crews = crew_size(stage, schedule.merge_team, kGpuThreads) < schedule.merge_team;
  schedule.passes.push_back(
      {"merge_tables", blocks_for(entries * schedule.merge_team), has_crews ? kGpuThreads * state_bytes : 0});
  return schedule;
}

bool has_sections(const SortStage& sort) {
  return std::visit(Overloaded{[](const Selection& own) { return own.gaps != Selection::Gaps::None; },
                               [](const OneOf<GroupSelection, WindowSelection, WindowStanding> auto&) { return true; },
                               [](const OneOf<Sorting, Partitioning> auto&) { return false; }},
                    sort.query);
}

GpuSchedule schedule_sort(const GpuStage& stage, const Platform& platform) {
  const SortQuery& query = stage.stage->as<SortStage>()->query;
  const int64_t rows = stage.kept_points();
  const int64_t length = stage.reduced_points();
  const int64_t limit = std::holds_alternative<Sorting>(query) ? stage.slots[1].extent : length;
  const int64_t bytes = entry_bytes(stage);
  const int64_t block_entries =
      floor_power_of_two(std::clamp<int64_t>(platform.local_bytes / bytes, 2, kMaxBlockEntries));
  int64_t run = std::min(ceil_power_of_two(length), block_entries);
  const int64_t rows_in_block = std::min(block_entries / run, ceil_power_of_two(rows));

  // The runs go back and forth between two halves of the workspace, and take no more room as they grow.
  const int64_t half = ceil_align(
      checked_mul(rows * bytes, std::min(length, ceil_div(length, run) * std::min(run, limit))), kGpuVectorBytes);
  GpuSchedule::Detail from{0, true};
  GpuSchedule::Detail to{half, true};
  GpuSchedule schedule{.blocks = ceil_div(rows, rows_in_block) * ceil_div(length, run),
                       .scratch_bytes = rows_in_block * run * bytes,
                       .partial_bytes = std::max(half, kGpuVectorBytes)};
  if (length > 0)
    schedule.passes.push_back(
        {"sort_runs", schedule.blocks, schedule.scratch_bytes, {from, {run}, {limit}, {rows_in_block}}});
  for (; run < length && !window_of(query); run *= 2) {
    const int64_t threads = ceil_div(std::min(2 * run, limit), kMergedTogether) * ceil_div(length, 2 * run);
    schedule.passes.push_back({"merge_runs", blocks_for(checked_mul(rows, threads)), 0, {from, {run}, {limit}, to}});
    schedule.partial_bytes = 2 * half;
    std::swap(from, to);
  }
  const Window window = window_of(query).value_or(Window());
  schedule.passes.push_back({"answer",
                             blocks_for(checked_mul(rows, stage.slot_points())),
                             0,
                             {from, {limit}, {window.length}, {window.lead}}});
  return schedule;
}

}  // namespace tilefold
