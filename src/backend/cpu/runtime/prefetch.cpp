#include "backend/cpu/runtime/prefetch.h"

#include <algorithm>

#include "backend/cpu/runtime/schedule.h"

namespace tilefold::cpu {
namespace {

// The distances were chosen on the benchmark's `reduce`, `layouts` and `fuse` groups.

/// Along one stretch of memory.
constexpr int64_t kFarBytes = 8192;
/// The same in a map, which also stores.
constexpr int64_t kMapBytes = 2048;
/// Short enough to leave the stream to the hardware.
constexpr int64_t kCloseBytes = 512;
/// Along each row of a leaf that lies across columns. With every row a stream, little is needed.
constexpr int64_t kColumnBytes = 512;
/// The longest block of leaves that is prefetched as one stretch, a whole block ahead.
constexpr int64_t kMaxBlockBytes = 32 << 10;

/// Past the end of a tile's columns, prefetching goes on with the leaves that are most likely to come next.
void aim_across_columns(const Problem& problem, int64_t tile_columns, Steps& steps) {
  const auto& [stage, layout, order] = problem;
  const Axis& run = layout.axes[order.run_axis];
  const Axis& columns = layout.axes[layout.innermost_a()];
  const bool is_tile_next = tile_columns < columns.extent && run.extent <= order.leaf_steps;
  const Cursor next =
      is_tile_next ? step_along(columns, tile_columns) : step_along(run, std::min(run.extent, order.leaf_steps));
  const int64_t ahead = kColumnBytes / lane_bytes(*stage);
  steps.near = step_along(columns, ahead % tile_columns);
  steps.near[Cursor::ColumnsLeft] = -(ahead % tile_columns);
  steps.near.advance(next, ahead / tile_columns);
  steps.wrapped = steps.near;
  steps.wrapped.advance(next, 1);
  steps.wrapped.advance(step_along(columns), -tile_columns);
}

/// While a later stage computes on cached data, memory would otherwise stand idle.
void aim_at_next_tile(const Surroundings& surroundings, Steps& steps) {
  for (int64_t i = 0; i < std::ssize(surroundings.next_tile_bytes); ++i) {
    const std::optional<int64_t>& bytes = surroundings.next_tile_bytes[i];
    if (!bytes) continue;
    steps.near[Cursor::Addresses + i] = steps.wrapped[Cursor::Addresses + i] = *bytes;
    steps.is_block[Cursor::Addresses + i] = 0;
  }
}

}  // namespace

void aim_prefetches(const Problem& problem, const Form& form, const Surroundings& surroundings, int64_t tile_columns,
                    Steps& steps) {
  if (form.is_across()) aim_across_columns(problem, tile_columns, steps);
  const bool hardware_does_better =
      surroundings.reads_memory && !form.is_across() && form.period == 1 && is_light(*problem.stage);
  const int64_t distance = hardware_does_better ? kCloseBytes : kFarBytes;
  for (int64_t i = 0; i < std::ssize(form.element_access); ++i) {
    const Access& access = form.element_access[i];
    const int64_t field = Cursor::Addresses + i;
    const int64_t stride = steps.lane[field];
    const int64_t row_bytes = steps.run[field];
    const int64_t leaf_bytes = std::abs(row_bytes) * problem.order.leaf_elements();
    const bool has_columns = form.is_across() ? !access.is_turned() && !form.is_rowwise : form.period > 1;
    const bool is_dense = form.period > 1 || row_bytes == stride * tile_columns;
    const bool is_block = has_columns && stride > 0 && is_dense && leaf_bytes <= kMaxBlockBytes;
    if (form.is_across() && has_columns && !is_block) continue;
    const int64_t run_length = problem.layout.axes[problem.order.run_axis].extent;
    steps.is_block[field] = is_block || (form.is_rowwise && stride == row_bytes * run_length) ? 1 : 0;
    steps.near[field] = (stride < 0 ? -1 : 1) * std::max(distance, has_columns ? leaf_bytes : 0);
  }
  aim_at_next_tile(surroundings, steps);
}

void aim_scan_prefetches(const Problem& problem, const Form& form, const Surroundings& surroundings,
                         int64_t panel_length, int64_t next_block, Steps& steps) {
  const int64_t operands = std::ssize(problem.stage->operands);
  const bool has_panels = form.is_across() && !problem.layout.ends_reduced();
  steps.near = steps.wrapped = steps.is_block = Cursor(operands);
  for (int64_t field = Cursor::Addresses; field < Cursor::Addresses + operands; ++field) {
    const int64_t ahead = (steps.lane[field] < 0 ? -1 : 1) * (form.is_buffered ? kFarBytes : kMapBytes);
    steps.near[field] = has_panels ? steps.run[field] * panel_length : ahead;
    if (form.element_access[field - Cursor::Addresses].piece > 0) steps.near[field] += steps.lane[field] * form.width;
    steps.wrapped[field] = steps.run[field] * next_block;
  }
  aim_at_next_tile(surroundings, steps);
}

void aim_map_prefetches(const Stage& stage, const Surroundings& surroundings, Steps& steps) {
  for (int64_t field = Cursor::Addresses; field < Cursor::Addresses + std::ssize(stage.operands); ++field) {
    steps.near[field] = steps.lane[field] < 0 ? -kMapBytes : kMapBytes;
  }
  aim_at_next_tile(surroundings, steps);
}

}  // namespace tilefold::cpu
