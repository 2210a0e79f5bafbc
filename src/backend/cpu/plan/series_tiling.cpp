#include "backend/cpu/plan/series_tiling.h"

#include <algorithm>

#include "backend/cpu/plan/costs.h"
#include "kernel/series_order.h"

namespace tilefold {
namespace {

/// What going over the block before a stretch costs, beside a block that has results.
constexpr double kRunUpShare = 0.4;
/// What it adds to an element's cost if its tail, or its group's state, is no longer in cache.
constexpr double kFarTailShare = 0.2;
constexpr double kFarTableShare = 1;
/// An element that has a vector to itself costs as much as so many that share one.
constexpr double kLoneLaneCost = 4;

/// What both models know of the axis that vectors lie along.
class LaneAxis {
 public:
  explicit LaneAxis(const Problem& problem)
      : extents_(extents_of(problem.layout)),
        axis_(innermost_filled_a(problem.layout)),
        run_axis_(problem.order.run_axis) {}

  int64_t extent() const { return extents_[axis_]; }
  bool has_columns() const { return axis_ > run_axis_; }
  int64_t tiles(int64_t chunk) const { return space().loop_count({axis_, chunk}); }
  double share(int64_t chunk) const {
    return static_cast<double>(chunk) / static_cast<double>(extent()) / static_cast<double>(tiles(extent()));
  }

  solver::Variable variable() const {
    solver::Variable chunk{.extent = extent(), .most = has_columns() ? extent() : std::min(extent(), kSeriesRows)};
    align(chunk, kSeriesRows);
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

/// Of all the stretches of memory that a chunk of the columns breaks the rows into.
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
        lanes_(problem),
        window_(problem.stage->as<WindowStage>()->window),
        order_(window_),
        periods_(ceil_div(problem.layout.reduced_count + window_.lead, order_.period())),
        stretches_per_task_(deals_stretches_to_lanes(problem) ? kSeriesRows : 1),
        work_(stretches_per_task_ > 1 ? problem.stage->work() : work_of(problem, lanes_)),
        item_bytes_(lane_bytes(*problem.stage)) {
    const Scanner& scanner = problem.stage->scan().scanner;
    state_bytes_ = total_bytes(scanner.carry_dtypes()) + order_.block_intervals * total_bytes(scanner.monoid.dtypes());
    variables_.count = 2;
    variables_.cores = cores_for(work_, platform);
    variables_.slots[Chunk] = stretches_per_task_ > 1 ? solver::Variable{.extent = lanes_.extent()} : lanes_.variable();
    variables_.slots[Periods] = {.extent = periods_, .most = ceil_div(periods_, stretches_per_task_), .order = 1};
  }

  const solver::Variables& variables() const { return variables_; }

  /// An interval is prefetched while the one before it is read.
  bool fits(const solver::Point& tile) const {
    return tile[Chunk] <= kSeriesRows || (4 * interval_bytes(tile) <= platform_.local_bytes &&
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
    if (tiling.key.is_group) data.r_group_cnt = std::min(tasks_along(tile), data.r_loop_cnt_total);
    data.used_core_num = std::min(variables_.cores, data.a_loop_cnt_total * tasks_along(tile));
    data.post_buf_size = tile[Chunk] * stretches_per_task_ * state_bytes_;
    tiling.local = {{"elements", interval_bytes(tile) * stretches_per_task_}, {"totals", data.post_buf_size}};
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
  LaneAxis lanes_;
  Window window_;
  WindowOrder order_;
  int64_t periods_;
  int64_t stretches_per_task_;
  double work_;
  int64_t item_bytes_;
  int64_t state_bytes_ = 0;  ///< Of one lane.
  solver::Variables variables_;
};

class KeyedModel {
 public:
  KeyedModel(const Problem& problem, const Platform& platform)
      : problem_(problem),
        platform_(platform),
        lanes_(problem),
        order_(problem.layout.reduced_count, problem.stage->as<ScatterStage>()->group_count),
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
    return tile[0] <= kSeriesRows || tile[0] <= platform_.local_bytes / 2 / table_bytes_;
  }

  double cost(const solver::Point& tile) const {
    const int64_t groups = is_group(tile) ? order_.parts : 1;
    const int64_t tasks = lanes_.tiles(tile[0]) * groups;
    const double bytes = static_cast<double>(tile[0]) * static_cast<double>(table_bytes_);
    const double work =
        work_ * (1 + kFarTableShare * overflow_share(bytes, kFirstCacheBytes)) +
        static_cast<double>(tasks) * kTileCost +
        cost_of_cut_rows(problem_, lanes_, tile[0], work_ / static_cast<double>(variables_.cores), platform_);
    return makespan(work, tasks, lanes_.share(tile[0]) / static_cast<double>(groups), variables_.cores);
  }

  Tiling describe(Solution solution) const {
    const solver::Point tile = solution.point;
    Tiling tiling{.key = {.is_group = is_group(tile)},
                  .data = lanes_.describe(tile[0], order_.part_length),
                  .solution = std::move(solution)};
    TilingData& data = tiling.data;
    deal_to_cores(data, variables_.cores);
    data.r_loop_cnt_total = order_.parts;
    data.post_buf_size = checked_mul(tile[0], table_bytes_);
    tiling.local = {{"table", data.post_buf_size}};
    if (!tiling.key.is_group) return tiling;
    data.r_group_cnt = order_.parts;
    data.used_core_num = std::min(variables_.cores, data.a_loop_cnt_total * order_.parts);
    tiling.workspace_bytes = checked_mul(data.a_loop_cnt_total * order_.parts, data.post_buf_size);
    return tiling;
  }

 private:
  bool is_group(const solver::Point& tile) const {
    const int64_t tiles = lanes_.tiles(tile[0]);
    return order_.parts > 1 && variables_.cores > 1 && tiles < 4 * variables_.cores;
  }

  const Problem& problem_;
  const Platform& platform_;
  LaneAxis lanes_;
  KeyedOrder order_;
  int64_t table_bytes_;  ///< Of one lane, with a place for the elements of no group.
  double work_;
  solver::Variables variables_;
};

}  // namespace

bool deals_stretches_to_lanes(const Problem& problem) {
  const LaneAxis lanes(problem);
  const int64_t blocks = problem.layout.reduced_count / WindowOrder(problem.stage->as<WindowStage>()->window).period();
  return !lanes.has_columns() && lanes.extent() < kSeriesRows / 2 && blocks >= 8 * lanes.extent();
}

Tiling tile_window_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice) {
  const WindowModel model(problem, platform);
  return model.describe(solve(model, advice));
}

Tiling tile_keyed_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice) {
  const KeyedModel model(problem, platform);
  return model.describe(solve(model, advice));
}

}  // namespace tilefold
