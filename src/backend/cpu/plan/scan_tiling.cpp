#include <algorithm>
#include <cmath>

#include "backend/cpu/plan/costs.h"
#include "backend/cpu/plan/stage_tiling.h"
#include "backend/plan/blocks.h"

namespace tilefold {
namespace {

/// Columns or rows that share a vector stay together.
constexpr int64_t kColumnGranule = 16;
/// Passing the carry to another core.
constexpr double kHandOverCost = 8000;
/// A split scan reads each block twice, so a block may take a quarter of the cache. The rest is for the next block, and
/// for the results.
constexpr int64_t kSplitShare = 4;
/// With shorter intervals, passing the carry on would be most of the work.
constexpr int64_t kMinSplitInterval = 16;
constexpr int64_t kWidePrefixBytes = 16;

class ScanModel {
 public:
  ScanModel(const Problem& problem, const Platform& platform, std::optional<int64_t> forced_length)
      : layout_(problem.layout),
        order_(problem.order_as<ScanOrder>()),
        extents_(extents_of(layout_)),
        space_(extents_.data(), static_cast<int>(layout_.rank())),
        work_(problem.stage->work()),
        cores_(cores_for(work_, platform)),
        local_bytes_(platform.local_bytes),
        columns_(extents_[layout_.innermost_a()]),
        length_(extents_[order_.run_axis]),
        carry_bytes_(total_bytes(problem.stage->scan().scanner.carry_dtypes())),
        prefix_bytes_(total_bytes(problem.stage->scan().scanner.monoid.dtypes())),
        // Twice the usual cost, since a core also prefetches lines that its neighbour stores to.
        piece_cost_(2 * cost_of_a_stretch(work_ / static_cast<double>(cores_), platform, false)),
        is_split_(should_split()),
        is_forced_(forced_length.has_value()) {
    for (size_t i = 0; i < problem.stage->operands.size(); ++i) {
      const Operand& operand = problem.stage->operands[i];
      if (layout_.axes[order_.run_axis].stride_bytes[i] != 0 && !operand.is_index())
        operand_bytes_ += bytes_of(operand.dtype);
    }
    variables_.count = 3;
    variables_.cores = cores_;
    solver::Variable& block = variables_.slots[Block] = {.extent = length_, .max = length_, .order = 0};
    solver::Variable& columns = variables_.slots[Columns] = {.extent = columns_, .max = columns_, .order = 1};
    const int64_t rows = layout_.innermost_a() >= 2 ? extents_[layout_.innermost_a() - 2] : 1;
    variables_.slots[Rows] = {.extent = rows, .max = is_split_ ? 1 : rows, .order = 2, .inner = Columns};
    align(block, order_.interval_length());
    if (!order_.has_lanes())
      align(columns, layout_.ends_reduced() ? std::min(kColumnGranule, ceil_div(columns_, cores_)) : kColumnGranule);
    if (is_split_ && order_.has_lanes()) columns.max = 1;
    // The budget always counts the workspace, so that whether a length is refused does not depend on the thread count.
    if (forced_length)
      block.min = block.max = budget(live_columns(std::min(columns_, kColumnGranule)), true).checked(*forced_length);
    if (layout_.ends_reduced() && !is_split_ && !forced_length &&
        budget(live_columns(columns_), false).longest() == length_)
      block.min = length_;
  }

  const solver::Variables& variables() const { return variables_; }

  bool fits(const solver::Point& tile) const {
    const auto runs = static_cast<double>(tile[Rows]) *
                      static_cast<double>(ceil_align(tile[Columns], order_.has_lanes() ? 1 : kColumnGranule));
    if (runs * static_cast<double>(carry_bytes_) > kFirstCacheBytes) return false;
    // Several rows are taken a panel at a time, so they must be short.
    const BlockBudget bytes =
        budget(tile[Rows] > 1 ? tile[Rows] * tile[Columns] : live_columns(tile[Columns]), is_split_);
    const int64_t room =
        tile[Rows] > 1 ? 2 * kFirstCacheBytes : local_bytes_ / (is_split_ && !is_forced_ ? kSplitShare : 1);
    return (tile[Rows] > 1 ? length_ : tile[Block]) <= (room - bytes.fixed_bytes) / bytes.element_bytes;
  }

  double cost(const solver::Point& tile) const {
    const int64_t tiles = space_.loop_count(a_cut(tile));
    const int64_t blocks = space_.loop_count({order_.run_axis, tile[Block]});
    double work = work_ + static_cast<double>(tiles) *
                              (kTileCost + static_cast<double>(blocks) * (is_split_ ? kHandOverCost : kTileCost));
    if (!layout_.ends_reduced() && tile[Columns] < columns_)
      work += static_cast<double>(tiles) * static_cast<double>(layout_.reduced_count) * piece_cost_;
    const double share = static_cast<double>(tile[Rows] * tile[Columns]) / static_cast<double>(layout_.output_count);
    if (!is_split_) return makespan(work, tiles, share, cores_);
    const double block_share = share * static_cast<double>(tile[Block]) / static_cast<double>(length_);
    // Cores begin to queue for their turns well before the chain is the longer of the two.
    return std::hypot(makespan(work, tiles * blocks, block_share, cores_), chain_cost(tile, blocks));
  }

  Tiling describe(Solution solution) const {
    const solver::Point tile = solution.point;
    const Cut a = a_cut(tile);
    const int64_t runs = tile[Rows] * tile[Columns];
    Tiling tiling{.key = {.is_group = is_split_ && tile[Block] < length_},
                  .data = space_.describe(a, {order_.run_axis, tile[Block]}),
                  .block_length = tile[Block],
                  .solution = std::move(solution)};
    TilingData& data = tiling.data;
    deal_to_cores(data, cores_);
    data.output_buffer_bytes = runs * carry_bytes_;
    if (tiling.key.is_group) {
      data.element_buffer_bytes = runs * tile[Block] * prefix_bytes_;
      data.r_group_count = data.r_chunk_count;
      data.used_cores = std::min(cores_, data.a_chunk_count * data.r_group_count);
      tiling.workspace_bytes = data.output_buffer_bytes;
    }
    const int64_t live = live_columns(tile[Columns]);
    tiling.local = {{"elements", live * tile[Block] * operand_bytes_},
                    {"prefixes", data.element_buffer_bytes},
                    {"carries", live * carry_bytes_}};
    return tiling;
  }

 private:
  /// The tile's extents on the run axis and on the last two A axes.
  enum Slot : uint8_t { Block, Columns, Rows };

  Cut a_cut(const solver::Point& tile) const {
    return tile[Rows] > 1 ? Cut{layout_.innermost_a() - 2, tile[Rows]} : Cut{layout_.innermost_a(), tile[Columns]};
  }

  /// The steps of a split tile that follow each other, however many cores there are.
  double chain_cost(const solver::Point& tile, int64_t blocks) const {
    const auto bytes = static_cast<double>(tile[Columns] * carry_bytes_);
    return static_cast<double>(blocks) * (kHandOverCost + bytes * kPartialCost) +
           static_cast<double>(ceil_div(length_, order_.interval_length())) * bytes;
  }

  /// The fewest columns that are worth giving to one core. Narrow pieces of rows read memory slowly, but splitting the
  /// scanned axis instead stores every prefix, which costs more the wider that is.
  int64_t least_columns_per_core() const {
    if (order_.has_lanes()) return 1;
    if (prefix_bytes_ < kWidePrefixBytes) return columns_;
    return std::min(columns_, (prefix_bytes_ > kWidePrefixBytes ? 2 : 16) * kColumnGranule);
  }

  bool should_split() const {
    const int64_t runs = layout_.output_count / least_columns_per_core();
    return runs < cores_ && order_.interval_length() >= kMinSplitInterval && length_ == layout_.reduced_count &&
           (order_.has_lanes() || !layout_.ends_reduced());
  }

  /// How many runs are being scanned at one time.
  int64_t live_columns(int64_t columns) const {
    if (order_.has_lanes()) return 1;
    return layout_.ends_reduced() ? std::min(columns, kColumnGranule) : columns;
  }

  BlockBudget budget(int64_t columns, bool has_workspace) const {
    const int64_t element_bytes = std::max<int64_t>(operand_bytes_ + (has_workspace ? prefix_bytes_ : 0), 1);
    return {length_, columns * element_bytes, local_bytes_, order_.interval_length(), columns * carry_bytes_};
  }

  const Layout& layout_;
  const ScanOrder& order_;
  std::vector<int64_t> extents_;
  TileSpace space_;
  double work_;
  int64_t cores_;
  int64_t local_bytes_;
  int64_t columns_;
  int64_t length_;
  int64_t carry_bytes_;
  int64_t prefix_bytes_;
  double piece_cost_;  ///< For each piece that a row is cut into.
  bool is_split_;
  bool is_forced_;
  int64_t operand_bytes_ = 0;
  solver::Variables variables_;
};

}  // namespace

Tiling tile_scan_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice) {
  const ScanModel model(problem, platform, advice.block_length);
  return model.describe(solve(model, advice));
}

}  // namespace tilefold
