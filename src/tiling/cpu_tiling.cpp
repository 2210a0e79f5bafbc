#include <algorithm>

#include "support/arithmetic.h"
#include "tiling/scan_tiling.h"
#include "tiling/tile.h"

namespace tilefold {
namespace {

/// The part of local memory that a tile's states may fill. With less, the stretches read from each row get short.
constexpr int64_t kStateShare = 16;
/// Many cores share this much, so that the memory which a call takes does not grow with them.
constexpr int64_t kMostLocalBytesInAll = int64_t{4} << 20;

/// R axes are counted in the items of their trees.
TileSpace space_of(const Problem& problem, const Platform& platform) {
  const auto& [stage, layout, order] = problem;
  TileSpace space{{}, std::vector<int64_t>(layout.rank(), 1)};
  for (int64_t axis = 0; axis < layout.rank(); ++axis) {
    space.extents.push_back(Layout::is_reduced(axis) ? order.item_count(layout, axis) : layout.axes[axis].extent);
  }
  // Columns that share a vector or a cache line stay together.
  if (order.lanes == 1) {
    const int64_t bytes = std::max(platform.vector_bytes, platform.cache_line_bytes);
    space.granules[layout.innermost_a()] = ceil_div(bytes, lane_bytes(*stage));
  } else if (has_packed_columns(layout, order.run_axis)) {
    space.granules.back() = space.extents.back();
  }
  return space;
}

/// Makes the A chunks even, and the R chunks subtrees.
Tile trimmed(const TileSpace& space, Tile tile) {
  const int64_t even = ceil_div(space.extents[tile.a.axis], space.chunk_count(tile.a));
  tile.a.factor = std::min(tile.a.factor, ceil_align(even, space.granules[tile.a.axis]));
  if (space.chunk_count(tile.r) > 1) tile.r.factor = floor_power_of_two(tile.r.factor);
  return tile;
}

/// The coarsest cut into subtrees that gives `wanted` groups, or else the tile's own.
Cut group_cut(const TileSpace& space, Cut finest, int64_t wanted) {
  Cut cut{1, 1};
  while (cut.axis < finest.axis && space.loop_count(cut) < wanted) cut.axis += 2;
  cut.factor = floor_power_of_two(std::max<int64_t>(space.loop_count(cut) / wanted, 1));
  if (cut.axis == finest.axis) cut.factor = std::max(cut.factor, finest.factor);
  return cut;
}

/// Keeps nothing in local memory, so only the cores have a say.
Tiling tile_map(const Problem& problem, const TileSpace& space, Shares shares) {
  const int64_t most = ceil_div(problem.layout.output_count, shares.tasks);
  const Tile tile = trimmed(space, grow_tile(space, [&](const Tile& t) { return space.size(t.a) <= most; }));
  Tiling tiling{.key = {}, .data = describe_tile(space, tile)};
  deal_to_cores(tiling.data, shares.cores);
  return tiling;
}

/// Many rows share each block of columns that is loaded, so a tile is one leaf deep and as tall as its states allow.
Tile pairwise_tile(const TileSpace& space, const Layout& layout, int64_t most_slots) {
  const Cut one_leaf{layout.innermost_r(), 1};
  return {grow_tile(space, [&](const Tile& t) { return space.size(t.a) <= most_slots; }).a, one_leaf};
}

}  // namespace

Tiling tile_for_cpu(const Problem& problem, const Platform& platform, std::optional<int64_t> block_length) {
  const auto& [stage, layout, order] = problem;
  if (layout.emptiness != Emptiness::None) return tile_empty(problem, platform);
  if (stage->is_scan()) return tile_scan_for_cpu(problem, platform, block_length);

  const Shares shares = share_out(stage->work(), platform);
  const auto [cores, tasks] = shares;
  const TileSpace space = space_of(problem, platform);
  if (stage->is_map()) return tile_map(problem, space, shares);

  const int64_t slot_bytes = order.lanes * total_bytes(stage->elements.state_dtypes());
  const int64_t all_leaves = layout.output_count * space.size({1, space.extents[1]});
  const int64_t local_bytes = std::min(platform.local_bytes, kMostLocalBytesInAll / cores);
  const int64_t most_leaves = std::min(local_bytes / kStateShare / slot_bytes, ceil_div(all_leaves, tasks));
  const auto fits = [&](const Tile& t) {
    const int64_t tree_levels = ceil_log2(space.loop_count(t.r));
    return space.size(t.a) * space.size(t.r) <= most_leaves &&
           space.size(t.a) * tree_levels <= local_bytes / 2 / slot_bytes;
  };
  const int64_t most_pairs = std::min(local_bytes / 4 / slot_bytes, ceil_div(layout.output_count, tasks));
  const Tile tile =
      trimmed(space, is_pairwise(*stage, layout) ? pairwise_tile(space, layout, most_pairs) : grow_tile(space, fits));

  Tiling tiling{.key = {}, .data = describe_tile(space, tile)};
  TilingData& data = tiling.data;
  const auto in_elements = [&](Cut cut) {
    return std::min(cut.factor * problem.order.item_elements(cut.axis), problem.layout.axes[cut.axis].extent);
  };
  data.r_ub_factor = data.r_ub_factor_align = in_elements(tile.r);
  data.inner_r_prod_align = 1;
  for (int64_t axis = tile.r.axis + 2; axis < layout.rank(); axis += 2)
    data.inner_r_prod_align *= layout.axes[axis].extent;
  data.post_buf_size = space.size(tile.a) * slot_bytes;
  data.pre_buf_size = space.size(tile.r) * data.post_buf_size;
  data.cache_buf_ub_size = ceil_log2(data.r_loop_cnt_total) * data.post_buf_size;
  deal_to_cores(data, cores);
  tiling.local_bytes = data.pre_buf_size + data.cache_buf_ub_size;

  // Every task of a Group leaves a partial state in the workspace.
  const int64_t group_tasks = std::min(tasks, std::max(2 * cores, kMostLocalBytesInAll / 4 / data.post_buf_size));
  if (data.a_loop_cnt_total < group_tasks && data.r_loop_cnt_total > 1) {
    const Cut group = group_cut(space, tile.r, ceil_div(group_tasks, data.a_loop_cnt_total));
    tiling.key.is_group = true;
    data.r_group_cnt = space.loop_count(group);
    data.r_group_split_idx = group.axis;
    data.r_group_factor = in_elements(group);
    data.used_core_num = std::min(cores, data.a_loop_cnt_total * data.r_group_cnt);
    tiling.workspace_bytes = data.a_loop_cnt_total * data.r_group_cnt * data.post_buf_size;
  }
  return tiling;
}

}  // namespace tilefold
