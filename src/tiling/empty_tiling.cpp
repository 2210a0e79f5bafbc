#include <algorithm>
#include <array>

#include "support/arithmetic.h"
#include "tiling/tiling.h"
#include "tiling/vector_functions.h"

namespace tilefold {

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

  const std::array<int64_t, 3> extents = {1, 1, outputs};
  tiling.data = TileSpace(extents.data(), 3).describe({2, factor}, {1, 1});
  tiling.data.post_buf_size = ceil_align(factor * width, platform.block_bytes);
  deal_to_cores(tiling.data, platform.cores);
  tiling.local = {{"outputs", buffers * tiling.data.post_buf_size}};
  return tiling;
}

}  // namespace tilefold
