#include "backend/cpu/runtime/prefetch.h"

#include <algorithm>

#include "backend/cpu/runtime/schedule.h"

namespace tilefold::cpu {
namespace {

// The distances were chosen on the benchmark's `reduce`, `layouts` and `fuse` groups.

/// How far ahead to prefetch in contiguous memory.
constexpr int64_t kFarBytes = 8192;
/// The same in a map, which also stores.
constexpr int64_t kMapBytes = 2048;
/// Short enough to leave the stream to the hardware.
constexpr int64_t kCloseBytes = 512;
/// Along each row of a leaf that lies across columns. With every row a stream, little is needed.
constexpr int64_t kColumnBytes = 512;
/// If the leaves of all columns are contiguous and no larger than this, they are prefetched in the order of memory.
constexpr int64_t kMaxBlockBytes = 64 << 10;

/// Past the end of a tile's columns, prefetching goes on with the leaves that are most likely to come next.
void aim_across_columns(const Problem& problem, int64_t tile_columns, Steps& steps) {
  const Layout& layout = problem.layout;
  const auto& order = problem.order_as<FoldOrder>();
  const Axis& run = layout.axes[order.run_axis];
  const Axis& columns = layout.axes[layout.innermost_a()];
  const bool is_tile_next = tile_columns < columns.extent && run.extent <= order.leaf_steps;
  const Cursor next =
      is_tile_next ? step_along(columns, tile_columns) : step_along(run, std::min(run.extent, order.leaf_steps));
  const int64_t ahead = kColumnBytes / lane_bytes(*problem.stage);
  steps.near = step_along(columns, ahead % tile_columns);
  steps.near[Cursor::ColumnsLeft] = -(ahead % tile_columns);
  steps.near.advance(next, ahead / tile_columns);
  steps.wrapped = steps.near;
  steps.wrapped.advance(next, 1);
  steps.wrapped.advance(step_along(columns), -tile_columns);
}

/// A later stage of a resident kernel finds its operands in cache, so it prefetches the kernel's next tile instead.
void aim_at_next_tile(const Surroundings& surroundings, Steps& steps) {
  for (int64_t i = 0; i < std::ssize(surroundings.next_tile_bytes); ++i) {
    const std::optional<int64_t>& bytes = surroundings.next_tile_bytes[i];
    if (!bytes) continue;
    steps.near[Cursor::Addresses + i] = steps.wrapped[Cursor::Addresses + i] = *bytes;
    steps.in_memory_order.erase(i);
  }
}

}  // namespace

void aim_fold_prefetches(const Problem& problem, const FoldForm& form, const Surroundings& surroundings,
                         int64_t tile_columns, Steps& steps) {
  const auto& order = problem.order_as<FoldOrder>();
  steps.near = steps.wrapped = Cursor(std::ssize(problem.stage->operands));
  if (form.has_output_per_lane()) aim_across_columns(problem, tile_columns, steps);
  const bool hardware_does_better = surroundings.reads_memory && form.loop.is<FoldAlong>() && is_light(*problem.stage);
  const int64_t distance = hardware_does_better ? kCloseBytes : kFarBytes;
  for (int64_t i = 0; i < std::ssize(form.element_access); ++i) {
    const int64_t stride = steps.lane[Cursor::Addresses + i];
    const int64_t row_bytes = steps.run[Cursor::Addresses + i];
    const int64_t leaf_bytes = std::abs(row_bytes) * order.leaf_elements();
    const auto aim = [&](int64_t bytes, bool is_in_memory_order) {
      steps.near[Cursor::Addresses + i] = (stride < 0 ? -1 : 1) * std::max(distance, bytes);
      if (is_in_memory_order) steps.in_memory_order.insert(i);
    };
    const bool has_short_leaves = stride > 0 && leaf_bytes <= kMaxBlockBytes;
    form.loop.visit(
        [&](const FoldAlong&) { aim(0, false); }, [&](const FoldPacked&) { aim(leaf_bytes, has_short_leaves); },
        [&](const FoldRowwise&) { aim(0, stride == row_bytes * problem.layout.axes[order.run_axis].extent); },
        [&](const OneOf<FoldAcross, FoldBlocked> auto&) {
          if (form.element_access[i].is_rearranged()) return aim(0, false);
          if (has_short_leaves && row_bytes == stride * tile_columns) aim(leaf_bytes, true);
        });
  }
  aim_at_next_tile(surroundings, steps);
}

void aim_scan_prefetches(const Problem& problem, const ScanForm& form, const Surroundings& surroundings,
                         int64_t panel_length, int64_t next_block, Steps& steps) {
  const int64_t operands = std::ssize(problem.stage->operands);
  const bool has_panels = form.has_run_per_lane() && !problem.layout.ends_reduced();
  steps.near = steps.wrapped = Cursor(operands);
  for (int64_t field = Cursor::Addresses; field < Cursor::Addresses + operands; ++field) {
    const int64_t ahead = (steps.lane[field] < 0 ? -1 : 1) * (form.is_split ? kFarBytes : kMapBytes);
    steps.near[field] = has_panels ? steps.run[field] * panel_length : ahead;
    if (form.access[field - Cursor::Addresses].piece > 0) steps.near[field] += steps.lane[field] * form.width;
    steps.wrapped[field] = steps.run[field] * next_block;
  }
  aim_at_next_tile(surroundings, steps);
}

void aim_map_prefetches(const Stage& stage, const Surroundings& surroundings, int64_t columns, bool streams,
                        Steps& steps) {
  steps.near = steps.wrapped = Cursor(std::ssize(stage.operands));
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    const Operand& operand = stage.operands[i];
    if (operand.is_output && (streams || !surroundings.has_far_outputs)) continue;
    const int64_t field = Cursor::Addresses + i;
    const int64_t row_bytes = std::abs(steps.lane[field]) * columns;
    steps.near[field] = steps.lane[field] < 0 ? -kMapBytes : kMapBytes;
    // What follows a short piece of a row in memory belongs to another tile.
    if (row_bytes > 0 && row_bytes < 4 * kMapBytes && std::abs(steps.outer[field]) >= row_bytes + kCacheLineBytes)
      steps.near[field] = steps.outer[field] * ceil_div(kMapBytes, row_bytes);
  }
  aim_at_next_tile(surroundings, steps);
}

}  // namespace tilefold::cpu
