#include "backend/cpu/abi.h"
#include "backend/cpu/plan/costs.h"
#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {
namespace {

/// A body that costs more is not run again for each pass over a leaf.
constexpr int64_t kMaxRerunCost = 8;
/// Shorter rows of a pairwise fold take a few cache lines, and are read where they lie.
constexpr int64_t kMinCopiedRun = 48;

/// Each vector of columns that is loaded serves this many rows. A light body leaves most registers to the states.
int64_t block_rows(const Problem& problem) {
  const Stage& stage = *problem.stage;
  const int64_t rows = problem.layout.axes[problem.layout.innermost_a() - 2].extent;
  const bool wastes_rows = ceil_align(rows, 6) > ceil_align(rows, 4) * 6 / 5;
  return leaf_scalars(stage) == 1 && stage.elements.body.cost() <= 2 && !wastes_rows ? 6 : 4;
}

/// A wider block reuses each load of a row's element more often. It is limited by the registers, and must not lie
/// mostly past the last column.
int64_t block_width(const Problem& problem, const Target& target) {
  const Stage& stage = *problem.stage;
  const int64_t for_states = registers_for_states(target);
  const int64_t lanes = target.vector_bytes / lane_bytes(stage);
  const int64_t states =
      block_rows(problem) * leaf_scalars(stage) * (stage.elements.body.cost() > kMaxRerunCost ? 2 : 1);
  const int64_t columns = problem.layout.axes[problem.layout.innermost_a()].extent;
  int64_t width = std::min(lanes * floor_power_of_two(std::max<int64_t>(for_states / states, 1)), kCapacityUnit);
  while (width > lanes && ceil_align(columns, width) > ceil_align(columns, width / 2) * 6 / 5) width /= 2;
  return std::min(width, ceil_power_of_two(columns));
}

/// A copy has no stride that crowds the sets of the cache, and saves repeating what is computed from a row alone. It
/// pays only if several strips read it.
FoldBlocked blocked_loop(const Problem& problem, int64_t width) {
  using enum FoldBlocked::RowCopy;
  const Stage& stage = *problem.stage;
  const Layout& layout = problem.layout;
  const Axis& run = layout.axes[problem.order_as<FoldOrder>().run_axis];
  const Axis& rows = layout.axes[layout.innermost_a() - 2];
  FoldBlocked loop{block_rows(problem)};
  if (layout.axes[layout.innermost_a()].extent <= width || run.extent < kMinCopiedRun) return loop;
  loop.row_copy = AlongRun;
  for (int64_t i = 0; stage.elements.loads(i); ++i) {
    const bool is_transposed =
        rows.stride_bytes[i] != 0 && std::abs(rows.stride_bytes[i]) < std::abs(run.stride_bytes[i]);
    if (is_transposed) loop.row_copy = AcrossRows;
  }
  for (int64_t i = 0; stage.elements.loads(i); ++i)
    loop.row_access.push_back(access_for(stage, loop.row_copy == AlongRun ? run : rows, i, -1, kMaxShuffledStep));
  return loop;
}

/// A step down the columns takes two registers if the chains fit, so that one's arithmetic hides the other's latency.
/// More than a cache line of each row pays only for many columns that are in cache. A vector across rows has at least 8
/// lanes if two registers can hold them.
int64_t across_width(const Problem& problem, const Target& target, bool reads_memory) {
  constexpr int64_t kMinWideRowBytes = 2048;
  const Stage& stage = *problem.stage;
  const Layout& layout = problem.layout;
  const int64_t lane = lane_bytes(stage);
  if (layout.ends_reduced()) return target.vector_bytes * (target.vector_bytes < 8 * lane ? 2 : 1) / lane;
  const int64_t accumulators =
      leaf_scalars(stage) + chained_scalars(stage) * (problem.order_as<FoldOrder>().chains - 1);
  if (picks_rows(stage, layout)) return width_of_picked_rows(problem, target, accumulators);
  const int64_t columns = layout.axes[layout.innermost_a()].extent;
  int64_t bytes = target.vector_bytes * (2 * accumulators <= registers_for_states(target) ? 2 : 1);
  if (reads_memory || columns * lane < kMinWideRowBytes) bytes = std::min(bytes, kCacheLineBytes);
  const int64_t width = std::min(bytes / lane, kCapacityUnit);
  return columns > kSmallExtent ? width : std::min(width, ceil_power_of_two(std::max<int64_t>(columns, 4)));
}

bool needs_buffering(const Stage& stage) {
  const bool has_passes =
      std::ranges::any_of(stage.folds(), [](const Fold& fold) { return fold.reducer.passes.size() > 1; });
  return stage.elements.body.cost() > (has_passes ? kMaxRerunCost : kMaxRepeatedCost);
}

int64_t step_cost(const Stage& stage) {
  int64_t cost = needs_buffering(stage) ? 0 : stage.elements.body.cost();
  for (const Fold& fold : stage.folds()) cost += fold.reducer.passes.back().lift.cost();
  return cost;
}

/// Columns that come from memory gain more from several streams, unless they are tiny.
std::optional<int64_t> unrolled_run(const Problem& problem, bool reads_memory) {
  const auto& order = problem.order_as<FoldOrder>();
  const int64_t run = problem.layout.axes[order.run_axis].extent;
  const bool is_short = order.run_axis == problem.layout.rank() - 1
                            ? run <= kSmallExtent
                            : run > 0 && run <= (reads_memory ? kTinyRun : kSmallExtent);
  const bool may_unroll = problem.stage->elements.body.cost() <= kMaxRepeatedCost && run <= order.leaf_elements();
  return is_short && may_unroll ? std::optional(run) : std::nullopt;
}

/// Whether a leaf of all the columns is contiguous, and no vector of states spills into those of another row.
bool has_narrow_columns(const Problem& problem, int64_t width) {
  constexpr int64_t kMaxRowBytes = 2048;
  const Layout& layout = problem.layout;
  const int64_t columns = layout.axes.back().extent;
  const int64_t row_bytes = columns * bytes_of(problem.stage->operands[0].dtype);
  return !layout.ends_reduced() && layout.axes[problem.order_as<FoldOrder>().run_axis].stride_bytes[0] == row_bytes &&
         row_bytes <= kMaxRowBytes && (columns % width == 0 || columns == layout.output_count);
}

/// A core reads about four streams of main memory a third faster than one. Each stream needs registers of its own, so
/// only a fold that waits for memory gains. The streams of each loop are chosen here.
class StreamChooser {
 public:
  StreamChooser(const Problem& problem, bool reads_memory) : stage_(*problem.stage), lane_(lane_bytes(stage_)) {
    const Axis& run = problem.layout.axes[problem.order_as<FoldOrder>().run_axis];
    for (int64_t i = 0; stage_.elements.loads(i); ++i) {
      if (run.stride_bytes[i] != 0) read_ += bytes_of(stage_.operands[i].dtype);
    }
    may_gain_ = reads_memory && !unrolled_run(problem, reads_memory) && read_ > 0 && read_ <= 2 * lane_ &&
                !is_pairwise(stage_, problem.layout);
  }

  /// For leaves that lie along the last axis.
  int64_t along_rows() const {
    if (!may_gain_) return 1;
    if (is_light(stage_)) return read_ == lane_ ? 4 : 2;
    const std::vector<Fold>& folds = stage_.folds();
    return folds.size() == 1 && !folds[0].mask && folds[0].reducer.reads_position() && !needs_buffering(stage_) ? 2 : 1;
  }

  /// For leaves down a few columns, which are contiguous. Wide columns are many streams already.
  int64_t down_narrow_columns() const { return may_gain_ && read_ == lane_ && is_light(stage_) ? 2 : 1; }

 private:
  const Stage& stage_;
  int64_t lane_;
  int64_t read_ = 0;  ///< The bytes that are loaded for each element.
  bool may_gain_ = false;
};

/// The form without its accesses.
FoldForm choose_fold_loop(const Problem& problem, const Tiling& tiling, const Target& target, bool reads_memory) {
  const Stage& stage = *problem.stage;
  const Layout& layout = problem.layout;
  const auto& order = problem.order_as<FoldOrder>();
  if (order.is_rowwise) return {{FoldRowwise{order.chains}}, target.vector_bytes / lane_bytes(stage), order.leaf_steps};

  LeafLoop leaf{.chains = order.chains, .is_buffered = needs_buffering(stage)};
  if (tiling.may_specialise) leaf.unrolled_run = unrolled_run(problem, reads_memory);
  leaf.pairs_chains = order.chains > 1 && step_cost(stage) >= kExponentialCost;
  const StreamChooser streams(problem, reads_memory);
  if (order.has_lanes()) {
    if (layout.axes.back().extent > 1 && has_packed_columns(layout, order.run_axis)) {
      leaf.streams = streams.down_narrow_columns();
      return {{FoldPacked{leaf}}, order.lanes, order.leaf_steps};
    }
    if (order.run_axis == layout.rank() - 1) leaf.streams = streams.along_rows();
    return {{FoldAlong{leaf}}, order.lanes, order.leaf_steps};
  }
  if (order.chains == 1 && !leaf.is_buffered && is_pairwise(stage, layout) && has_several_rows(layout, tiling)) {
    const int64_t width = block_width(problem, target);
    return {{blocked_loop(problem, width)}, width, order.leaf_steps};
  }
  const int64_t width = across_width(problem, target, reads_memory);
  if (has_narrow_columns(problem, width)) leaf.streams = streams.down_narrow_columns();
  return {{FoldAcross{leaf}}, width, order.leaf_steps};
}

Access element_access(const Problem& problem, const FoldForm& form, int64_t operand) {
  const Stage& stage = *problem.stage;
  const Axis& run = problem.layout.axes[problem.order_as<FoldOrder>().run_axis];
  const Axis& columns = problem.layout.axes[problem.layout.innermost_a()];
  const auto along = [&](const Axis& axis) { return access_for(stage, axis, operand, -1, kMaxShuffledStep); };
  // If each lane has a dense row, the rows are loaded as they lie, and then rearranged.
  const auto across = [&](std::optional<int64_t> unrolled) -> Access {
    const int64_t item_bytes = bytes_of(stage.operands[operand].dtype);
    const bool is_dense = run.stride_bytes[operand] == item_bytes && !stage.operands[operand].is_index();
    if (is_dense && columns.stride_bytes[operand] == 0) return {.step = 0, .is_dense_factor = true};
    if (!is_dense || &run != &problem.layout.axes.back()) return along(columns);
    if (unrolled && *unrolled <= kTinyRun && columns.stride_bytes[operand] == *unrolled * item_bytes)
      return {.step = unrolled, .is_interleaved = true};
    const int64_t piece =
        floor_power_of_two(std::min({run.extent, form.leaf_steps, form.width, kPieceBytes / item_bytes}));
    return piece > 1 ? Access{.piece = piece} : along(columns);
  };
  return form.loop.visit([&](const OneOf<FoldAlong, FoldRowwise> auto&) { return along(run); },
                         [&](const FoldPacked&) { return along(columns); },
                         [&](const FoldAcross& own) { return across(own.leaf.unrolled_run); },
                         [&](const FoldBlocked&) { return across({}); });
}

}  // namespace

bool is_light(const Stage& stage) {
  const auto has_one_pass = [](const Fold& fold) {
    return fold.reducer.passes.size() == 1 && !fold.mask && !fold.reducer.reads_position();
  };
  return std::ranges::all_of(stage.folds(), has_one_pass) && stage.elements.body.cost() < kMaxRerunCost;
}

FoldForm choose_fold_form(const Problem& problem, const Tiling& tiling, const Target& target, bool reads_memory) {
  const Stage& stage = *problem.stage;
  const Layout& layout = problem.layout;
  FoldForm form = choose_fold_loop(problem, tiling, target, reads_memory);
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    form.element_access.push_back(stage.elements.loads(i) ? element_access(problem, form, i) : Access{0});
    const bool is_lone_output = stage.operands[i].is_output && layout.output_count == 1;
    form.output_access.push_back(is_lone_output ? Access{1} : access_for(stage, layout.output_axes.back(), i, 0, 1));
  }
  return form;
}

}  // namespace tilefold::cpu
