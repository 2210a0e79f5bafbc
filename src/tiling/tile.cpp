#include "tiling/tile.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "support/arithmetic.h"
#include "tiling/vector_functions.h"

namespace tilefold {

int64_t TileSpace::inner_size(int64_t axis) const {
  int64_t size = 1;
  for (int64_t inner = axis + 2; inner < std::ssize(extents); inner += 2) size *= extents[inner];
  return size;
}

int64_t TileSpace::chunk_count(Cut cut) const { return ceil_div(extents[cut.axis], cut.factor); }

int64_t TileSpace::loop_count(Cut cut) const {
  int64_t count = chunk_count(cut);
  for (int64_t outer = cut.axis - 2; outer >= 0; outer -= 2) count *= extents[outer];
  return count;
}

Tile grow_tile(const TileSpace& space, const std::function<bool(const Tile&)>& fits) {
  const int64_t rank = std::ssize(space.extents);
  const auto chunk = [&](int64_t axis, int64_t granules) {
    return Cut{axis, std::min(granules * space.granules[axis], space.extents[axis])};
  };
  std::array<Cut, 2> cuts;  // A, then R.
  std::array<bool, 2> is_whole = {true, true};
  for (const int64_t axis : {rank - 1, rank - 2}) cuts[axis % 2] = chunk(axis, 1);

  for (int64_t axis = rank; axis-- > 0;) {
    Cut& cut = cuts[axis % 2];
    if (!is_whole[axis % 2]) continue;
    int64_t least = 1;
    for (int64_t most = ceil_div(space.extents[axis], space.granules[axis]); least < most;) {
      const int64_t middle = most - (most - least) / 2;
      cut = chunk(axis, middle);
      if (fits({cuts[0], cuts[1]})) {
        least = middle;
      } else {
        most = middle - 1;
      }
    }
    cut = chunk(axis, least);
    is_whole[axis % 2] = cut.factor == space.extents[axis];
  }
  return {cuts[0], cuts[1]};
}

TilingData describe_tile(const TileSpace& space, const Tile& tile) {
  return {.a_total = space.size({0, space.extents[0]}),
          .a_split_idx = tile.a.axis,
          .a_ub_factor = tile.a.factor,
          .inner_a_prod_align = space.inner_size(tile.a.axis),
          .a_split_chunk_cnt = space.chunk_count(tile.a),
          .a_loop_cnt_total = space.loop_count(tile.a),
          .r_split_idx = tile.r.axis,
          .r_ub_factor = tile.r.factor,
          .r_ub_factor_align = tile.r.factor,
          .inner_r_prod_align = space.inner_size(tile.r.axis),
          .r_loop_cnt_total = space.loop_count(tile.r)};
}

int64_t total_bytes(const std::vector<DType>& dtypes, int64_t least) {
  int64_t bytes = 0;
  for (const DType dtype : dtypes) bytes += std::max(bytes_of(dtype), least);
  return bytes;
}

Shares share_out(double work, const Platform& platform) {
  const double paid_for = work / static_cast<double>(std::max<int64_t>(platform.min_core_bytes, 1));
  const auto shares = static_cast<int64_t>(std::clamp<double>(paid_for, 1, kMaxCores * kMostTasksPerCore));
  const int64_t cores = std::min(shares, platform.cores);
  return {cores, cores == 1 ? 1 : cores * std::min(shares / cores, kMostTasksPerCore)};
}

void deal_to_cores(TilingData& data, int64_t cores) {
  data.a_small_core_loop_cnt = data.a_loop_cnt_total / cores;
  data.a_big_core_cnt = data.a_loop_cnt_total % cores;
  data.a_big_core_loop_cnt = ceil_div(data.a_loop_cnt_total, cores);
  data.used_core_num = std::min(data.a_loop_cnt_total, cores);
}

Tiling tile_empty(const Problem& problem, const Platform& platform) {
  // The template's own limits on what one core writes at a time.
  constexpr int64_t kLeastBurstBytes = 4 << 10;
  constexpr int64_t kMostBurstBytes = 64 << 10;

  Tiling tiling{.key = {.is_empty_tensor = true}, .data = {}};
  const int64_t outputs = problem.layout.output_count;
  if (outputs == 0) return tiling;

  const int64_t width = std::max<int64_t>(bytes_of(problem.stage->operands.back().dtype), kLeastWidthBytes);
  const int64_t buffers = std::max<int64_t>(partition(problem.stage->outputs, platform).peak_buffers, 1);
  const int64_t buffer_bytes =
      floor_align(std::min(kMostBurstBytes, platform.local_bytes / buffers), platform.block_bytes);
  const int64_t wanted = std::max(kLeastBurstBytes / width, ceil_div(outputs, platform.cores));
  const int64_t factor = std::clamp<int64_t>(std::min(wanted, buffer_bytes / width), 1, outputs);

  tiling.data = describe_tile({{1, 1, outputs}, {}}, {.a = {2, factor}, .r = {1, 1}});
  tiling.data.post_buf_size = ceil_align(factor * width, platform.block_bytes);
  deal_to_cores(tiling.data, platform.cores);
  tiling.local_bytes = buffers * tiling.data.post_buf_size;
  return tiling;
}

}  // namespace tilefold
