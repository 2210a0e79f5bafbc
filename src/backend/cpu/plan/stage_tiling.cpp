#include "backend/cpu/plan/stage_tiling.h"

#include <algorithm>

#include "backend/cpu/plan/costs.h"
#include "backend/cpu/plan/sort_tiling.h"
#include "support/arithmetic.h"

namespace tilefold {
namespace {

/// The scratch of all cores together, which keeps a call's memory small. Many cores get more, since their tiles would
/// otherwise be too small to pay for themselves.
constexpr int64_t kMaxLocalBytesInAll = int64_t{4} << 20;
constexpr int64_t kLeastLocalBytes = int64_t{256} << 10;
/// The cost of storing and then merging one byte of a leaf's state, and the extra cost if it leaves the first cache.
constexpr double kNearStateCost = 0.5;
constexpr double kFarStateCost = 0.5;
/// The maximum width of a tile of a pairwise fold, which leaves room for many rows.
constexpr int64_t kPanelBytes = 512;
/// With fewer rows than this, the fold waits for memory, so its panels widen to be read in longer runs.
constexpr int64_t kManyRows = 32;
constexpr int64_t kMaxWidening = 8;
/// The rows of such a tile are a multiple of this, so that blocks of 4 or of 6 rows fill it.
constexpr int64_t kPanelRows = 12;
/// A stage is specialised from 2,048 elements on, if a core is started for each 256 KiB.
constexpr int64_t kCoreBytesPerSpecialisedElement = 128;

/// The extents that the solver works with. An R axis is counted in the items of its tree, so the run axis in leaves.
std::vector<int64_t> items_of(const Problem& problem, const FoldOrder& order) {
  std::vector<int64_t> items = extents_of(problem.layout);
  for (int64_t axis = 1; axis < problem.layout.rank(); axis += 2) items[axis] = order.item_count(problem.layout, axis);
  if (is_pairwise(*problem.stage, problem.layout)) {
    int64_t& columns = items[problem.layout.innermost_a()];
    const int64_t rows = items[problem.layout.innermost_a() - 2];
    const int64_t widening = floor_power_of_two(std::clamp<int64_t>(kManyRows / rows, 1, kMaxWidening));
    columns = std::min(columns, widening * kPanelBytes / lane_bytes(*problem.stage));
  }
  return items;
}

/// The cost model of a fold. A map counts as a fold of one element with no state. Besides the tile's extents, there is
/// a variable for the number of tasks per core that splitting aims at.
class FoldModel {
 public:
  FoldModel(const Problem& problem, const FoldOrder& order, const Platform& platform)
      : layout_(problem.layout),
        order_(order),
        items_(items_of(problem, order)),
        space_(items_.data(), static_cast<int>(layout_.rank())),
        work_(problem.stage->work()),
        cores_(cores_for(work_, platform)),
        local_bytes_(std::min(platform.local_bytes, std::max(kMaxLocalBytesInAll / cores_, kLeastLocalBytes))),
        slot_bytes_(order_.lanes * total_bytes(problem.stage->state_dtypes())),
        item_bytes_(bytes_of(problem.stage->operands[0].dtype)),
        leaves_(items_[1] * space_.inner_size(1)),
        is_pairwise_(is_pairwise(*problem.stage, layout_)),
        panels_(ceil_div(layout_.axes[layout_.innermost_a()].extent, items_[layout_.innermost_a()])),
        stretch_cost_(cost_of_a_stretch(work_ / static_cast<double>(cores_), platform,
                                        order_.has_lanes() && layout_.ends_reduced())),
        variables_(space_.variables(cores_)),
        tasks_slot_(variables_.count++) {
    // Chunks of R must be subtrees. Many rows share each block of a pairwise fold, whose tile is one leaf deep.
    for (int slot = kReduced; slot < tasks_slot_; slot += 2) {
      variables_.slots[slot].doubles = true;
      if (is_pairwise_) variables_.slots[slot].max = 1;
    }
    // Columns that share a vector or a cache line stay together.
    solver::Variable& columns = variables_.slots[space_.slot_of(layout_.innermost_a())];
    if (is_pairwise_) {
      columns.min = columns.max;
      align(variables_.slots[space_.slot_of(layout_.innermost_a() - 2)], kPanelRows);
    } else if (!order_.has_lanes()) {
      align(columns, ceil_div(std::max(platform.vector_bytes, platform.cache_line_bytes), lane_bytes(*problem.stage)));
    } else if (has_packed_columns(layout_, order_.run_axis)) {
      columns.min = columns.max;
    }
    const int64_t max_tasks = cores_ > 1 && leaves_ > 1 ? kMaxTasksPerCore : 1;
    variables_.slots[tasks_slot_] = {.extent = max_tasks, .max = max_tasks, .doubles = true, .is_local = false};
  }

  const solver::Variables& variables() const { return variables_; }

  bool fits(const solver::Point& tile) const {
    const double share = static_cast<double>(space_.size(tile, kKept)) / static_cast<double>(layout_.output_count);
    if (slot_bytes_ == 0) return work_ * share <= kMaxTileCost;
    const double block_bytes = static_cast<double>(space_.size(tile, kKept)) * static_cast<double>(slot_bytes_);
    const int64_t leaves = space_.size(tile, kReduced);
    // The tree is counted at its deepest, so that a larger tile never fits better.
    return block_bytes * static_cast<double>(leaves) <= static_cast<double>(local_bytes_) / 4 &&
           block_bytes * static_cast<double>(ceil_log2(leaves_)) <= static_cast<double>(local_bytes_);
  }

  double cost(const solver::Point& tile) const {
    const auto outputs = static_cast<double>(space_.size(tile, kKept));
    const int64_t a_loops = space_.loop_count(tile, kKept) * panels_;
    const int64_t r_loops = space_.loop_count(tile, kReduced);
    const Cut subtree = subtree_cut(tile, a_loops, r_loops);
    const int64_t subtrees = space_.loop_count(subtree);

    const double block_bytes = outputs * static_cast<double>(slot_bytes_);
    const double spilled =
        overflow_share(block_bytes * static_cast<double>(space_.size(tile, kReduced)), kFirstCacheBytes);
    const double state_bytes = static_cast<double>(layout_.output_count) * static_cast<double>(leaves_ * slot_bytes_);
    const double partials = subtrees > 1 ? static_cast<double>(subtrees) * block_bytes * kPartialCost : 0;
    double work = work_ + stretch_cost(tile) + state_bytes * (kNearStateCost + spilled * kFarStateCost);
    if (is_pairwise_)
      work += work_ * kPairwiseSetupRows * static_cast<double>(space_.in_tile(tile, layout_.innermost_a())) / outputs;
    work += static_cast<double>(a_loops) *
            (static_cast<double>(r_loops) * kTileCost + static_cast<double>(subtrees) * kTaskCost + partials);

    const double share = outputs / static_cast<double>(layout_.output_count) *
                         static_cast<double>(subtree.factor * space_.inner_size(subtree.axis)) /
                         static_cast<double>(leaves_);
    // One core merges a tile's partial states.
    return makespan(work, a_loops * subtrees, share, cores_) + partials / 2;
  }

  Tiling describe(Solution solution) const {
    const solver::Point tile = solution.point;
    Tiling tiling{.key = {}, .data = space_.describe(tile), .solution = std::move(solution)};
    TilingData& data = tiling.data;
    if (panels_ > 1) tiling.panel_columns = items_[layout_.innermost_a()];
    data.a_total = layout_.output_count;
    data.a_chunk_count *= panels_;
    deal_to_cores(data, cores_);
    if (slot_bytes_ == 0) return tiling;

    data.r_chunk_length = data.r_padded_chunk_length = in_elements(space_.cut_of(tile, kReduced));
    data.r_inner_size = 1;
    for (int64_t axis = data.r_split_axis + 2; axis < layout_.rank(); axis += 2)
      data.r_inner_size *= layout_.axes[axis].extent;
    data.output_buffer_bytes = space_.size(tile, kKept) * slot_bytes_;
    data.element_buffer_bytes = space_.size(tile, kReduced) * data.output_buffer_bytes;
    data.tree_buffer_bytes = ceil_log2(data.r_chunk_count) * data.output_buffer_bytes;
    tiling.local = {{"states of leaves", data.element_buffer_bytes}, {"cache tree", data.tree_buffer_bytes}};

    const Cut subtree = subtree_cut(tile, data.a_chunk_count, data.r_chunk_count);
    if (space_.loop_count(subtree) == 1) return tiling;
    tiling.key.is_group = true;
    data.r_group_count = space_.loop_count(subtree);
    data.r_group_axis = subtree.axis;
    data.r_group_length = in_elements(subtree);
    data.used_cores = std::min(cores_, data.a_chunk_count * data.r_group_count);
    tiling.workspace_bytes = data.a_chunk_count * data.r_group_count * data.output_buffer_bytes;
    return tiling;
  }

 private:
  int64_t in_elements(Cut cut) const {
    return std::min(cut.factor * order_.item_elements(cut.axis), layout_.axes[cut.axis].extent);
  }

  /// The coarsest cut of R into subtrees that gives every core enough tasks, but never finer than the tile. Without
  /// splitting there is one subtree.
  Cut subtree_cut(const solver::Point& tile, int64_t a_loops, int64_t r_loops) const {
    if (cores_ == 1 || r_loops == 1 || a_loops >= cores_ * tile[tasks_slot_]) return {1, items_[1]};
    // Every task leaves a partial state in the workspace.
    const int64_t max_tasks = std::max(2 * cores_, kMaxLocalBytesInAll / 4 / (space_.size(tile, kKept) * slot_bytes_));
    const int64_t wanted = ceil_div(std::min(cores_ * tile[tasks_slot_], max_tasks), a_loops);
    if (wanted == 1) return {1, items_[1]};
    const Cut finest = space_.cut_of(tile, kReduced);
    Cut cut{1, 1};
    while (cut.axis < finest.axis && space_.loop_count(cut) < wanted) cut.axis += 2;
    cut.factor = floor_power_of_two(std::max<int64_t>(space_.loop_count(cut) / wanted, 1));
    if (cut.axis == finest.axis) cut.factor = std::max(cut.factor, finest.factor);
    return cut;
  }

  /// The cost of jumping between contiguous stretches of the first operand. They end at the innermost axis that is cut.
  double stretch_cost(const solver::Point& tile) const {
    if (is_pairwise_) return 0;
    int64_t axis = layout_.rank() - 1;
    double stretch = 1;
    for (; axis >= 0 && space_.in_tile(tile, axis) == items_[axis]; --axis)
      stretch *= static_cast<double>(layout_.axes[axis].extent);
    if (axis < 0) return 0;
    stretch *= static_cast<double>(in_elements({axis, space_.in_tile(tile, axis)}));
    // If the tile is a single stretch, the next tile continues where it ends.
    bool is_single = order_.run_axis >= axis;
    for (int64_t outer = 0; outer < axis; ++outer) is_single = is_single && space_.in_tile(tile, outer) == 1;
    if (is_single && Layout::is_reduced(axis)) return 0;
    return static_cast<double>(layout_.output_count) * static_cast<double>(layout_.reduced_count) / stretch *
           stretch_cost_;
  }

  const Layout& layout_;
  FoldOrder order_;
  std::vector<int64_t> items_;
  TileSpace space_;
  double work_;
  int64_t cores_;
  int64_t local_bytes_;
  int64_t slot_bytes_;  ///< The state of one output. A map has none.
  int64_t item_bytes_;
  int64_t leaves_;  ///< Of one output.
  bool is_pairwise_;
  int64_t panels_;
  double stretch_cost_;
  solver::Variables variables_;
  int tasks_slot_;
};

}  // namespace

Tiling tile_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice) {
  if (problem.layout.emptiness != Emptiness::None) return tile_empty(problem, platform);
  const auto tile_as_fold = [&](const FoldOrder& order) {
    const FoldModel model(problem, order, platform);
    return model.describe(solve(model, advice));
  };
  Tiling tiling = problem.stage->visit(
      [&](const MapStage&) { return tile_as_fold({}); },
      [&](const FoldStage&) { return tile_as_fold(problem.order_as<FoldOrder>()); },
      [&](const ScatterStage&) { return tile_scatter_for_cpu(problem, platform, advice); },
      [&](const ScanStage&) { return tile_scan_for_cpu(problem, platform, advice); },
      [&](const WindowStage&) { return tile_window_for_cpu(problem, platform, advice); },
      [&](const SortStage&) { return tile_sort_for_cpu(problem, platform); },
      [](const CustomStage&) -> Tiling { throw InternalError("a custom stage is tiled by its kernel"); });
  tiling.may_specialise =
      checked_product(problem.stage->shape) >= platform.min_core_bytes / kCoreBytesPerSpecialisedElement;
  return tiling;
}

bool has_large_outputs(const Stage& stage) {
  // Outputs this large would only evict data that might be read again from the last cache.
  constexpr int64_t kMinStreamedBytes = int64_t{16} << 20;
  return std::ranges::all_of(stage.outputs.stores, [&](const Store& store) {
    return stage.bytes_of_operand(store.operand) >= kMinStreamedBytes;
  });
}

bool has_far_outputs(const Stage& stage, const Platform& platform) {
  int64_t bytes = 0;
  for (const Store& store : stage.outputs.stores)
    bytes += stage.operands[store.operand].is_local ? 0 : stage.bytes_of_operand(store.operand);
  return bytes > cores_for(stage.work(), platform) * platform.local_bytes / 2;
}

}  // namespace tilefold
