#include <algorithm>
#include <array>

#include "backend/plan/tiling.h"
#include "backend/plan/vector_functions.h"

namespace tilefold {

Tiling tile_empty(const Problem& problem, const Platform& platform) {
  Tiling tiling{.key = {.is_empty_tensor = true}, .data = {}};
  const int64_t outputs = problem.layout.output_count;
  if (outputs == 0) return tiling;

  const int64_t width = std::max<int64_t>(bytes_of(problem.stage->operands.back().dtype), 4);
  const int64_t buffers =
      std::max<int64_t>(partition(problem.stage->outputs, platform, kUnlimitedBuffers).peak_buffers, 1);
  const std::array<int64_t, 3> extents = {1, 1, outputs};
  tiling.data = tile_outputs(TileSpace(extents.data(), 3), buffers, width, platform.cores, platform.local_bytes,
                             platform.block_bytes);
  tiling.local = {{"outputs", buffers * tiling.data.output_buffer_bytes}};
  return tiling;
}

}  // namespace tilefold
