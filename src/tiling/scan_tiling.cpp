#include "tiling/scan_tiling.h"

#include <algorithm>
#include <numeric>

#include "kernel/program.h"
#include "support/arithmetic.h"
#include "tiling/blocks.h"
#include "tiling/tile.h"
#include "tiling/vector_functions.h"

namespace tilefold {
namespace {

/// The carries of a tile's columns stay in the first cache.
constexpr int64_t kMostCarryBytes = 32 << 10;
/// Columns or rows that share a vector stay together.
constexpr int64_t kColumnGranule = 16;
/// Cores that take shorter pieces of each row than this prefetch each other's.
constexpr int64_t kLeastRowBytes = 2048;
/// Short runs are taken so many bytes at a time.
constexpr int64_t kBatchBytes = 32 << 10;
/// The part of local memory for a block that is gone over twice. The rest is for the next, and for what is stored.
constexpr int64_t kGroupShare = 2;
/// With shorter intervals, handing the carry along would be most of the work.
constexpr int64_t kLeastGroupInterval = 16;

TileSpace element_space(const Layout& layout) {
  TileSpace space{{}, std::vector<int64_t>(layout.rank(), 1)};
  for (const Axis& axis : layout.axes) space.extents.push_back(axis.extent);
  return space;
}

class CpuPlanner {
 public:
  CpuPlanner(const Problem& problem, const Platform& platform)
      : layout_(problem.layout),
        order_(problem.order),
        scanner_(problem.stage->elements.scan->scanner),
        space_(element_space(layout_)),
        shares_(share_out(problem.stage->work(), platform)),
        local_bytes_(platform.local_bytes),
        columns_(layout_.axes[layout_.innermost_a()].extent),
        length_(layout_.axes[order_.run_axis].extent),
        carry_bytes_(total_bytes(scanner_.carry_dtypes())),
        prefix_bytes_(total_bytes(scanner_.monoid.dtypes())),
        lane_bytes_(lane_bytes(*problem.stage)) {
    for (size_t i = 0; i < problem.stage->operands.size(); ++i) {
      const Operand& operand = problem.stage->operands[i];
      if (layout_.axes[order_.run_axis].stride_bytes[i] != 0 && !operand.is_index())
        operand_bytes_ += bytes_of(operand.dtype);
    }
  }

  Tiling plan(std::optional<int64_t> forced) const {
    const bool is_group = wants_group();
    Cut a = is_group ? Cut{layout_.innermost_a(), order_.lanes > 1 ? 1 : columns_} : cut_for_base();
    int64_t block_length = 0;
    if (forced) {
      // With the workspace, whether or not it is used, so that the thread count has no say in what is refused.
      const int64_t least = std::min(live_columns(a), kColumnGranule);
      block_length = budget(least, true, local_bytes_).checked(*forced);
      const int64_t most = local_bytes_ / budget(1, true, local_bytes_).bytes_for(block_length);
      if (live_columns(a) > most) a = {layout_.innermost_a(), std::max(floor_align(most, kColumnGranule), least)};
    } else {
      block_length = budget(live_columns(a), is_group, local_bytes_ / (is_group ? kGroupShare : 1)).longest();
      if (is_group) block_length = std::min(block_length, ceil_align(ceil_div(length_, shares_.tasks), interval()));
      block_length = std::min(std::max(block_length, interval()), length_);
    }

    Tiling tiling{.key = {.is_group = is_group && block_length < length_},
                  .data = describe_tile(space_, {a, {order_.run_axis, block_length}}),
                  .local_bytes = budget(live_columns(a), is_group, local_bytes_).bytes_for(block_length),
                  .block_length = block_length};
    TilingData& data = tiling.data;
    deal_to_cores(data, shares_.cores);
    data.post_buf_size = space_.size(a) * carry_bytes_;
    if (!tiling.key.is_group) return tiling;
    data.pre_buf_size = space_.size(a) * block_length * prefix_bytes_;
    data.r_group_cnt = data.r_loop_cnt_total;
    data.used_core_num = std::min(shares_.cores, data.r_group_cnt);
    tiling.workspace_bytes = data.post_buf_size;
    return tiling;
  }

 private:
  int64_t interval() const { return order_.leaf_elements(); }

  bool wants_group() const {
    const int64_t runs = order_.lanes > 1 ? layout_.output_count : layout_.output_count / columns_;
    return runs < shares_.cores && interval() >= kLeastGroupInterval && length_ == layout_.reduced_count &&
           (order_.lanes > 1 || !layout_.ends_reduced());
  }

  /// The runs that are under way at one time.
  int64_t live_columns(Cut a) const {
    if (order_.lanes > 1) return 1;
    const int64_t columns = a.axis == layout_.innermost_a() ? a.factor : columns_;
    return layout_.ends_reduced() ? std::min(columns, kColumnGranule) : columns;
  }

  BlockBudget budget(int64_t columns, bool has_workspace, int64_t available_bytes) const {
    const int64_t element_bytes = std::max<int64_t>(operand_bytes_ + (has_workspace ? prefix_bytes_ : 0), 1);
    return {length_, columns * element_bytes, available_bytes, interval(), columns * carry_bytes_};
  }

  Cut cut_for_base() const {
    const int64_t axis = layout_.innermost_a();
    const int64_t most_runs = std::max(kMostCarryBytes / carry_bytes_, kColumnGranule);
    const int64_t fair = ceil_div(layout_.output_count, shares_.tasks);
    const int64_t batch = std::min({kBatchBytes / lane_bytes_ / length_, fair, most_runs});
    if (axis >= 2 && batch >= 2 * columns_ && columns_ <= most_runs / kColumnGranule) {
      const int64_t rows = std::min(batch / columns_, most_runs / ceil_align(columns_, kColumnGranule));
      return {axis - 2, std::min(rows, layout_.axes[axis - 2].extent)};
    }
    if (layout_.ends_reduced()) {
      const int64_t least = order_.lanes > 1 ? 1 : std::min(kColumnGranule, ceil_div(columns_, shares_.cores));
      return {axis, std::min(ceil_align(std::max<int64_t>(batch, 1), least), columns_)};
    }
    // Rows are cut only as far as it takes to keep the cores evenly busy.
    const int64_t slabs = layout_.output_count / columns_;
    const int64_t wanted = slabs >= 4 * shares_.cores ? 1 : shares_.cores / std::gcd(slabs, shares_.cores);
    const int64_t parts = std::clamp<int64_t>(columns_ * lane_bytes_ / kLeastRowBytes, 1, wanted);
    const int64_t chunks = ceil_align(ceil_div(columns_, most_runs), parts);
    return {axis, std::min(ceil_align(ceil_div(columns_, chunks), kColumnGranule), columns_)};
  }

  const Layout& layout_;
  const Order& order_;
  const Scanner& scanner_;
  TileSpace space_;
  Shares shares_;
  int64_t local_bytes_;
  int64_t columns_;
  int64_t length_;
  int64_t carry_bytes_;
  int64_t prefix_bytes_;
  int64_t lane_bytes_;
  int64_t operand_bytes_ = 0;
};

}  // namespace

Tiling tile_scan_for_cpu(const Problem& problem, const Platform& platform, std::optional<int64_t> block_length) {
  return CpuPlanner(problem, platform).plan(block_length);
}

Tiling tile_scan_for_device(const Problem& problem, const Platform& platform, std::optional<int64_t> block_length) {
  const auto& [stage, layout, order] = problem;
  const Scanner& scanner = stage->elements.scan->scanner;
  const TileSpace space = element_space(layout);
  const int64_t width = std::max(lane_bytes(*stage), kLeastWidthBytes);
  const int64_t granule = ceil_div(platform.block_bytes, bytes_of(stage->operands[0].dtype));
  const int64_t pre_buffers = partition(stage->elements, platform).peak_buffers;
  const int64_t post_buffers = partition(stage->outputs, platform).peak_buffers;
  // Each level of the scan reads one copy of the prefixes and writes another.
  const int64_t element_bytes =
      (pre_buffers + post_buffers) * width + 2 * total_bytes(scanner.monoid.dtypes(), kLeastWidthBytes);
  const int64_t carry_bytes = total_bytes(scanner.carry_dtypes(), kLeastWidthBytes);

  // Whichever axis is last is padded to whole blocks of the device.
  const int64_t length = space.extents[order.run_axis];
  const int64_t axis = layout.innermost_a();
  const int64_t run_granule = layout.ends_reduced() ? granule : 1;
  const int64_t column_granule = layout.ends_reduced() ? 1 : granule;
  const auto budget = [&](int64_t columns) {
    const int64_t padded = ceil_align(columns, column_granule);
    return BlockBudget{ceil_align(length, run_granule), padded * element_bytes, platform.local_bytes, run_granule,
                       ceil_align(padded * carry_bytes, platform.block_bytes)};
  };
  const int64_t burst = layout.ends_reduced() ? 1 : std::min(space.extents[axis], ceil_div(kBurstBytes, width));
  const int64_t wanted = budget(burst).longest() > 0 ? budget(burst).longest() : budget(1).longest();
  const int64_t padded_length = budget(1).checked(block_length.value_or(wanted));

  const int64_t fair = ceil_align(std::max(ceil_div(layout.output_count, platform.cores), burst), column_granule);
  int64_t columns = std::min(fair, space.extents[axis]);
  columns = std::min(columns, platform.local_bytes / budget(1).bytes_for(padded_length) * column_granule);

  const int64_t block = std::min(padded_length, length);
  Tiling tiling{.key = {},
                .data = describe_tile(space, {{axis, columns}, {order.run_axis, block}}),
                .local_bytes = budget(columns).bytes_for(padded_length),
                .block_length = block};
  tiling.data.r_ub_factor_align = padded_length;
  tiling.data.pre_buf_size = tiling.data.post_buf_size = ceil_align(columns, column_granule) * padded_length * width;
  deal_to_cores(tiling.data, platform.cores);
  return tiling;
}

}  // namespace tilefold
