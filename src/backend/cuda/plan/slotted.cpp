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

/// As in select.h.
constexpr int64_t kDigitValues = 256;
constexpr int64_t kCountedTogether = 32;
/// A radix selection reads a row four or eight times, and each merge of a sort reads and writes twice as many bytes.
/// Its counts must be few beside the row, too.
constexpr int64_t kMinSelectedLength = 8 * kMaxBlockEntries;
constexpr int64_t kMaxSelectedLevels = 8;

int64_t blocks_for(int64_t threads) { return ceil_div(threads, kGpuThreads); }

int64_t selection_shared_bytes(int64_t searches) { return searches * (kDigitValues * 4 + 8); }

int64_t entry_bytes(const GpuStage& stage) {
  const SortStage& sort = *stage.stage->as<SortStage>();
  const DType key = stage.stage->elements.body.result_dtypes()[sort.key];
  const DType position = stage.needs_wide_indices() ? DType::UInt64 : DType::UInt32;
  return has_sections(sort) ? struct_bytes({key, position, key}) : struct_bytes({key, position});
}

bool suits_a_radix_selection(const GpuStage& stage, const Platform& platform) {
  const int64_t levels = stage.slot_points();
  return std::holds_alternative<Selection>(stage.stage->as<SortStage>()->query) && stage.runs_along_rows &&
         stage.reduced_points() > kMinSelectedLength && levels <= kMaxSelectedLevels &&
         selection_shared_bytes(2 * levels) <= platform.local_bytes;
}

GpuSchedule schedule_selection(const GpuStage& stage) {
  const SortStage& sort = *stage.stage->as<SortStage>();
  const int64_t searches = 2 * stage.slot_points();
  const int64_t parts = ceil_div(stage.reduced_points(), kGpuThreads * kCountedTogether);
  GpuSchedule schedule{.blocks = stage.kept_points() * parts,
                       .scratch_bytes = selection_shared_bytes(searches),
                       .record_bytes = (searches + 1) * (kDigitValues + 2) * 8,
                       .is_selection = true};
  const GpuSchedule::Detail memory{0, true};
  for (int64_t found = 0; found < bytes_of(stage.stage->elements.body.result_dtypes()[sort.key]); ++found) {
    schedule.passes.push_back({.function = "count_digits",
                               .items_per_row = parts,
                               .items_per_block = 1,
                               .shared_bytes = schedule.scratch_bytes,
                               .details = {memory, {found}}});
    schedule.passes.push_back({.function = "choose_digits", .items_per_row = searches, .details = {memory, {found}}});
  }
  schedule.passes.push_back({.function = "answer_searches", .items_per_row = searches / 2, .details = {memory}});
  return schedule;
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
  if (stage.has_open_length())
    schedule.group_steps = std::max(schedule.group_steps, ceil_align(min_part, schedule.team));
  schedule.groups = std::max<int64_t>(ceil_div(length, schedule.group_steps), 1);
  const int64_t classes =
      floor_power_of_two(std::min({ceil_div(sharers, parts), ceil_div(stage.slot_points() + 1, schedule.team),
                                   schedule.team == 1 ? kMaxClassesOfThreads : kMaxClassesOfWarps}));
  schedule.blocks = blocks_for(checked_mul(rows * schedule.team, schedule.groups * classes));
  schedule.record_bytes = checked_mul(stage.slot_points(), state_bytes);

  if (const int64_t bytes = schedule.partial_bytes(stage); bytes > kMaxTableBytes)
    fail<MemoryError>("no GPU has room for {} bytes of states of groups", bytes);
  schedule.passes = {{.function = "fold_tables",
                      .items_per_row = schedule.team * classes,
                      .is_per_group = true,
                      .details = {{{classes}}}}};
  if (entries == 0) return schedule;

  const int64_t spare = floor_power_of_two(ceil_div(platform.cores * kThreadsPerCore, entries));
  schedule.merge_team = std::min({ceil_power_of_two(ceil_div(schedule.groups, 4)), spare, kGpuWarp});
  const bool has_crews = crew_size(stage, schedule.merge_team, kGpuThreads) < schedule.merge_team;
  schedule.passes.push_back({.function = "merge_tables",
                             .items_per_row = stage.slot_points() * schedule.merge_team,
                             .shared_bytes = has_crews ? kGpuThreads * state_bytes : 0});
  return schedule;
}

bool has_sections(const SortStage& sort) {
  return std::visit(Overloaded{[](const Selection& own) { return own.gaps != Selection::Gaps::None; },
                               [](const OneOf<GroupSelection, WindowSelection, WindowStanding> auto&) { return true; },
                               [](const OneOf<Sorting, Partitioning> auto&) { return false; }},
                    sort.query);
}

GpuSchedule schedule_sort(const GpuStage& stage, const Platform& platform) {
  if (suits_a_radix_selection(stage, platform)) return schedule_selection(stage);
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
  const int64_t half = checked_mul(bytes, std::min(length, ceil_div(length, run) * std::min(run, limit)));
  GpuSchedule::Detail from{0, true};
  GpuSchedule::Detail to{half, true};
  GpuSchedule schedule{.blocks = ceil_div(rows, rows_in_block) * ceil_div(length, run),
                       .scratch_bytes = rows_in_block * run * bytes,
                       .record_bytes = half};
  if (length > 0) {
    schedule.passes.push_back({.function = "sort_runs",
                               .items_per_row = ceil_div(length, run),
                               .items_per_block = rows_in_block,
                               .shared_bytes = schedule.scratch_bytes,
                               .details = {from, {run}, {limit}, {rows_in_block}}});
  }
  for (; run < length && !window_of(query); run *= 2) {
    const int64_t threads = ceil_div(std::min(2 * run, limit), kMergedTogether) * ceil_div(length, 2 * run);
    schedule.passes.push_back(
        {.function = "merge_runs", .items_per_row = threads, .details = {from, {run}, {limit}, to}});
    schedule.record_bytes = 2 * half;
    std::swap(from, to);
  }
  const Window window = window_of(query).value_or(Window());
  schedule.passes.push_back({.function = "answer",
                             .items_per_row = stage.slot_points(),
                             .details = {from, {limit}, {window.length}, {window.lead}}});
  return schedule;
}

}  // namespace tilefold
