#include "kernel/order.h"

#include <fmt/core.h>

#include <bit>

namespace tilefold {
namespace {

/// The width of the logical vector, whatever the processor's.
constexpr int64_t kLogicalVectorBytes = 64;
/// Leaves that lie in one stretch of memory.
constexpr int64_t kLongLeafSteps = 64;
/// Leaves whose every step is a stream of its own for the prefetcher to follow.
constexpr int64_t kShortLeafSteps = 16;
static_assert(kLongLeafSteps <= kMaxLeafSteps);

/// The innermost R axis with at least so many elements.
std::optional<int64_t> innermost_run(const Layout& layout, int64_t least_extent) {
  for (int64_t axis = layout.innermost_r(); axis > 0; axis -= 2) {
    if (layout.axes[axis].extent >= least_extent) return axis;
  }
  return std::nullopt;
}

Order tuned_order(const Layout& layout, int64_t width) {
  int64_t run_axis = innermost_run(layout, 2).value_or(layout.innermost_r());
  const int64_t run = layout.axes[run_axis].extent;
  if (run_axis == layout.rank() - 1 && run > kTinyRun) {
    const auto enough_lanes = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(run)));
    return {run_axis, run <= kSmallExtent ? std::min(width, enough_lanes) : width, kLongLeafSteps};
  }

  // Vectors lie across the outputs, unless those are too few to fill one and a long R axis can.
  const int64_t columns = layout.axes[layout.innermost_a()].extent;
  const int64_t long_run = 8 * width;
  if (columns < width && run <= kTinyRun) run_axis = innermost_run(layout, long_run).value_or(run_axis);
  if (columns < width && layout.axes[run_axis].extent >= long_run) {
    if (has_packed_columns(layout, run_axis)) return {run_axis, width, columns <= 4 ? kLongLeafSteps : kShortLeafSteps};
    if (columns <= 2) return {run_axis, width, kShortLeafSteps};
  }
  return {run_axis, 1, kShortLeafSteps};
}

}  // namespace

std::string Order::to_string() const {
  return fmt::format("leaves of {} steps in {} lanes along axis {}", leaf_steps, lanes, run_axis);
}

int64_t lane_bytes(const Kernel& kernel) {
  const Sweep& sweep = FoldThenStore::of(kernel).elements;
  int64_t widest = 1;
  for (const DType dtype : sweep.body.params) widest = std::max(widest, bytes_of(dtype));
  for (const Fold& fold : sweep.folds) {
    for (const LeafPass& pass : fold.reducer.passes) {
      for (const DType dtype : pass.monoid.dtypes()) widest = std::max(widest, bytes_of(dtype));
    }
  }
  return widest;
}

bool has_packed_columns(const Layout& layout, int64_t run_axis) {
  const Axis& columns = layout.axes.back();
  return run_axis == layout.rank() - 2 && columns.extent <= kSmallExtent &&
         std::ranges::equal(layout.axes[run_axis].stride_bytes, columns.stride_bytes,
                            [&](int64_t row, int64_t column) { return row == column * columns.extent; });
}

Order choose_order(const Kernel& kernel, const Layout& layout, std::optional<int64_t> leaf_steps) {
  Order order = tuned_order(layout, kLogicalVectorBytes / lane_bytes(kernel));
  order.leaf_steps = leaf_steps.value_or(order.leaf_steps);
  return order;
}

}  // namespace tilefold
