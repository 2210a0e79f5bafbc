#include "kernel/order.h"

#include <cstdlib>

#include "scalar/promotion.h"

namespace tilefold {
namespace {

/// The width of the logical vector, whatever the processor's.
constexpr int64_t kLogicalVectorBytes = 64;
/// For leaves that are contiguous in memory.
constexpr int64_t kLongLeafSteps = 64;
/// For leaves in which every step is a separate stream for the prefetcher to follow.
constexpr int64_t kShortLeafSteps = 16;
/// Rows that are a multiple of kCacheWayBytes apart map to the same sets of an L1 cache, which can hold only kCacheWays
/// of them. These are the smallest values in common use. The host's own would make results depend on the machine.
constexpr int64_t kCacheWayBytes = 4096;
constexpr int64_t kCacheWays = 8;
/// This many accumulators keep a processor busy, and more would not fit its registers.
constexpr int64_t kAccumulators = 4;
/// In the unit of Function::cost.
constexpr int64_t kMaxCheapCombine = 4;
static_assert(kLongLeafSteps <= kMaxLeafSteps);

/// The innermost R axis with at least `min_extent` elements.
std::optional<int64_t> innermost_run(const Layout& layout, int64_t min_extent) {
  for (int64_t axis = layout.innermost_r(); axis > 0; axis -= 2) {
    if (layout.axes[axis].extent >= min_extent) return axis;
  }
  return std::nullopt;
}

/// On a short row, merging the lanes of its vector would cost more than filling them, so each lane takes a row of its
/// own. The shortest rows are transposed for that, and longer ones are rowwise. Gives nothing for long rows. The limits
/// were measured on sum, max, var, argmax and logsumexp.
std::optional<FoldOrder> short_row_order(const Stage& stage, const Layout& layout, int64_t width) {
  const int64_t run_axis = layout.rank() - 1;
  const Axis& run = layout.axes[run_axis];
  if (layout.reduced_count > run.extent && layout.axes[layout.innermost_a()].extent < width) return std::nullopt;

  const bool is_dense = run.stride_bytes[0] == bytes_of(stage.operands[0].dtype);
  const bool is_single = stage.state_dtypes().size() == 1;
  // A rowwise pass has two copies of the body. A state of one scalar gains at most a third, and only in cache, which is
  // not worth compiling a third kernel for plain sums.
  const bool may_be_rowwise = !is_single && lane_bytes(stage) >= 4 && stage.elements.body.cost() <= kMaxRepeatedCost;
  const int64_t short_length = (is_single ? 4 : 16) * width;
  if (is_dense && run.extent < (may_be_rowwise ? 6 * width : short_length))
    return FoldOrder{run_axis, 1, kLongLeafSteps};
  if (!may_be_rowwise || run.extent <= kSmallExtent || run.extent > short_length) return std::nullopt;
  return FoldOrder{.run_axis = run_axis, .leaf_steps = kMaxLeafSteps, .chains = width, .is_rowwise = true};
}

/// For a last axis that is reduced. If it is the only R axis, the A axes do not affect the order, so a row's
/// result does not depend on how many rows there are.
FoldOrder row_order(const Stage& stage, const Layout& layout, int64_t width) {
  if (const std::optional<FoldOrder> order = short_row_order(stage, layout, width)) return *order;
  const int64_t run_axis = layout.rank() - 1;
  const Axis& run = layout.axes[run_axis];
  const std::vector<DType> states = stage.state_dtypes();
  if (run.extent <= kSmallExtent) return {run_axis, std::min(width, ceil_power_of_two(run.extent)), kLongLeafSteps};
  // Every lane ends with a state. If that is far wider than an element, a lane must take many steps to be worth it.
  constexpr int64_t kMinWideStateSteps = 32;
  const bool widens = bytes_of(std::ranges::max(states, {}, bytes_of)) >= 4 * lane_bytes(stage);
  const int64_t worthwhile = floor_power_of_two(std::max(run.extent / kMinWideStateSteps, kSmallExtent));
  return {run_axis, widens ? std::min(width, worthwhile) : width, kLongLeafSteps};
}

/// The rows in a leaf that runs down columns. Narrow rows take little cache, so a leaf can have more of them.
int64_t steps_down_columns(const Stage& stage, const Axis& run) {
  const int64_t row_bytes = run.stride_bytes[0];
  // Finishing and merging a leaf of a variance, say, costs as much as many of its steps, so its leaves are longer.
  const auto merges_slowly = [](const Fold& fold) { return fold.reducer.monoid.combine.cost() > kMaxCheapCombine; };
  const int64_t stretch = std::ranges::any_of(stage.folds(), merges_slowly) ? 2 : 1;
  if (row_bytes % kCacheWayBytes == 0) return stretch * kCacheWays;
  // Each wide row of each operand is a stream of memory, and a core follows only so many.
  const auto is_wide = [](int64_t stride) { return std::abs(stride) > kCacheWayBytes; };
  if (std::ranges::count_if(run.stride_bytes, is_wide) > 1) return kShortLeafSteps / 2;
  const int64_t rows_in_half_the_cache = kCacheWays * kCacheWayBytes / 2 / std::abs(row_bytes);
  return std::clamp(floor_power_of_two(rows_in_half_the_cache), stretch * kShortLeafSteps, kLongLeafSteps);
}

/// How far apart the elements of a run lie, in the first operand that moves along it.
int64_t run_stride_bytes(const Axis& run) {
  const auto moving = std::ranges::find_if(run.stride_bytes, std::identity());
  return moving == run.stride_bytes.end() ? 0 : std::abs(*moving);
}

int64_t scalars_of(const Reducer& reducer) {
  int64_t count = 0;
  for (const LeafPass& pass : reducer.passes) count = std::max(count, std::ssize(pass.monoid.identity));
  return count;
}

bool has_exact_leaves(const Stage& stage) {
  return std::ranges::all_of(stage.folds(), [](const Fold& fold) {
    const auto rounds = [](const LeafPass& pass) { return std::ranges::any_of(pass.monoid.dtypes(), is_float); };
    return fold.reducer.reads_position() || std::ranges::none_of(fold.reducer.passes, rounds);
  });
}

FoldOrder tuned_order(const Stage& stage, const Layout& layout) {
  const int64_t width = kLogicalVectorBytes / lane_bytes(stage);
  int64_t run_axis = innermost_run_axis(layout);
  // A pairwise fold has enough accumulators without lanes or chains, and no first cache holds the states of its tile.
  if (is_pairwise(stage, layout)) return {run_axis, 1, kMaxLeafSteps, 1};
  // Lanes and chains reorder elements, which needs a commutative fold.
  if (!stage.is_commutative()) return {run_axis, 1, kLongLeafSteps, 1};
  if (picks_rows(stage, layout) && !layout.ends_reduced()) return {run_axis, 1, kLongLeafSteps / 2, 1};
  const int64_t run = layout.axes[run_axis].extent;
  if (run_axis == layout.rank() - 1 && run > kTinyRun) return row_order(stage, layout, width);

  // Vectors lie across the outputs, unless those are too few to fill one and a long R axis can.
  const int64_t columns = layout.axes[layout.innermost_a()].extent;
  const int64_t long_run = 8 * width;
  if (columns < width && run <= kTinyRun) run_axis = innermost_run(layout, long_run).value_or(run_axis);
  // More columns are packed too if their last vector would be mostly empty. The merging of lanes then takes longer runs
  // to pay for itself.
  const bool is_narrow = columns < width && columns <= kSmallExtent;
  const bool wastes_lanes = 5 * ceil_align(columns, width) > 7 * columns;
  const int64_t rows = layout.axes[run_axis].extent;
  if (has_packed_columns(layout, run_axis) && (is_narrow ? rows >= long_run : wastes_lanes && rows >= 32 * long_run))
    return {run_axis, width, columns <= 4 ? kLongLeafSteps : kLongLeafSteps / 2};
  if (is_narrow && columns <= 2 && rows >= long_run) return {run_axis, width, kShortLeafSteps};
  return {run_axis, 1,
          run_axis == layout.rank() - 1 ? kShortLeafSteps : steps_down_columns(stage, layout.axes[run_axis])};
}

}  // namespace

int64_t FoldOrder::chain_at(int64_t position) const {
  if (!is_rowwise) return position;
  int64_t reversed = 0;
  for (int64_t bit = 1; bit < chains; bit *= 2) reversed = 2 * reversed + ((position & bit) != 0 ? 1 : 0);
  return reversed;
}

int64_t lane_bytes(const Stage& stage) {
  const Sweep& sweep = stage.main_sweep();
  int64_t widest = 1;
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    if (sweep.touches(i) || (stage.has_scan() && !stage.operands[i].is_index()))
      widest = std::max(widest, bytes_of(stage.operands[i].dtype));
  }
  for (const Fold& fold : stage.folds()) {
    for (const LeafPass& pass : fold.reducer.passes) {
      for (const DType dtype : pass.monoid.dtypes()) widest = std::max(widest, bytes_of(dtype));
    }
  }
  return widest;
}

int64_t leaf_scalars(const Stage& stage) {
  int64_t total = 0;
  for (const Fold& fold : stage.folds()) total += scalars_of(fold.reducer);
  return total;
}

int64_t chained_scalars(const Stage& stage) {
  int64_t total = 0;
  for (const Fold& fold : stage.folds()) total += fold.reducer.needs_chains ? scalars_of(fold.reducer) : 0;
  return total;
}

bool has_packed_columns(const Layout& layout, int64_t run_axis) {
  const Axis& columns = layout.axes.back();
  return run_axis == layout.rank() - 2 && columns.extent <= kMaxPackedColumns &&
         std::ranges::equal(layout.axes[run_axis].stride_bytes, columns.stride_bytes,
                            [&](int64_t row, int64_t column) { return row == column * columns.extent; });
}

bool picks_rows(const Stage& stage, const Layout& layout) {
  const Axis& columns = layout.axes[layout.innermost_a()];
  bool has_rows = false;
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    const Operand& operand = stage.operands[i];
    if (columns.stride_bytes[i] == 0 || operand.is_output) continue;
    if (!operand.is_address && is_integer(operand.dtype)) return false;
    has_rows = has_rows || operand.is_address;
  }
  return has_rows && columns.extent > kSmallExtent;
}

bool is_pairwise(const Stage& stage, const Layout& layout) {
  if (!stage.has_folds() || layout.innermost_a() < 2) return false;
  const Axis& columns = layout.axes[layout.innermost_a()];
  const Axis& rows = layout.axes[layout.innermost_a() - 2];
  if (picks_rows(stage, layout)) return false;
  const auto moves = [](const Axis& axis) {
    return axis.extent >= kMinPairwiseExtent && std::ranges::any_of(axis.stride_bytes, std::identity());
  };
  return moves(rows) && moves(columns) &&
         std::ranges::equal(rows.stride_bytes, columns.stride_bytes,
                            [](int64_t down, int64_t along) { return down == 0 || along == 0; });
}

int64_t innermost_run_axis(const Layout& layout) { return innermost_run(layout, 2).value_or(layout.innermost_r()); }

FoldOrder choose_fold_order(const Stage& stage, const Layout& layout, std::optional<int64_t> steps) {
  FoldOrder order = tuned_order(stage, layout);
  if (order.chains > 1 && !order.is_rowwise) {
    order.chains =
        floor_power_of_two(std::max<int64_t>(kAccumulators / std::max<int64_t>(chained_scalars(stage), 1), 1));
    // Merging the chains of a position costs as much as a few steps.
    if (stage.reads_position() && order.leaf_steps <= kShortLeafSteps && has_exact_leaves(stage)) order.chains = 1;
    // A long chain loses digits.
    order.leaf_steps = std::min(order.leaf_steps, order.chains * kLongLeafSteps / 2);
    // Finishing a leaf is expensive if its state is wide, and a leaf that never rounds can be long at no loss.
    if (order.run_axis == layout.rank() - 1 && layout.axes.back().extent > kTinyRun && has_exact_leaves(stage))
      order.leaf_steps = kMaxLeafSteps;
  }
  order.leaf_steps = steps.value_or(order.leaf_steps);
  return order;
}

ScanOrder choose_scan_order(const Scanner& scanner, const Layout& layout, std::optional<int64_t> steps) {
  constexpr int64_t kMaxLanes = 16;
  // Rows of fewer steps are quicker to transpose than to scan within a register.
  constexpr int64_t kMinSteps = 4;
  constexpr int64_t kMinWideRowBytes = 4096;
  const int64_t widest = bytes_of(std::ranges::max(scanner.monoid.dtypes(), {}, bytes_of));
  const int64_t lanes = std::min(kLogicalVectorBytes / widest, kMaxLanes);
  // A cheap monoid costs less in the network than its elements would to transpose.
  const bool is_costly = scanner.monoid.combine.cost() > kMaxCheapCombine;
  // A costly one is quicker still with a row in each lane. A lone row then has only one lane, which limits the length.
  constexpr int64_t kMaxLoneRowCost = 40'000;
  const int64_t long_row = std::max(kMinSteps * lanes, is_costly && !steps ? kMaxLoneRowCost / scanner.cost() : 0);
  ScanOrder order{.run_axis = innermost_run_axis(layout), .interval_steps = steps.value_or(kShortLeafSteps)};
  const Axis& run = layout.axes[order.run_axis];
  if (scanner.is_sequential) {
    order.interval_steps = 1;
  } else if (layout.ends_reduced() ? run.extent < long_row : run_stride_bytes(run) >= kMinWideRowBytes) {
    order.interval_steps = steps.value_or(kPieceSteps);
  } else if (layout.ends_reduced()) {
    order.lanes = lanes;
    order.has_stretches = is_costly && order.interval_steps >= ScanOrder::kMinStretch;
  }
  return order;
}

ScatterOrder choose_scatter_order(const Layout& layout, int64_t groups) {
  // Clearing and merging a table must cost little compared with filling it, and all the tables must fit little memory.
  constexpr int64_t kMinPartLength = 8192;
  // A core takes up to four parts together.
  constexpr int64_t kMaxParts = 512;
  const int64_t elements = layout.reduced_count;
  const int64_t max_states = std::max(int64_t{1} << 18, elements / 8);
  const int64_t max_parts = std::clamp<int64_t>(max_states / (groups + 1), 2, kMaxParts);
  int64_t worthwhile = std::min(elements / kMinPartLength, elements / 2 / (groups + 1));
  // A short table of many columns has work for several cores too, and cutting its rows apart would be slower.
  constexpr int64_t kMinPartElements = 1 << 17;
  if (!layout.ends_reduced()) {
    worthwhile = std::max(
        worthwhile, std::min(elements * layout.axes.back().extent / kMinPartElements, elements / 64 / (groups + 1)));
  }
  const int64_t length =
      std::max<int64_t>(ceil_div(elements, floor_power_of_two(std::clamp<int64_t>(worthwhile, 1, max_parts))), 1);
  return {innermost_run_axis(layout), length, std::max<int64_t>(ceil_div(elements, length), 1)};
}

}  // namespace tilefold
