#include <algorithm>

#include "backend/cpu/plan/costs.h"
#include "backend/cpu/plan/stage_tiling.h"

namespace tilefold {
namespace {

/// The cost of reading the block before a stretch, relative to a block whose results are stored.
constexpr double kRunUpShare = 0.4;
/// The extra cost of an element if its window's tail, or its group's state, is no longer in cache.
constexpr double kFarTailShare = 0.2;
constexpr double kFarTableShare = 1;
/// An element that has a vector to itself costs as much as this many that share one.
constexpr double kLoneLaneCost = 4;

/// The A axis that the lanes of a vector lie along: the innermost one that has several elements.
class LaneAxis {
 public:
  LaneAxis(const Layout& layout, int64_t run_axis)
      : extents_(extents_of(layout)), axis_(layout.innermost_a()), run_axis_(run_axis) {
    while (axis_ > 0 && extents_[axis_] <= 1) axis_ -= 2;
  }

  int64_t extent() const { return extents_[axis_]; }
  bool has_columns() const { return axis_ > run_axis_; }
  int64_t tiles(int64_t chunk) const { return space().loop_count({axis_, chunk}); }
  double share(int64_t chunk) const {
    return static_cast<double>(chunk) / static_cast<double>(extent()) / static_cast<double>(tiles(extent()));
  }

  solver::Variable variable() const {
    solver::Variable chunk{.extent = extent(), .max = has_columns() ? extent() : std::min(extent(), kRunsPerTile)};
    align(chunk, kRunsPerTile);
    return chunk;
  }

  TilingData describe(int64_t chunk, int64_t run_chunk) const {
    return space().describe({axis_, chunk}, {run_axis_, run_chunk});
  }

 private:
  TileSpace space() const { return {extents_.data(), static_cast<int>(extents_.size())}; }

  std::vector<int64_t> extents_;
  int64_t axis_;
  int64_t run_axis_;
};

double work_of(const Problem& problem, const LaneAxis& lanes) {
  return problem.stage->work() * std::max(kLoneLaneCost / static_cast<double>(lanes.extent()), 1.0);
}

/// Cutting the columns into chunks breaks every row into several stretches of memory, and starting each has a cost.
double cost_of_cut_rows(const Problem& problem, const LaneAxis& lanes, int64_t chunk, double core_work,
                        const Platform& platform) {
  if (!lanes.has_columns() || chunk == lanes.extent()) return 0;
  return static_cast<double>(lanes.tiles(chunk)) * static_cast<double>(problem.layout.reduced_count) *
         cost_of_a_stretch(core_work, platform, false);
}

class WindowModel {
 public:
  WindowModel(const Problem& problem, const Platform& platform)
      : problem_(problem),
        platform_(platform),
        order_(problem.order_as<WindowOrder>()),
        lanes_(problem.layout, order_.run_axis),
        window_(problem.stage->as<WindowStage>()->window),
        periods_(ceil_div(problem.layout.reduced_count + window_.lead, order_.period())),
        stretches_per_task_(has_stretch_per_lane(problem) ? kRunsPerTile : 1),
        work_(stretches_per_task_ > 1 ? problem.stage->work() : work_of(problem, lanes_)),
        item_bytes_(lane_bytes(*problem.stage)) {
    const Scanner& scanner = problem.stage->scan().scanner;
    state_bytes_ = total_bytes(scanner.carry_dtypes()) + order_.block_intervals * total_bytes(scanner.monoid.dtypes());
    variables_.count = 2;
    variables_.cores = cores_for(work_, platform);
    variables_.slots[Chunk] = stretches_per_task_ > 1 ? solver::Variable{.extent = lanes_.extent()} : lanes_.variable();
    variables_.slots[Periods] = {.extent = periods_, .max = ceil_div(periods_, stretches_per_task_), .order = 1};
  }

  const solver::Variables& variables() const { return variables_; }

  /// An interval is prefetched while the one before it is read.
  bool fits(const solver::Point& tile) const {
    return tile[Chunk] <= kRunsPerTile || (4 * interval_bytes(tile) <= platform_.local_bytes &&
                                           tile[Chunk] * state_bytes_ <= 4 * platform_.local_bytes);
  }

  double cost(const solver::Point& tile) const {
    const auto cores = static_cast<double>(variables_.cores);
    const double along = static_cast<double>(tile[Periods] * stretches_per_task_) / static_cast<double>(periods_);
    const double tail_bytes = static_cast<double>(tile[Chunk] * item_bytes_) * static_cast<double>(window_.length);
    double factor = 1 + kFarTailShare * overflow_share(tail_bytes, static_cast<double>(platform_.local_bytes) / 2);
    if (order_.block_intervals > 0 && tile[Periods] < periods_)
      factor += kRunUpShare / static_cast<double>(tile[Periods]);
    // The last stretches leave lanes empty.
    if (stretches_per_task_ > 1) factor += along;
    const int64_t tasks = lanes_.tiles(tile[Chunk]) * tasks_along(tile);
    const double work = work_ * factor + static_cast<double>(tasks * stretches_per_task_) * kTileCost +
                        cost_of_cut_rows(problem_, lanes_, tile[Chunk], work_ / cores, platform_);
    return makespan(work, tasks, lanes_.share(tile[Chunk]) * std::min(along, 1.0), variables_.cores);
  }

  Tiling describe(Solution solution) const {
    const solver::Point tile = solution.point;
    Tiling tiling{.key = {.is_group = tile[Periods] < periods_},
                  .data = lanes_.describe(tile[Chunk], tile[Periods] * order_.period()),
                  .block_length = order_.period(),
                  .solution = std::move(solution)};
    TilingData& data = tiling.data;
    deal_to_cores(data, variables_.cores);
    if (tiling.key.is_group) data.r_group_count = std::min(tasks_along(tile), data.r_chunk_count);
    data.used_cores = std::min(variables_.cores, data.a_chunk_count * tasks_along(tile));
    data.output_buffer_bytes = tile[Chunk] * stretches_per_task_ * state_bytes_;
    tiling.local = {{"elements", interval_bytes(tile) * stretches_per_task_}, {"totals", data.output_buffer_bytes}};
    return tiling;
  }

 private:
  enum Slot : uint8_t { Chunk, Periods };

  int64_t interval_bytes(const solver::Point& tile) const {
    return 2 * WindowOrder::kInterval * tile[Chunk] * item_bytes_;
  }
  int64_t tasks_along(const solver::Point& tile) const {
    return ceil_div(periods_, tile[Periods] * stretches_per_task_);
  }

  const Problem& problem_;
  const Platform& platform_;
  WindowOrder order_;
  LaneAxis lanes_;
  Window window_;
  int64_t periods_;
  int64_t stretches_per_task_;
  double work_;
  int64_t item_bytes_;
  int64_t state_bytes_ = 0;  ///< Of one lane.
  solver::Variables variables_;
};

class ScatterModel {
 public:
  ScatterModel(const Problem& problem, const Platform& platform)
      : problem_(problem),
        platform_(platform),
        order_(problem.order_as<ScatterOrder>()),
        lanes_(problem.layout, order_.run_axis),
        table_bytes_(checked_mul(problem.stage->as<ScatterStage>()->group_count + 1,
                                 total_bytes(problem.stage->state_dtypes()))),
        work_(work_of(problem, lanes_) +
              static_cast<double>(table_bytes_) * static_cast<double>(problem.layout.output_count)) {
    variables_.count = 1;
    variables_.cores = cores_for(work_, platform);
    variables_.slots[0] = lanes_.variable();
  }

  const solver::Variables& variables() const { return variables_; }

  bool fits(const solver::Point& tile) const {
    return tile[0] <= kRunsPerTile || tile[0] <= platform_.local_bytes / 2 / table_bytes_;
  }

  double cost(const solver::Point& tile) const {
    const int64_t parts = is_split(tile) ? order_.parts : 1;
    const int64_t tasks = lanes_.tiles(tile[0]) * parts;
    const double bytes = static_cast<double>(tile[0]) * static_cast<double>(table_bytes_);
    const double work =
        work_ * (1 + kFarTableShare * overflow_share(bytes, kFirstCacheBytes)) +
        static_cast<double>(tasks) * kTileCost +
        cost_of_cut_rows(problem_, lanes_, tile[0], work_ / static_cast<double>(variables_.cores), platform_);
    return makespan(work, tasks, lanes_.share(tile[0]) / static_cast<double>(parts), variables_.cores);
  }

  Tiling describe(Solution solution) const {
    const solver::Point tile = solution.point;
    Tiling tiling{.key = {.is_group = is_split(tile)},
                  .data = lanes_.describe(tile[0], order_.part_length),
                  .solution = std::move(solution)};
    TilingData& data = tiling.data;
    deal_to_cores(data, variables_.cores);
    data.r_chunk_count = order_.parts;
    data.output_buffer_bytes = checked_mul(tile[0], table_bytes_);
    tiling.local = {{"table", data.output_buffer_bytes}};
    if (!tiling.key.is_group) return tiling;
    data.r_group_count = order_.parts;
    data.used_cores = std::min(variables_.cores, data.a_chunk_count * order_.parts);
    tiling.workspace_bytes = checked_mul(data.a_chunk_count * order_.parts, data.output_buffer_bytes);
    return tiling;
  }

 private:
  bool is_split(const solver::Point& tile) const {
    const int64_t tiles = lanes_.tiles(tile[0]);
    return order_.parts > 1 && variables_.cores > 1 && tiles < 4 * variables_.cores;
  }

  const Problem& problem_;
  const Platform& platform_;
  ScatterOrder order_;
  LaneAxis lanes_;
  int64_t table_bytes_;  ///< Of one lane, with an extra state for the elements of no group.
  double work_;
  solver::Variables variables_;
};

}  // namespace

bool has_stretch_per_lane(const Problem& problem) {
  const auto& order = problem.order_as<WindowOrder>();
  const LaneAxis lanes(problem.layout, order.run_axis);
  const int64_t blocks = problem.layout.reduced_count / order.period();
  return !lanes.has_columns() && lanes.extent() < kRunsPerTile / 2 && blocks >= 8 * lanes.extent();
}

Axis window_lanes(const Problem& problem, const Tiling& tiling) {
  if (!has_stretch_per_lane(problem)) return problem.layout.axes[tiling.data.a_split_axis];
  Axis lanes{kRunsPerTile, problem.layout.axes[problem.order_as<WindowOrder>().run_axis].stride_bytes};
  for (int64_t& stride : lanes.stride_bytes) stride *= tiling.data.r_chunk_length;
  return lanes;
}

Tiling tile_window_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice) {
  const WindowModel model(problem, platform);
  return model.describe(solve(model, advice));
}

Tiling tile_scatter_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice) {
  const ScatterModel model(problem, platform);
  return model.describe(solve(model, advice));
}

}  // namespace tilefold
