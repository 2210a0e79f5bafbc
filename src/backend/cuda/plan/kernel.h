// Chooses how a kernel of several stages runs on a GPU, by estimating the time of each possibility and taking the
// least. The result always fits the platform's shared memory and CUDA's limit on parameters.
//
// Softmax over rows of 4,096 floats is one launch, in which a block holds its row in registers. Over a few rows of
// millions it streams, and each stage is a launch of its own that all blocks share.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "backend/cuda/plan/schedule.h"
#include "backend/plan/advisor.h"
#include "kernel/program.h"

namespace tilefold {

/// How the stages of a kernel take turns on a GPU.
enum class Residency : uint8_t {
  Streaming,  ///< Each stage is a launch, or a Group's launches.
  Held,       ///< Each thread holds its part of one row in registers, through all the stages.
  Resident,   ///< A block runs them all on one tile, whose local buffers are in shared memory.
  Spilled,    ///< The same, with a slice of the workspace for a tile that shared memory cannot hold.
};

struct GpuKernel {
  bool is_one_launch() const { return residency != Residency::Streaming; }
  bool is_tiled() const { return residency == Residency::Resident || residency == Residency::Spilled; }
  int64_t shared_bytes() const { return scratch_bytes + (residency == Residency::Resident ? tile_bytes : 0); }

  Residency residency = Residency::Streaming;
  /// In a resident kernel, these may begin with the copies that `with_kept_rows` adds.
  std::vector<GpuStage> stages;
  std::vector<GpuSchedule> schedules;
  double nanoseconds = 0;

  Solution solution = {};  ///< If it is one launch.

  /// Some of a thread's registers: `count` vectors of `lanes` elements.
  struct Slot {
    DType dtype = DType::Bool;
    int64_t lanes = 1;
    int64_t count = 1;
  };
  /// If not 0, so many of the stages are the kernel's plain form, and the rest run only for doubtful rows.
  int64_t plain_stages = 0;
  std::vector<Slot> slots = {};  ///< Only if it is held.

  // Only if it is one launch.
  int64_t chunk = 0;  ///< A tile's extent along the last tile axis.
  int64_t tile_count = 0;
  int64_t blocks = 0;
  int64_t scratch_bytes = 0;
  int64_t tile_bytes = 0;
  std::map<int64_t, int64_t> local_offsets;  ///< By buffer.
};

/// `is_unbounded` is as in GpuStage. A kernel with open extents then streams.
GpuKernel plan_gpu_kernel(const Program& program, const Kernel& kernel, const Platform& platform,
                          std::optional<int64_t> block_length, Advisor& advisor, bool is_unbounded);

}  // namespace tilefold
