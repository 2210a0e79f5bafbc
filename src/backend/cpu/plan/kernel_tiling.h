#pragma once

#include <cstdint>
#include <map>

#include "backend/plan/tiling.h"
#include "kernel/program.h"

namespace tilefold {

/// How the stages of a kernel take turns on a CPU. If it is *resident*, a core runs them all on one tile of the tile
/// axes while that stays in local memory. Otherwise it *streams*: each stage covers the whole space in turn, on all the
/// cores. A softmax over 4096 rows is resident: a core finds the maximum, the sum and the results of a few rows, and
/// reads them from main memory only once.
struct KernelTiling {
  /// The size of a local buffer that holds one tile.
  int64_t bytes_in_tile(const Kernel& kernel, const Buffer& buffer) const;

  bool is_resident = false;
  Dims tile;  ///< An extent per tile axis: ones, then a chunk of the axis `cut`, then whole axes.
  int64_t cut = 0;
  int64_t tile_count = 1;
  int64_t cores = 1;
  int64_t local_bytes = 0;  ///< What a tile keeps from one stage to another.
  Solution solution = {};
};

/// Within a tile of a resident kernel, a stage is planned for this platform.
inline Platform one_core(Platform platform) {
  platform.cores = 1;
  return platform;
}

/// A map that is the last to read a local buffer can store its result over it. Gives {result buffer: buffer reused}.
std::map<int64_t, int64_t> overwritten_buffers(const Kernel& kernel);

/// Whether there is anything to choose. A custom operation that may be split always has tiles.
inline bool may_be_resident(const Kernel& kernel) { return kernel.stages.size() > 1 || !kernel.tile_extents.empty(); }

KernelTiling tile_kernel(const Program& program, const Kernel& kernel, const Platform& platform,
                         const Advice& advice = {});

}  // namespace tilefold
