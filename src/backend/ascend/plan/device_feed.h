// Binds the stage after a matrix product to the sub-blocks of the product's Cubes. Freestanding, like the planner.
//
// If each of that stage's chunks needs only some rows, or some columns, of the product, then a block needs no other
// block's results. Its Cube computes a panel, and goes on to the next while each sub-block works on half of that one.
// Otherwise, or if that would be slower, all cores meet between the two stages.

#pragma once

#include "backend/ascend/plan/device_binding.h"
#include "backend/ascend/plan/device_product.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): the freestanding library has no more.
namespace tilefold {

/// How a stage walks through the product: its axes, outermost first, and the product's stride along each.
struct ProductWalk {
  constexpr void add(int64_t extent, int64_t stride, bool is_dealt) {
    if (extent == 1) return;
    if (is_dealt) {
      extents[dealt_rank] = extent;
      strides[dealt_rank++] = stride;
    } else {
      span += (extent - 1) * stride;
      least_stride = stride == 0 ? least_stride : solver::smaller(least_stride, stride);
    }
  }

  // The axes that the chunks are numbered along. The last is cut into pieces of `factor`.
  int dealt_rank = 0;
  int64_t extents[kMaxSpaceAxes] = {};
  int64_t strides[kMaxSpaceAxes] = {};
  int64_t factor = 1;
  // Of the other axes, which each chunk takes whole.
  int64_t span = 0;
  int64_t least_stride = INT64_MAX;
};

class Feeder {
 public:
  /// The arguments must outlive it. It changes the product's plan if that is to feed the stage.
  Feeder(ProductPlan& product, const DeviceLimits& limits) : product_(product), limits_(limits) {}

  /// The stage's `operand` reads the product from its start.
  StagePlan plan(const Pattern& pattern, const StageNeeds& needs, int operand, PlanWishes wishes) {
    return better_of(fed(pattern, needs, operand, wishes),
                     [&] { return StagePlanner(pattern, needs, limits_, wishes).plan(); });
  }

  /// A custom operation that must run whole is not fed: it waits for all of the product, and runs on sub-block 0.
  StagePlan plan(const StridedSpace& space, const BindingNeeds& needs, int operand) {
    const DeviceLimits limits = limits_when_fed();
    StagePlan plan = BindingPlanner(space, needs, limits).plan();
    ProductWalk walk;
    for (int axis = 0; axis < space.rank; ++axis)
      walk.add(space.extents[axis], space.strides[operand][axis],
               axis <= plan.data.a_split_axis && !space.is_reduced(axis));
    if (needs.is_bound) bind(walk, plan.data.a_chunk_length, plan);
    return better_of(plan, [&] { return BindingPlanner(space, needs, limits_).plan(); });
  }

  /// The plan of a stage that must be fed or not run at all. `cube_cycles` then has the product's part of its cycles.
  StagePlan plan_fed(const Pattern& pattern, const StageNeeds& needs, int operand, PlanWishes wishes) {
    StagePlan plan = fed(pattern, needs, operand, wishes);
    if (plan.is_fed) product_.tiling = fed_;
    if (!plan.is_fed) plan.outcome = StagePlan::Outcome::NoRoom;
    return plan;
  }
  double cube_cycles() const { return cube_cycles_; }

 private:
  /// A sub-block is worth starting only for a whole fractal.
  DeviceLimits limits_when_fed() const {
    const ProductTiling& tiling = product_.tiling;
    const int64_t lines = tiling.batches * solver::larger(tiling.rows, tiling.columns);
    DeviceLimits limits = limits_;
    limits.cores = solver::smaller(limits.cores, kSubBlocks * solver::chunks_in(lines, kSubBlocks * kFractalRows));
    return limits;
  }

  StagePlan fed(const Pattern& pattern, const StageNeeds& needs, int operand, PlanWishes wishes) {
    const DeviceLimits limits = limits_when_fed();
    wishes.deals_only_a = true;
    StagePlan plan = StagePlanner(pattern, needs, limits, wishes).plan();
    if (!plan.is_planned() || plan.is_empty) return plan;
    ProductWalk walk;
    walk.factor = plan.data.a_chunk_length;
    for (int axis = 0; axis < pattern.rank; ++axis) {
      walk.add(pattern.axes[axis].extent, pattern.stride(operand, axis),
               axis <= plan.data.a_split_axis && !pattern.axes[axis].is_reduced);
    }
    bind(walk, 1, plan);
    return plan;
  }

  template <class PlanAlone>
  StagePlan better_of(const StagePlan& fed, const PlanAlone& plan_alone) {
    const double waiting = product_.stage.cycles + kDeviceBarrierCycles;
    if (!fed.is_fed || fed.cycles > waiting) {
      const StagePlan alone = plan_alone();
      if (!fed.is_fed || (alone.is_planned() && waiting + alone.cycles < fed.cycles)) return alone;
    }
    product_.tiling = fed_;
    return fed;
  }

  /// Whether the result's batches, rows and columns lie one after another, so that an offset tells the line.
  bool is_dense() const {
    const ProductTiling& tiling = product_.tiling;
    const MatrixLayout& result = tiling.arrays[2];
    bool is_dense = result.row_stride == tiling.columns;
    for (int64_t axis = 0, stride = tiling.rows * tiling.columns; axis < kMaxBatchAxes;
         stride *= tiling.batch_shape[axis++])
      is_dense = is_dense && (tiling.batch_shape[axis] == 1 || result.batch_strides[axis] == stride);
    return is_dense;
  }

  /// Finds the lines that each chunk reads. The chunks must take all the lines, in order, and share none.
  bool find_lines(const ProductWalk& walk, Feed& feed) const {
    if (walk.dealt_rank == 0 || !is_dense()) return false;
    const int64_t columns = product_.tiling.columns;
    const int64_t matrix = product_.tiling.rows * columns;
    const int64_t extent = walk.extents[walk.dealt_rank - 1];
    const int64_t step = walk.strides[walk.dealt_rank - 1];
    const bool is_by_rows = step % columns == 0 && walk.span < step;
    const bool is_by_columns = step == 1 && extent == columns && walk.span < matrix &&
                               (walk.span == 0 || (walk.least_stride == columns && walk.span % columns == 0));
    if (!is_by_rows && !is_by_columns) return false;
    int64_t covered = is_by_rows ? step * extent : matrix;
    for (int axis = walk.dealt_rank - 2; axis >= 0; covered *= walk.extents[axis--]) {
      if (walk.strides[axis] != covered) return false;
    }
    const int64_t lines_per_step = is_by_rows ? step / columns : 1;
    feed.is_by_columns = is_by_rows ? 0 : 1;
    feed.lines_per_chunk = walk.factor * lines_per_step;
    feed.chunks_per_run = solver::chunks_in(extent, walk.factor);
    feed.lines_per_run = extent * lines_per_step;
    return covered == product_.tiling.batches * matrix;
  }

  /// Makes the plan a fed one, if its chunks allow. One of its tiles takes `tile_chunks` of them.
  void bind(const ProductWalk& walk, int64_t tile_chunks, StagePlan& plan) {
    fed_ = product_.tiling;
    Feed& feed = fed_.feed;
    if (!plan.is_planned() || !product_.stage.is_planned() || !find_lines(walk, feed)) return;
    feed.chunks = plan.data.a_chunk_count;
    fed_.blocks = static_cast<int32_t>(solver::chunks_in(plan.data.used_cores, kSubBlocks));
    fed_.tile_rows = solver::smaller(fed_.rows, kMaxTileRows);
    fed_.tile_columns = solver::smaller(fed_.columns, max_tile_columns(limits_));
    const int64_t tile_lines = feed.is_by_columns != 0 ? max_tile_columns(limits_) : kMaxTileRows;
    const int64_t per_core = solver::chunks_in(feed.chunks, kSubBlocks * fed_.blocks);
    feed.chunks_per_half =
        solver::smaller(solver::larger(tile_lines / kSubBlocks / feed.lines_per_chunk, tile_chunks), per_core);

    const int64_t panels = solver::chunks_in(per_core, feed.chunks_per_half);
    cube_cycles_ = cycles_of(panels, kSubBlocks * feed.chunks_per_half * feed.lines_per_chunk);
    // The quicker side hides behind the slower, but for one panel.
    const double longer = cube_cycles_ > plan.cycles ? cube_cycles_ : plan.cycles;
    plan.cycles = longer + (cube_cycles_ + plan.cycles - longer) / static_cast<double>(panels);
    plan.data.used_cores = kSubBlocks * fed_.blocks;
    plan.is_fed = true;
  }

  double cycles_of(int64_t panels, int64_t lines) const {
    const int64_t rows = fed_.feed.is_by_columns != 0 ? fed_.rows : lines;
    const int64_t columns = fed_.feed.is_by_columns != 0 ? lines : fed_.columns;
    const int64_t tile_rows = solver::smaller(rows, fed_.tile_rows);
    const int64_t tile_columns = solver::smaller(columns, fed_.tile_columns);
    return product_.cycles_for(panels * solver::chunks_in(rows, tile_rows) * solver::chunks_in(columns, tile_columns),
                               tile_rows, tile_columns);
  }

  ProductPlan& product_;
  const DeviceLimits& limits_;
  ProductTiling fed_ = {};
  double cube_cycles_ = 0;
};

/// Plans a cumulative sum along contiguous rows as their product with a triangle of ones. The pattern's operands are
/// the input and the result. The stage's plan is for scanning again the chunks that have an infinity or a NaN.
inline StagePlan plan_triangular(const Pattern& pattern, const StageNeeds& needs, const DeviceLimits& limits,
                                 ProductPlan& product) {
  // The product's work grows with the square of the length, and so does the triangle.
  constexpr int64_t kMaxLength = 1024;
  const Pattern bare = without_padding(pattern);
  const int run = bare.axes[0].is_reduced ? 0 : 1;
  const int64_t length = bare.axes[run].extent;
  if (bare.rank != 2 || !bare.axes[run].is_reduced || bare.axes[1 - run].is_reduced || length > kMaxLength)
    return {StagePlan::Outcome::NoRoom, {}};
  const int64_t extents[] = {bare.axes[1 - run].extent, length, length};
  const int64_t strides[][kMaxSpaceAxes] = {{bare.stride(0, 1 - run), 0, bare.stride(0, run)},
                                            {0, length, 1},
                                            {bare.stride(1, 1 - run), bare.stride(1, run), 0}};
  const StridedSpace space = {3, extents, 0b100, 3, strides};
  product = ProductPlanner(space, {needs.item_bytes, needs.item_bytes}, limits).plan();
  if (!product.stage.is_planned()) return product.stage;
  Feeder feeder(product, limits);
  StagePlan plan = feeder.plan_fed(pattern, needs, 1, {});
  const double checks = static_cast<double>(plan.data.big_core_chunks) *
                        (2 * kDeviceCopyCycles + static_cast<double>(plan.data.a_chunk_length) * kDeviceBurstCycles);
  const double writing =
      kDeviceCopyCycles * static_cast<double>(solver::chunks_in(length, solver::larger(plan.data.used_cores, 1)));
  plan.cycles = writing + kDeviceBarrierCycles + (feeder.cube_cycles() > checks ? feeder.cube_cycles() : checks);
  plan.workspace_bytes = length * length * needs.item_bytes;
  plan.has_rival = true;
  return plan;
}

}  // namespace tilefold
// NOLINTEND(modernize-avoid-c-arrays)
