#include <algorithm>

#include "support/arithmetic.h"
#include "support/fail.h"
#include "tiling/scan_tiling.h"
#include "tiling/tile.h"
#include "tiling/vector_functions.h"

namespace tilefold {
namespace {

/// The device's templates are written for patterns up to ARARARARA.
constexpr int64_t kMaxPatternRank = 9;

/// What a tile takes of local memory.
class Budget {
 public:
  Budget(const Problem& problem, const Platform& platform)
      : platform_(platform),
        tree_limit_(platform.tree_bytes > 0 ? platform.tree_bytes : platform.local_bytes / 16),
        width_(std::max(lane_bytes(*problem.stage), kLeastWidthBytes)) {
    const Stage& stage = *problem.stage;
    // The extra buffer holds the chunk that the cache tree pairs with the current one.
    if (!stage.is_map()) pre_buffers_ = partition(stage.elements, platform).peak_buffers + 1;
    post_buffers_ = partition(stage.outputs, platform).peak_buffers;
    for (const DType dtype : stage.elements.state_dtypes()) state_bytes_ += std::max(bytes_of(dtype), kLeastWidthBytes);

    for (const Axis& axis : problem.layout.axes) space_.extents.push_back(axis.extent);
    space_.granules.assign(space_.extents.size(), 1);
    space_.granules.back() = ceil_div(platform.block_bytes, bytes_of(problem.stage->operands[0].dtype));
    padded_ = space_;
    padded_.extents.back() = ceil_align(space_.extents.back(), space_.granules.back());
  }

  const TileSpace& space() const { return space_; }
  int64_t state_bytes() const { return state_bytes_; }

  bool fits(const Tile& tile) const {
    // Sizes are compared by division first, since their product may overflow.
    if (unit(tile.a) > platform_.local_bytes / unit(tile.r)) return false;
    return tree_bytes(tile) <= tree_limit_ && buffer_bytes(tile) + tree_limit_ <= platform_.local_bytes;
  }

  [[noreturn]] void refuse(const Tile& tile) const {
    fail<NoRoom>("the smallest tile needs {} bytes of buffers and {} of cache tree, and platform '{}' has {} and {}",
                 buffer_bytes(tile), tree_bytes(tile), platform_.name, platform_.local_bytes - tree_limit_,
                 tree_limit_);
  }

  Tiling describe(const Tile& tile) const {
    TilingData data = describe_tile(space_, tile);
    data.inner_a_prod_align = padded_.inner_size(tile.a.axis);
    data.inner_r_prod_align = padded_.inner_size(tile.r.axis);
    data.r_ub_factor_align = aligned_factor(tile.r);
    data.pre_buf_size = pre_bytes(tile);
    data.post_buf_size = post_bytes(tile);
    data.cache_buf_ub_size = tree_limit_;
    return {.key = {}, .data = data, .local_bytes = buffer_bytes(tile) + tree_limit_};
  }

 private:
  int64_t aligned_factor(Cut cut) const { return ceil_align(cut.factor, space_.granules[cut.axis]); }
  int64_t unit(Cut cut) const { return padded_.size({cut.axis, aligned_factor(cut)}); }
  int64_t pre_bytes(const Tile& tile) const { return unit(tile.a) * unit(tile.r) * width_; }
  int64_t post_bytes(const Tile& tile) const { return ceil_align(unit(tile.a) * width_, platform_.block_bytes); }
  int64_t buffer_bytes(const Tile& tile) const {
    return pre_buffers_ * pre_bytes(tile) + post_buffers_ * post_bytes(tile);
  }

  int64_t tree_bytes(const Tile& tile) const {
    const int64_t levels = std::max<int64_t>(ceil_log2(space_.loop_count(tile.r)), 1);
    return levels * ceil_align(unit(tile.a), ceil_div(platform_.block_bytes, kLeastWidthBytes)) * state_bytes_;
  }

  const Platform& platform_;
  int64_t tree_limit_;
  int64_t width_;
  int64_t pre_buffers_ = 0;
  int64_t post_buffers_ = 0;
  int64_t state_bytes_ = 0;
  TileSpace space_;
  TileSpace padded_;  ///< With rows rounded up to whole blocks.
};

/// Every A chunk gets the same number of cores, and all of them must run at once to meet at the barrier.
int64_t group_core_count(const TilingData& data, int64_t cores) {
  const int64_t tiles = data.a_loop_cnt_total * data.r_loop_cnt_total;
  const int64_t busy = ceil_div(tiles, ceil_div(tiles, cores));
  const int64_t rounded_up = ceil_align(busy, data.a_loop_cnt_total);
  return rounded_up <= cores ? rounded_up : floor_align(busy, data.a_loop_cnt_total);
}

}  // namespace

Tiling tile_for_device(const Problem& problem, const Platform& platform, std::optional<int64_t> block_length) {
  const Layout& layout = problem.layout;
  if (layout.emptiness != Emptiness::None) {
    const Tiling empty = tile_empty(problem, platform);
    if (empty.local_bytes <= platform.local_bytes) return empty;
    fail<NoRoom>("the smallest tile needs {} bytes of local memory, and platform '{}' has {}", empty.local_bytes,
                 platform.name, platform.local_bytes);
  }
  if (layout.rank() > kMaxPatternRank) {
    fail<ValueError>("the pattern {} has {} axes, and platform '{}' takes at most {}", layout.pattern(), layout.rank(),
                     platform.name, kMaxPatternRank);
  }

  if (problem.stage->is_scan()) return tile_scan_for_device(problem, platform, block_length);

  const Budget budget(problem, platform);
  const Tile tile = grow_tile(budget.space(), [&](const Tile& candidate) { return budget.fits(candidate); });
  if (!budget.fits(tile)) budget.refuse(tile);

  Tiling tiling = budget.describe(tile);
  TilingData& data = tiling.data;
  deal_to_cores(data, platform.cores);
  if (data.a_loop_cnt_total <= platform.cores / 2 && data.r_loop_cnt_total >= 2) {
    tiling.key.is_group = true;
    data.used_core_num = group_core_count(data, platform.cores);
    data.r_group_cnt = data.used_core_num / data.a_loop_cnt_total;
    tiling.workspace_bytes = data.r_group_cnt * data.a_total * budget.state_bytes();
  }
  return tiling;
}

}  // namespace tilefold
