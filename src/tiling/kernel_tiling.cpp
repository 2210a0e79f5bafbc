#include "tiling/kernel_tiling.h"

#include <algorithm>
#include <map>

#include "support/arithmetic.h"

namespace tilefold {
namespace {

/// The part of a CPU's local memory that a tile aims for. The rest is for the next tile, and for what is stored.
constexpr int64_t kCacheShare = 4;
/// A tile that overflows the cache by this factor is still found in the next level.
constexpr int64_t kMostOverflow = 2;
/// Local buffers larger than this are tiled even if the tile overflows, so that they never exist whole.
constexpr int64_t kMostStreamedBytes = int64_t{1} << 20;

struct Footprint {
  int64_t point_bytes = 0;  ///< What several stages touch at one point of the tile axes.
  int64_t local_bytes = 0;  ///< All of the local buffers.
};

Footprint footprint_of(const Program& program, const Kernel& kernel, const Platform& platform) {
  struct Touches {
    int64_t count = 0;
    int64_t point_bytes = 0;
  };
  std::map<int64_t, Touches> by_buffer;
  for (const auto& stage : kernel.stages) {
    for (int64_t i = 0; i < std::ssize(stage->operands); ++i) {
      const Operand& operand = stage->operands[i];
      int64_t points = 1;
      for (const int64_t axis : stage->tile_axes) points *= operand.stride_bytes[axis] != 0 ? stage->shape[axis] : 1;
      if (operand.is_index() || (points == 1 && !stage->tile_axes.empty())) continue;
      const int64_t widening = platform.is_cpu ? 1 : std::max<int64_t>(kLeastWidthBytes / bytes_of(operand.dtype), 1);
      Touches& touches = by_buffer[operand.buffer];
      touches = {touches.count + 1, std::max(touches.point_bytes, stage->bytes_of_operand(i) / points * widening)};
    }
  }
  Footprint footprint;
  for (const auto& [index, touches] : by_buffer) {
    const Buffer& buffer = program.buffers[index];
    if (touches.count > 1) footprint.point_bytes += touches.point_bytes;
    if (buffer.is_local) footprint.local_bytes += buffer.spec.size() * bytes_of(buffer.spec.dtype);
  }
  footprint.point_bytes = std::max<int64_t>(footprint.point_bytes, 1);
  return footprint;
}

/// Takes whole axes from the innermost out, and even chunks of the first that has too many points.
void cut_axes(const Dims& extents, int64_t points, int64_t burst, KernelTiling& tiling) {
  tiling.tile = extents;
  for (int64_t axis = extents.size(); axis-- > 0;) {
    int64_t& factor = tiling.tile[axis];
    if (points < factor) {
      const int64_t granule =
          axis + 1 == extents.size() ? std::max(burst, floor_power_of_two(std::min<int64_t>(points / 2, 16))) : 1;
      const int64_t most = std::max(floor_align(points, granule), granule);
      factor = std::min(ceil_align(ceil_div(factor, ceil_div(factor, most)), granule), factor);
    }
    if (points > 0) tiling.cut = axis;
    points = factor == extents[axis] ? points / factor : 0;
    tiling.tile_count *= ceil_div(extents[axis], factor);
  }
}

}  // namespace

Platform KernelTiling::one_core(Platform platform) const {
  platform.cores = 1;
  if (!platform.is_cpu) platform.local_bytes -= local_bytes;
  return platform;
}

int64_t KernelTiling::bytes_in_tile(const Kernel& kernel, const Buffer& buffer) const {
  return buffer.spec.size() / checked_product(kernel.tile_extents) * checked_product(tile) *
         bytes_of(buffer.spec.dtype);
}

KernelTiling tile_kernel(const Program& program, const Kernel& kernel, const Platform& platform) {
  KernelTiling tiling;
  if (kernel.stages.size() == 1) return tiling;
  double work = 0;
  for (const auto& stage : kernel.stages) work += stage->work();
  const Shares shares = share_out(work, platform);
  const Footprint footprint = footprint_of(program, kernel, platform);

  const int64_t aim = platform.local_bytes / (platform.is_cpu ? kCacheShare : 2);
  const int64_t fair = ceil_div(checked_product(kernel.tile_extents), platform.is_cpu ? shares.tasks : shares.cores);
  const int64_t burst = kernel.points_in_a_burst(platform.is_cpu ? platform.cache_line_bytes : platform.block_bytes);
  cut_axes(kernel.tile_extents, std::clamp<int64_t>(aim / footprint.point_bytes, 1, fair), burst, tiling);
  tiling.cores = std::min(shares.cores, tiling.tile_count);
  tiling.local_bytes = checked_product(tiling.tile) * footprint.point_bytes;

  if (!platform.is_cpu) {
    tiling.is_resident = tiling.local_bytes <= aim;
  } else if (footprint.local_bytes > kMostStreamedBytes && tiling.tile_count > 1) {
    tiling.is_resident = true;
  } else {
    const int64_t wide_bytes = kernel.points_in_a_burst(kBurstBytes) * footprint.point_bytes;
    tiling.is_resident = tiling.cores == shares.cores &&
                         std::max(tiling.local_bytes, wide_bytes) <= kMostOverflow * platform.local_bytes;
  }
  return tiling;
}

}  // namespace tilefold
